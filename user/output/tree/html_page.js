// Draws the report from the JSON that html.c writes. A target's text only ever becomes a text node.
"use strict";

/**
 * @typedef {{ns: number, at: number, pid: number, tid: number, args: [string, string][]}} SlowCall
 * @typedef {object} Row
 * @property {string} title
 * @property {string} owner Its thread or process, if split.
 * @property {string} kind
 * @property {?string} category
 * @property {?string} file
 * @property {number} line
 * @property {?string} note
 * @property {boolean} distorted
 * @property {(?number)[]} values One for each column; null if unknown.
 * @property {string[]} texts
 * @property {[number, number][]} bars A step of the logarithmic scale, and its calls.
 * @property {SlowCall[]} slowest
 * @property {[string, number, number][]} hot Function, samples, share.
 * @typedef {{name: string, category: ?string, group: ?string, count: number, min: string,
 *            max: string, last: string}} Point
 * @typedef {{target: ?string, host: ?string, kernel: ?string, command: ?string, epochNs: number,
 *            durationNs: number, events: number, lost: number, barsPerDoubling: number,
 *            columns: string[], warnings: string[], skipped: [string, string][],
 *            instants: Point[], values: Point[]}} Run
 * @typedef {[number, number, number, number, PackedFrame[]]} PackedFrame
 *     Row (-1 for the excess), calls, self wall ns, self CPU ns, children.
 * @typedef {{wall: number, cpu: number}} Times
 * @typedef {{row: ?Row, title: string, calls: number, self: Times, total: Times, parent: ?Frame,
 *            children: Frame[]}} Frame
 */

const FRAME_HEIGHT = 23;
const ROWS_AT_ONCE = 500;
const USUAL_COLUMNS = ["calls", "total", "self", "mean", "p50", "p99", "max", "cpu", "runqueue", "blocked"];
const RARE_COLUMNS = ["min", "p90", "p999", "probe_cost"];

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {(id: string) => HTMLInputElement} */
const input = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @type {{run: Run, rows: Row[], tree: PackedFrame[]}} */
const { run, rows, tree } = JSON.parse(byId("data").textContent ?? "");
const root = unpack([-1, 0, 0, 0, tree], null);
const view = {
  zoom: root,
  sort: run.columns.indexOf("total"), // -1 is the name
  descending: true,
  shown: ROWS_AT_ONCE,
  /** @type {?Row} */ selected: null,
};

/** @type {(tag: string, className: string, ...content: (Node|string)[]) => HTMLElement} */
function element(tag, className, ...content) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...content);
  return made;
}

/** @type {(ns: number) => string} */
function duration(ns) {
  const units = ["ns", "µs", "ms", "s"];
  let unit = 0;
  for (; Math.abs(ns) >= 999.5 && unit < 3; unit++) ns /= 1000;
  const size = Math.abs(ns);
  return `${ns.toFixed(unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

/** @type {(value: number) => string} */
function count(value) {
  return value.toLocaleString("en-US");
}

/** @type {(share: number) => string} */
function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** @type {(row: Row) => boolean} */
function matches(row) {
  const text = `${row.category ?? ""}:${row.title} ${row.owner}`;
  return text.toLowerCase().includes(input("filter").value.trim().toLowerCase());
}

/**
 * A frame is as wide as the self times in it, so a call that never ended still holds its children.
 * @type {(packed: PackedFrame, parent: ?Frame) => Frame}
 */
function unpack([index, calls, wall, cpu, children], parent) {
  const row = rows[index] ?? null;
  const owner = row?.owner && !parent?.parent ? `${row.owner}: ` : "";
  const title = row ? owner + row.title : parent ? "(other)" : "all";
  /** @type {Frame} */
  const frame = { row, title, calls, self: { wall, cpu }, total: { wall, cpu }, parent, children: [] };
  frame.children = children.map((child) => unpack(child, frame));
  for (const child of frame.children) {
    frame.total.wall += child.total.wall;
    frame.total.cpu += child.total.cpu;
  }
  return frame;
}

/** @type {(frame: Frame) => string} */
function colour(frame) {
  let hash = 0;
  for (const letter of frame.row?.title ?? "") hash = (hash * 31 + letter.charCodeAt(0)) % 9973;
  return frame.row ? `hsl(${8 + (hash % 42)} 88% ${66 + (hash % 11)}%)` : "#c9cfd8";
}

/** @type {(frame: Frame, measure: keyof Times) => string} */
function describe(frame, measure) {
  const total = frame.total[measure];
  const own = frame.parent ? `, self ${duration(frame.self[measure])}, ${count(frame.calls)} calls` : "";
  return `${duration(total)} (${percent(total / root.total[measure])})${own} · ${frame.title}`;
}

/** @type {() => void} */
function drawFlame() {
  const flame = byId("flame");
  const measure = input("measure").value === "cpu" ? "cpu" : "wall";
  const whole = view.zoom.total[measure];
  const boxes = document.createDocumentFragment();
  let levels = 0;

  /** @type {(frame: Frame, level: number, left: number, width: number, above: boolean) => void} */
  const place = (frame, level, left, width, above) => {
    const box = element("div", "frame", width * flame.clientWidth > 24 ? frame.title : "");
    box.classList.toggle("dim", above || (!!frame.row && !matches(frame.row)));
    box.classList.toggle("selected", !!frame.row && frame.row === view.selected);
    box.style.cssText = `top:${level * FRAME_HEIGHT}px;left:${100 * left}%;width:${100 * width}%`;
    box.style.background = colour(frame);
    box.title = describe(frame, measure);
    box.onmouseenter = () => (byId("pointed").textContent = box.title);
    box.onclick = () => {
      view.zoom = frame;
      select(frame.row ?? view.selected);
    };
    boxes.append(box);
    levels = Math.max(levels, level + 1);
  };
  /** @type {(frame: Frame, level: number, left: number) => void} */
  const placeTree = (frame, level, left) => {
    place(frame, level, left, frame.total[measure] / whole, false);
    for (const child of [...frame.children].sort((a, b) => b.total[measure] - a.total[measure])) {
      if (child.total[measure] / whole < 0.0005) break;
      placeTree(child, level + 1, left);
      left += child.total[measure] / whole;
    }
  };

  /** @type {Frame[]} */
  const above = [];
  for (let frame = view.zoom.parent; frame; frame = frame.parent) above.unshift(frame);
  above.forEach((frame, level) => place(frame, level, 0, 1, true));
  if (whole) placeTree(view.zoom, above.length, 0);
  flame.replaceChildren(levels ? boxes : element("p", "faint", "No such time was measured."));
  flame.style.height = levels ? `${levels * FRAME_HEIGHT}px` : "";
  byId("unzoom").hidden = view.zoom === root;
}

/**
 * Columns that say nothing, such as counts that are all zero, wait for "all columns".
 * @type {() => number[]}
 */
function shownColumns() {
  const indexes = run.columns.map((_, index) => index);
  /** @type {(index: number) => number} */
  const place = (index) => USUAL_COLUMNS.indexOf(run.columns[index]) + 1 || USUAL_COLUMNS.length + 1;
  if (input("all-columns").checked) return indexes;
  return indexes
    .filter((index) => !RARE_COLUMNS.includes(run.columns[index]))
    .filter((index) => place(index) <= 2 || rows.some((row) => row.values[index]))
    .sort((a, b) => place(a) - place(b));
}

/** @type {(a: Row, b: Row) => number} */
function compareRows(a, b) {
  const sign = view.descending ? -1 : 1;
  if (view.sort < 0) return sign * a.title.localeCompare(b.title);
  const [left, right] = [a.values[view.sort], b.values[view.sort]];
  if (left === null || right === null) return Number(left === null) - Number(right === null);
  return sign * (left - right);
}

/** @type {(index: number) => HTMLElement} */
function sortHeading(index) {
  const cell = element("th", index < 0 ? "text" : "", element("button", "", run.columns[index] ?? "scope"));
  if (index === view.sort) cell.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
  cell.onclick = () => {
    view.descending = index === view.sort ? !view.descending : index >= 0;
    view.sort = index;
    drawTable();
    /** @type {HTMLElement} */ (document.querySelector("th[aria-sort] button")).focus();
  };
  return cell;
}

/** @type {() => void} */
function drawTable() {
  const columns = shownColumns();
  const found = rows.filter(matches).sort(compareRows);
  const largest = found.reduce((most, row) => Math.max(most, row.values[view.sort] ?? 0), 0);
  const lines = found.slice(0, view.shown).map((row) => {
    const tags = [row.category, row.owner, row.distorted && "⚠ probe cost"].filter(Boolean).join(" · ");
    const name = element("td", "text", row.title, element("span", "tag", tags));
    const line = element("tr", row === view.selected ? "selected" : "", name);
    name.title = row.title;
    for (const index of columns) {
      const cell = element("td", index === view.sort ? "bar" : row.values[index] ? "" : "faint", row.texts[index]);
      if (index === view.sort) cell.style.setProperty("--share", percent((row.values[index] ?? 0) / (largest || 1)));
      line.append(cell);
    }
    line.tabIndex = 0;
    line.onclick = () => select(row);
    line.onkeydown = (event) => event.key === "Enter" && select(row);
    return line;
  });
  const [head, body] = byId("scopes").children;
  head.replaceChildren(element("tr", "", ...[-1, ...columns].map(sortHeading)));
  body.replaceChildren(...lines);
  byId("row-count").textContent = lines.length < rows.length ? `${count(lines.length)} of ${count(rows.length)}` : "";
  byId("more").hidden = lines.length === found.length;
}

/**
 * A heading that ends with a space marks a column of text.
 * @type {(headings: string[], lines: string[][]) => HTMLElement}
 */
function plainTable(headings, lines) {
  /** @type {(tag: string, cells: string[]) => HTMLElement} */
  const line = (tag, cells) =>
    element("tr", "", ...cells.map((text, i) => element(tag, headings[i].endsWith(" ") ? "text" : "", text)));
  const table = element("table", "", line("th", headings));
  for (const cells of lines) table.append(line("td", cells));
  return table;
}

/** @type {(row: Row) => HTMLElement} */
function histogram(row) {
  const counts = new Map(row.bars);
  const tallest = Math.max(...counts.values());
  const [lowest, highest] = [row.bars[0][0], row.bars[row.bars.length - 1][0]];
  const first = Math.max(0, lowest - Math.max(1, Math.ceil((16 - (highest - lowest)) / 2)));
  const end = Math.max(first + 16, highest + 2);
  /** @type {(step: number) => string} */
  const edge = (step) => duration(2 ** (step / run.barsPerDoubling));
  const bars = element("div", "histogram");
  for (let step = first; step < end; step++) {
    const calls = counts.get(step) ?? 0;
    const bar = element("div", "");
    const slot = element("div", "", bar);
    bar.style.height = calls ? `max(2px, ${percent(calls / tallest)})` : "0";
    slot.title = `${edge(step)} to ${edge(step + 1)}: ${count(calls)} calls`;
    bars.append(slot);
  }
  const marks = [0, 1, 2, 3, 4].map((i) => element("span", "", edge(first + (i * (end - first)) / 4)));
  const figures = ["min", "p50", "p90", "p99", "p999", "max"].map((name) => `${name} ${row.texts[run.columns.indexOf(name)]}`);
  return element("div", "", element("h3", "", "Calls by duration"), bars, element("div", "axis", ...marks), element("p", "", figures.join(" · ")));
}

/** @type {(row: Row) => HTMLElement} */
function slowest(row) {
  const lines = row.slowest.map((call) => [
    duration(call.ns), duration(call.at), `${call.pid}`, `${call.tid}`,
    call.args.map(([name, value]) => `${name}=${value}`).join(" · "),
  ]);
  return element("div", "", element("h3", "", "Slowest calls"), plainTable(["duration", "began at", "pid", "tid", "arguments "], lines));
}

/** @type {(row: Row) => void} */
function drawDetail(row) {
  const place = row.file && (row.line ? `${row.file}:${row.line}` : row.file);
  const cost = row.distorted && `the probes are about ${row.texts[run.columns.indexOf("probe_cost")]} of its total`;
  const facts = [row.kind, row.category, row.owner, place, row.note, cost].filter(Boolean).join(" · ");
  const parts = row.bars.length ? [histogram(row), slowest(row)] : [element("p", "faint", "No call began and ended in view.")];
  if (row.hot.length) {
    const lines = row.hot.map(([name, samples, share]) => [name, count(samples), percent(share)]);
    parts.push(element("div", "", element("h3", "", "Hot functions"), plainTable(["function ", "samples", "share"], lines)));
  }
  byId("detail").replaceChildren(element("h2", "", row.title), element("p", "faint", facts), element("div", "columns", ...parts));
  byId("detail").hidden = false;
}

/** @type {(row: ?Row) => void} */
function select(row) {
  view.selected = row;
  drawFlame();
  drawTable();
  if (row) drawDetail(row);
}

/** @type {() => void} */
function drawRun() {
  const facts = [
    run.epochNs && `${new Date(run.epochNs / 1e6).toISOString().slice(0, 19).replace("T", " ")} UTC`,
    duration(run.durationNs), `${count(run.events)} events`, `${count(run.lost)} lost`, run.host, run.kernel,
  ];
  document.title = `scopetop ${run.target ?? ""}`;
  byId("target").textContent = run.target;
  byId("facts").textContent = `${facts.filter(Boolean).join(" · ")}\n${run.command ?? ""}`;
  byId("warnings").append(...run.warnings.map((text) => element("li", "", text)));

  /** @type {(point: Point) => string} */
  const name = (point) => `${point.category ? `${point.category}:` : ""}${point.name}${point.group ? ` [${point.group}]` : ""}`;
  /** @type {(title: string, headings: string[], lines: string[][]) => void} */
  const add = (title, headings, lines) => {
    if (!lines.length) return;
    const fold = element("details", "", element("summary", "", `${title} (${count(lines.length)})`), plainTable(headings, lines));
    fold.toggleAttribute("open", lines.length <= 20);
    byId("extras").append(element("section", "", fold));
  };
  add("Values", ["name ", "count", "min", "max", "last"], run.values.map((p) => [name(p), count(p.count), p.min, p.max, p.last]));
  add("Instants", ["name ", "count"], run.instants.map((p) => [name(p), count(p.count)]));
  add("Not traced", ["name ", "reason "], run.skipped);
}

/** @type {() => void} */
function unzoom() {
  view.zoom = root;
  drawFlame();
}

byId("filter").oninput = () => select(view.selected);
byId("measure").onchange = window.onresize = drawFlame;
byId("flame").onmouseleave = () => (byId("pointed").textContent = "Click a frame to zoom.");
byId("pointed").textContent = "Click a frame to zoom.";
byId("all-columns").onchange = drawTable;
byId("unzoom").onclick = unzoom;
document.onkeydown = (event) => event.key === "Escape" && unzoom();
byId("more").onclick = () => {
  view.shown += ROWS_AT_ONCE;
  drawTable();
};
drawRun();
select([...rows].sort(compareRows)[0] ?? null);
