// The heading, the findings and the lists at the end; and the page's start.
"use strict";

const UNFOLDED_LINES = 20;
const UNFOLDED_WARNINGS = 3;

/** @type {(title: string, headings: string[], lines: string[][], ...marks: HTMLElement[]) => void} */
function addList(title, headings, lines, ...marks) {
  if (!lines.length) return;
  const summary = element("summary", "", `${title} (${count(lines.length)})`, ...marks);
  const fold = element("details", "", summary, plainTable(headings, lines));
  fold.toggleAttribute("open", lines.length <= UNFOLDED_LINES);
  byId("extras").append(element("section", "", fold));
}

/** @type {(sampled: Stacks) => void} */
function drawFindings({ total, findings, deadlocked, functions, waits }) {
  const times = total.map((ns, kind) => `~${duration(ns)} ${TIME_NAMES[kind]}`).join(", ");
  const threads = deadlocked.map(([title, frames]) => plainTable([`${title} `, " "], frames));
  /** @type {(ns: number) => string} */
  const share = (ns) => `~${percent(ns / total[0])}`;

  byId("findings").hidden = false;
  byId("findings").append(
    ...findings.map(([heading, text]) => element("p", "finding", element("b", "", `${heading}: `), `${text}.`)),
    element("p", "faint", `Threads' time: ${times}.`),
    element("div", "columns", ...threads),
  );
  const hot = functions.map(([name, self, all, source]) => [name, share(self), share(all), source]);
  addList("Hot functions", ["function ", "self", "total", "source "], hot, badge("sampled"));
  const places = waits.map(([place, ns, longest, waker]) => [place, `~${duration(ns)}`, duration(longest), waker ?? "-"]);
  addList("Waits", ["place ", "time", "longest", "woken by "], places, badge("sampled"));
}

/** @type {() => void} */
function drawRun() {
  const date = run.epochNs && `${new Date(run.epochNs / 1e6).toISOString().slice(0, 19).replace("T", " ")} UTC`;
  const events = rows.length && `${countOf(run.events, "event")} · ${count(run.lost)} lost`;
  /** @type {(point: Point) => string} */
  const name = (point) => `${point.category ? `${point.category}:` : ""}${point.name}${point.group ? ` [${point.group}]` : ""}`;

  document.title = `scopetop ${run.target ?? ""}`;
  byId("target").textContent = run.target;
  byId("facts").textContent = `${listed(date, duration(run.durationNs), events, run.host, run.kernel)}\n${run.command ?? ""}`;
  const warnings = run.warnings.map((text) => element("p", "note", text));
  const rest = warnings.splice(UNFOLDED_WARNINGS);
  if (rest.length) warnings.push(element("details", "", element("summary", "", countOf(rest.length, "more warning")), ...rest));
  byId("warnings").append(...warnings);
  addList("Values", ["name ", "count", "min", "max", "last"], run.values.map((p) => [name(p), count(p.count), p.min, p.max, p.last]));
  addList("Instants", ["name ", "count"], run.instants.map((p) => [name(p), count(p.count)]));
  addList("Not traced", ["name ", "reason "], run.skipped);
}

/** @type {(text: string) => void} */
function applyFilter(text) {
  setFilter(text);
  drawFlame();
  drawTable();
}

/** @type {() => void} */
function closeDetail() {
  const inside = byId("detail").contains(document.activeElement);
  pinDetail(false);
  if (inside && view.selected) table.lines.get(view.selected)?.focus();
}

if (stacks) drawFindings(stacks);
drawRun();
setFilter(input("filter").value);
startTable();
startFlame();
byId("filter").oninput = () => applyFilter(input("filter").value);
byId("filter").onkeydown = (event) => takeKey(event, { Escape: () => applyFilter((input("filter").value = "")) });
byId("unpin").onclick = closeDetail;
document.onkeydown = (event) => {
  if (event.target === byId("filter")) return;
  takeKey(event, { Escape: byId("unpin").hidden ? unzoom : closeDetail, "/": () => byId("filter").focus() });
};

// Only the width matters, and a phone changes the height whenever it scrolls.
let drawnWidth = innerWidth;
window.onresize = () => {
  if (drawnWidth !== innerWidth) drawFlame();
  drawnWidth = innerWidth;
};
