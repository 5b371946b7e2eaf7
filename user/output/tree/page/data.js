// The JSON that html.c and html_stacks.c write, and what the reader has chosen to see of it.
"use strict";

/**
 * @typedef {{ns: number, at: number, pid: number, tid: number, args: [string, string][],
 *            why: ?string}} SlowCall
 * @typedef {object} Row
 * @property {string} title
 * @property {string} name Without its category and group.
 * @property {string} owner Its thread or process, if split.
 * @property {string} kind
 * @property {?string} category
 * @property {?string} file
 * @property {number} line
 * @property {?string} note
 * @property {boolean} distorted
 * @property {number} coverage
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
 * @typedef {[number, number, number, number, number, PackedScope[]]} PackedScope
 *     Row (-1 for the excess), calls, total ns, self ns, self CPU ns, children.
 * @typedef {[number, number, number, number]} SampledTimes Running, runqueue, blocked and idle ns.
 * @typedef {[number, number, number, SampledTimes, ?[number, number, number, boolean],
 *            PackedStack[]]} PackedStack
 *     Name, source and waker, as indexes of texts; self time; its scope's row, calls, total ns and
 *     whether those cover other callers too; children.
 * @typedef {object} Stacks
 * @property {string} shown The graph to begin with.
 * @property {SampledTimes} total
 * @property {[string, string][]} findings Heading and text.
 * @property {[string, [string, string][]][]} deadlocked A thread, and its functions and sources.
 * @property {[string, number, number, string][]} functions Name, self ns, total ns, source.
 * @property {[string, number, number, ?string][]} waits Place, ns, longest ns, waker.
 * @property {PackedStack[]} tree
 * @property {string[]} texts
 */

/** @type {{run: Run, rows: Row[], tree: PackedScope[], stacks: ?Stacks}} */
const { run, rows, tree, stacks } = JSON.parse(document.getElementById("data")?.textContent ?? "");

const view = {
  /** @type {?Row} */ selected: null,
  /** @type {(name: string) => boolean} */ fits: () => true,
  filter: "",
};

/** @type {(row: Row, column: string) => ?number} */
function figureOf(row, column) {
  return row.values[run.columns.indexOf(column)];
}

/** @type {(row: Row, column: string) => string} */
function textOf(row, column) {
  return row.texts[run.columns.indexOf(column)];
}

/** @type {(row: Row) => boolean} */
function wasCalled(row) {
  return ["calls", "unwound", "open", "unmatched", "untimed"].some((column) => figureOf(row, column));
}

/**
 * For whole names, as on the command line. Null if it is no glob.
 * @type {(glob: string) => ?RegExp}
 */
function globPattern(glob) {
  const source = glob.replace(/\[([!^]?)([^\]]+)\]|\*+|[^\w\s]/g, (all, not, set) => {
    if (set) return `[${not && "^"}${set.replaceAll("\\", "\\\\")}]`;
    return all[0] === "*" ? ".*" : all === "?" ? "." : `\\${all}`;
  });
  try {
    return new RegExp(`^${source}$`, "i");
  } catch {
    return null;
  }
}

/**
 * A name fits if it holds the text, or matches it as a glob. Commas part several.
 * @type {(text: string) => void}
 */
function setFilter(text) {
  view.filter = text.trim();
  const words = [view.filter, ...view.filter.split(",").map((word) => word.trim()).filter(Boolean)];
  const [parts, globs] = [words.map((word) => word.toLowerCase()), words.map(globPattern)];
  view.fits = (name) => parts.some((part) => name.toLowerCase().includes(part)) || globs.some((glob) => glob?.test(name));
}

/** @type {(row: Row) => boolean} */
function rowFits(row) {
  const names = [row.name, row.title];
  const full = row.category ? names.map((name) => `${row.category}:${name}`) : [];
  return [...names, ...full, row.owner].filter(Boolean).some(view.fits);
}
