// One scope's durations, slowest calls and hot functions.
"use strict";

const MOST_BARS = 12;

/** @type {(row: Row) => HTMLElement} */
function histogram(row) {
  const [lowest, highest] = [row.bars[0][0], row.bars[row.bars.length - 1][0]];
  let width = 1;
  while (Math.floor(highest / width) - Math.floor(lowest / width) >= MOST_BARS) width *= 2;
  const first = Math.floor(lowest / width);
  const counts = Array(Math.floor(highest / width) - first + 1).fill(0);
  for (const [step, calls] of row.bars) counts[Math.floor(step / width) - first] += calls;

  /** @type {(bar: number) => string} */
  const edge = (bar) => duration(2 ** (((first + bar) * width) / run.barsPerDoubling));
  const lines = counts.map((calls, bar) => {
    const cell = element("td", "", "");
    showShare(cell, calls && Math.max(0.01, calls / Math.max(...counts)));
    return element("tr", calls ? "" : "faint", element("td", "", `${edge(bar)} – ${edge(bar + 1)}`), element("td", "count", count(calls)), cell);
  });
  const figures = ["min", "p50", "p90", "p99", "p999", "max"].map((name) => `${name} ${textOf(row, name)}`.replaceAll(" ", "\u00a0"));
  return element("div", "", element("h3", "", "Calls by duration", badge("measured")), element("table", "histogram", ...lines), element("p", "", listed(...figures)));
}

/** @type {(call: SlowCall) => HTMLElement} */
function slowCall(call) {
  const when = `at ${duration(call.at)}, pid ${call.pid}, tid ${call.tid}`;
  const item = element("li", "", element("p", "", element("b", "", duration(call.ns)), element("span", "tag", when)));
  if (call.args.length) item.append(element("p", "args", listed(...call.args.map(([name, value]) => `${name}=${value}`))));
  if (call.why) item.append(element("p", "why", badge("sampled"), call.why));
  else if (stacks) item.append(element("p", "faint", "No stack sample fell in this call."));
  return item;
}

/** @type {(row: Row) => void} */
function drawDetail(row) {
  const place = row.file && (row.line ? `${row.file}:${row.line}` : row.file);
  const cost = row.distorted && `the probes are about ${textOf(row, "probe_cost")} of its total`;
  const sums = `${countOf(figureOf(row, "calls") ?? 0, "call")}, total ${textOf(row, "total")}`;
  const parts = [element("p", "faint", wasCalled(row) ? "No call began and ended in view." : "It was never called during the run.")];
  if (row.bars.length) {
    const slowest = element("ol", "slowest", ...row.slowest.map(slowCall));
    parts.splice(0, 1, histogram(row), element("div", "", element("h3", "", "Slowest calls", badge("measured")), slowest));
  }
  if (row.hot.length) {
    const lines = row.hot.map(([name, samples, share]) => [name, count(samples), `~${percent(share)}`]);
    parts.push(element("div", "", element("h3", "", "Hot functions", badge("sampled")), plainTable(["function ", "samples", "share"], lines)));
  }
  byId("detail-name").textContent = row.title;
  byId("detail-body").replaceChildren(
    element("p", "faint", listed(sums, row.kind, row.category, row.owner, place, row.note, cost)),
    element("div", "columns", ...parts),
  );
  byId("detail").hidden = false;
  byId("detail").scrollTop = 0;
}

/**
 * Pinned, the details stay at the window's lower edge while their own place is below it.
 * @type {(pinned: boolean) => void}
 */
function pinDetail(pinned) {
  document.documentElement.classList.toggle("pinned", pinned);
  byId("unpin").hidden = !pinned;
}

/** @type {(row: Row) => void} */
function openDetail(row) {
  selectRow(row);
  pinDetail(true);
  document.activeElement?.scrollIntoView({ block: "nearest" });
}
