// The table of scopes, all of whose figures are measured.
"use strict";

const ROWS_AT_ONCE = 500;
const USUAL_COLUMNS = ["calls", "total", "self", "mean", "p50", "p99", "max", "cpu", "runqueue", "blocked"];
const RARE_COLUMNS = ["min", "p90", "p999", "probe_cost"];

const table = {
  sort: run.columns.indexOf("total"), // -1 is the name
  descending: true,
  shown: ROWS_AT_ONCE,
  /** @type {Map<Row, HTMLElement>} */ lines: new Map(),
};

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
  const sign = table.descending ? -1 : 1;
  if (table.sort < 0) return sign * a.title.localeCompare(b.title);
  const [left, right] = [a.values[table.sort], b.values[table.sort]];
  if (left === null || right === null) return Number(left === null) - Number(right === null);
  return sign * (left - right);
}

/** @type {(index: number) => HTMLElement} */
function sortHeading(index) {
  const cell = element("th", index < 0 ? "text" : "", element("button", "", run.columns[index] ?? "scope"));
  if (index === table.sort) cell.setAttribute("aria-sort", table.descending ? "descending" : "ascending");
  cell.onclick = () => {
    table.descending = index === table.sort ? !table.descending : index >= 0;
    table.sort = index;
    drawTable();
    /** @type {HTMLElement} */ (document.querySelector("th[aria-sort] button")).focus();
  };
  return cell;
}

/** @type {(row: Row) => string} */
function rowTags(row) {
  const probed = row.coverage < 1 && `probed in ${percent(row.coverage)} of the run`;
  return listed(row.category, row.kind === "async" && "async", row.owner, probed, row.distorted && "⚠\u00a0probe\u00a0cost");
}

/** @type {(row: Row, columns: number[], largest: number) => HTMLElement} */
function makeLine(row, columns, largest) {
  const name = element("td", "text", element("span", "name", row.title), " ", element("span", "tag", rowTags(row)));
  const line = element("tr", row === view.selected ? "selected" : "", name);
  /** @type {(other: ?Element) => () => void} */
  const moveTo = (other) => () => other instanceof HTMLElement && other.focus();
  for (const index of columns) {
    const cell = line.appendChild(element("td", row.values[index] ? "" : "faint", row.texts[index]));
    if (index === table.sort) showShare(cell, (row.values[index] ?? 0) / (largest || 1));
  }
  line.tabIndex = -1;
  line.onfocus = () => makeTabStop(byId("scopes"), line);
  line.onclick = () => openDetail(row);
  line.onkeydown = (event) =>
    takeKey(event, {
      ArrowUp: moveTo(line.previousElementSibling),
      ArrowDown: moveTo(line.nextElementSibling),
      Enter: () => openDetail(row),
      " ": () => openDetail(row),
    });
  return line;
}

/** @type {(found: number, hidden: number) => string} */
function tableNote(found, hidden) {
  if (found) return "";
  if (!hidden) return view.filter ? `No scope matches “${view.filter}”.` : "No scope was traced.";
  return `${view.filter ? "No scope that matches" : "No traced scope"} was called during the run.`;
}

/** @type {() => void} */
function drawTable() {
  const columns = shownColumns();
  const fitting = rows.filter(rowFits);
  const uncalled = fitting.filter((row) => !wasCalled(row)).length;
  const found = fitting.filter((row) => input("uncalled").checked || wasCalled(row)).sort(compareRows);
  const largest = found.reduce((most, row) => Math.max(most, row.values[table.sort] ?? 0), 0);
  const [head, body] = byId("scopes").children;

  table.lines = new Map(found.slice(0, table.shown).map((row) => [row, makeLine(row, columns, largest)]));
  head.replaceChildren(element("tr", "", ...[-1, ...columns].map(sortHeading)));
  body.replaceChildren(...table.lines.values());
  (body.querySelector(".selected") ?? body.firstElementChild)?.setAttribute("tabindex", "0");
  byId("uncalled-label").hidden = !uncalled;
  byId("uncalled-count").textContent = `${count(uncalled)} never called`;
  byId("table-note").textContent = tableNote(found.length, uncalled);
  byId("more").hidden = found.length <= table.shown;
  byId("more").textContent = `Show more (${count(found.length - table.shown)} left)`;
}

/** @type {(row: Row) => void} */
function selectRow(row) {
  if (view.selected) table.lines.get(view.selected)?.classList.remove("selected");
  view.selected = row;
  table.lines.get(row)?.classList.add("selected");
  drawDetail(row);
}

/** @type {() => void} */
function startTable() {
  const first = rows.filter(wasCalled).sort(compareRows)[0];
  byId("table").hidden = !!stacks && !rows.length;
  byId("all-columns").onchange = byId("uncalled").onchange = drawTable;
  byId("more").onclick = () => {
    const seen = table.shown;
    table.shown += ROWS_AT_ONCE;
    drawTable();
    [...table.lines.values()][seen].focus();
  };
  if (first) selectRow(first);
  drawTable();
}
