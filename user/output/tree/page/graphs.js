// The trees that a flame graph can show. A graph is wholly sampled or wholly measured.
"use strict";

/**
 * @typedef {object} Frame
 * @property {string} title
 * @property {string} source
 * @property {?Frame} parent
 * @property {Frame[]} children Widest first.
 * @property {number} self In the graph's kind of time.
 * @property {number} total The self times in it, so a call that never ended still holds its children.
 * @property {number[]} sampled The part of the total in each of SampledTimes; empty if measured.
 * @property {string} waker
 * @property {?{row: Row, calls: number, ns: number, shared: boolean}} scope Always measured.
 * @typedef {object} Graph
 * @property {string} key
 * @property {"sampled"|"measured"} kind
 * @property {string} label
 * @property {string} meaning
 * @property {string} blank Why it may have nothing to show.
 * @property {() => Frame[]} build
 */

const TIME_NAMES = ["running", "waiting for a CPU", "blocked", "idle"];

/** @type {(own: Partial<Frame>, children: Frame[]) => Frame} */
function makeFrame(own, children) {
  /** @type {Frame} */
  const frame = { title: "", source: "", parent: null, children: [], self: 0, total: 0, sampled: [], waker: "", scope: null, ...own };
  frame.total = frame.self;
  frame.children = children.filter((child) => child.total).sort((a, b) => b.total - a.total);
  for (const child of frame.children) {
    child.parent = frame;
    frame.total += child.total;
    child.sampled.forEach((ns, kind) => (frame.sampled[kind] = (frame.sampled[kind] ?? 0) + ns));
  }
  return frame;
}

/** @type {(packed: PackedScope, cpu: boolean, outermost: boolean) => Frame} */
function measuredFrame([index, calls, ns, selfNs, cpuNs, children], cpu, outermost) {
  const row = rows[index];
  const title = row ? (row.owner && outermost ? `${row.owner}: ` : "") + row.title : "(other)";
  const scope = row ? { row, calls, ns, shared: false } : null;
  return makeFrame({ title, self: cpu ? cpuNs : selfNs, scope }, children.map((child) => measuredFrame(child, cpu, false)));
}

/**
 * Async spans run beside the scopes that do their work, so the two must never be added up.
 * @type {(async: boolean, cpu: boolean) => Frame[]}
 */
function measuredFrames(async, cpu) {
  return tree.filter(([index]) => (rows[index]?.kind === "async") === async).map((packed) => measuredFrame(packed, cpu, true));
}

/** @type {(packed: PackedStack[], texts: string[], kinds: number[]) => Frame[]} */
function sampledFrames(packed, texts, kinds) {
  return packed.map(([name, source, waker, times, measured, children]) => {
    const sampled = times.map((ns, kind) => (kinds.includes(kind) ? ns : 0));
    const scope = measured && { row: rows[measured[0]], calls: measured[1], ns: measured[2], shared: measured[3] };
    const self = sampled.reduce((sum, ns) => sum + ns);
    const own = { title: texts[name], source: texts[source], waker: sampled[2] + sampled[3] ? texts[waker] : "", self, sampled, scope };
    return makeFrame(own, sampledFrames(children, texts, kinds));
  });
}

/** @type {(sampled: Stacks) => Graph[]} */
function sampledGraphs({ tree: packed, texts }) {
  /** @type {[string, string, number[], string, string][]} */
  const choices = [
    ["wall", "wall time", [0, 1, 2], "running and waiting, without waits for work", "No thread was seen to work."],
    ["running", "running", [0], "on a CPU", "No sample found a thread running."],
    ["waiting", "waiting", [1, 2], "blocked or waiting for a CPU, without waits for work", "No thread was seen to wait, except for work."],
    ["idle", "wall time with idle", [0, 1, 2, 3], "in every state, waits for work too", "No stack was seen."],
  ];
  return choices.map(([key, label, kinds, meaning, blank]) => ({
    key, kind: "sampled", label, blank,
    meaning: `Width is the threads' time ${meaning}. It is estimated from stack samples, so each figure has a ~.`,
    build: () => sampledFrames(packed, texts, kinds),
  }));
}

/** @type {() => Graph[]} */
function measuredGraphs() {
  const threads = rows.filter((row) => row.kind !== "async");
  const apart = threads.length < rows.length ? " Async spans overlap these, and have a graph of their own." : "";
  const sliced = threads.some((row) => row.coverage < 1) ? " Scopes that were probed for part of the run look too narrow." : "";
  const uncalled = rows.some(wasCalled) ? "No call began and ended during the run; see the table's other counts." : "No traced scope was called during the run.";
  const noCpu = threads.some((row) => figureOf(row, "calls")) ? "These calls have no CPU time: it is not known for them, or they only waited." : uncalled;
  /** @type {Graph[]} */
  const graphs = [
    { key: "scopes", kind: "measured", label: "wall time", blank: uncalled, build: () => measuredFrames(false, false),
      meaning: `Width is the wall time of the scopes' calls, each timed by probes.${apart}${sliced}` },
    { key: "cpu", kind: "measured", label: "CPU time", blank: noCpu, build: () => measuredFrames(false, true),
      meaning: `Width is the CPU time of the scopes' calls, where it is known.${sliced}` },
    { key: "async", kind: "measured", label: "async spans", blank: uncalled, build: () => measuredFrames(true, false),
      meaning: "Width is the sum of the spans' durations. They overlap, so it can exceed the run's." },
  ];
  if (stacks && !rows.length) return [];
  return apart ? graphs : graphs.slice(0, 2);
}
