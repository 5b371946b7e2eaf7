// The flame graph. It zooms on a click or Enter, and arrows walk its tree.
"use strict";

const FRAME_HEIGHT = 23;
const LEAST_PIXELS = 1;
const LABEL_PIXELS = 20;

const graphs = [...(stacks ? sampledGraphs(stacks) : []), ...measuredGraphs()];
const flame = {
  graph: graphs[0],
  root: makeFrame({}, []),
  zoom: makeFrame({}, []),
  /** @type {Map<Frame, HTMLElement>} */ boxes: new Map(),
};

/** @type {(frame: Frame) => boolean} */
function frameFits(frame) {
  return !!frame.parent && (view.fits(frame.title) || (!!frame.scope && rowFits(frame.scope.row)));
}

/**
 * Orange is kept for measured time.
 * @type {(frame: Frame) => string}
 */
function colour(frame) {
  let hash = 0;
  for (const letter of frame.title) hash = (hash * 31 + letter.charCodeAt(0)) % 9973;
  if (!frame.parent) return "#c9cfd8";
  if (flame.graph.kind === "measured") return `hsl(${8 + (hash % 42)} 88% ${66 + (hash % 11)}%)`;
  if (frame.sampled[3] > frame.total / 2) return `hsl(265 30% ${76 + (hash % 8)}%)`;
  return `hsl(${(frame.sampled[0] >= frame.total / 2 ? 135 : 200) + (hash % 20)} 58% ${68 + (hash % 11)}%)`;
}

/** @type {(frame: Frame) => string} */
function describeWidth(frame) {
  const about = flame.graph.kind === "sampled" ? "~" : "";
  const parts = frame.sampled.flatMap((ns, kind) => (ns ? [`${TIME_NAMES[kind]} ~${duration(ns)}`] : []));
  return listed(
    `${about}${duration(frame.total)} (${about}${percent(frame.total / flame.root.total)})`,
    frame.parent && `self ${about}${duration(frame.self)}`,
    !about && frame.scope && countOf(frame.scope.calls, "call"),
    parts.length > 1 && parts.join(", "),
    frame.waker && `woken by ${frame.waker}`,
  );
}

/** @type {(frame: Frame) => void} */
function pointAt(frame) {
  const { scope } = frame;
  const name = element("p", "", element("b", "", frame.title), element("span", "tag", frame.source));
  const lines = [name, element("p", "", badge(flame.graph.kind), describeWidth(frame))];
  if (scope) {
    const details = element("button", "link", "details");
    details.onclick = () => openDetail(scope.row);
    name.append(details);
  }
  if (scope && flame.graph.kind === "sampled") {
    const probed = scope.row.coverage < 1 && `probed in ${percent(scope.row.coverage)} of the run`;
    const text = listed(countOf(scope.calls, "call"), `total ${duration(scope.ns)}`, scope.shared && "with those from other callers", probed);
    lines.push(element("p", "", badge("measured"), text));
  }
  byId("pointed").replaceChildren(...lines);
}

/** @type {(frame: ?Frame | undefined) => void} */
function focusFrame(frame) {
  if (frame) flame.boxes.get(frame)?.focus();
}

/** @type {(frame: Frame) => void} */
function zoomTo(frame) {
  flame.zoom = frame;
  if (frame.scope) selectRow(frame.scope.row);
  drawFlame();
  focusFrame(frame);
}

/** @type {(frame: Frame, event: KeyboardEvent) => void} */
function onFrameKey(frame, event) {
  const level = [...flame.boxes].filter(([, box]) => box.style.top === flame.boxes.get(frame)?.style.top).map(([each]) => each);
  takeKey(event, {
    ArrowUp: () => focusFrame(frame.parent),
    ArrowDown: () => focusFrame(frame.children.find((child) => flame.boxes.has(child))),
    ArrowLeft: () => focusFrame(level[level.indexOf(frame) - 1]),
    ArrowRight: () => focusFrame(level[level.indexOf(frame) + 1]),
    Enter: () => zoomTo(frame),
    " ": () => zoomTo(frame),
    Escape: () => {
      unzoom();
      focusFrame(flame.boxes.has(frame) ? frame : flame.root);
    },
  });
}

/** @type {(frame: Frame, level: number, left: number, width: number, pixels: number) => HTMLElement} */
function makeBox(frame, level, left, width, pixels) {
  const box = element("div", "frame", width * pixels > LABEL_PIXELS ? frame.title : "");
  box.classList.toggle("dim", !!view.filter && !frameFits(frame));
  box.classList.toggle("scope", !!frame.scope && flame.graph.kind === "sampled");
  box.style.cssText = `top:${level * FRAME_HEIGHT}px;left:${100 * left}%;width:${100 * width}%;--colour:${colour(frame)}`;
  box.title = `${frame.title}\n${flame.graph.kind}: ${describeWidth(frame)}`;
  box.setAttribute("role", "treeitem");
  box.setAttribute("aria-label", box.title);
  box.setAttribute("aria-level", `${level + 1}`);
  box.tabIndex = frame === flame.zoom ? 0 : -1;
  box.onmousemove = () => pointAt(frame);
  box.onfocus = () => {
    makeTabStop(byId("flame"), box);
    pointAt(frame);
  };
  box.onclick = () => zoomTo(frame);
  box.onkeydown = (event) => onFrameKey(frame, event);
  flame.boxes.set(frame, box);
  return box;
}

/**
 * Frames within one that fits are counted once.
 * @type {(frame: Frame) => number}
 */
function fittingTime(frame) {
  return frameFits(frame) ? frame.total : frame.children.reduce((sum, child) => sum + fittingTime(child), 0);
}

/** @type {() => string} */
function flameNote() {
  if (!flame.root.total) return flame.graph.blank;
  if (!view.filter) return "";
  const share = fittingTime(flame.root) / flame.root.total;
  if (!share) return `No frame of this graph matches “${view.filter}”, so all are grey.`;
  const hidden = [...flame.boxes.keys()].some(frameFits) ? "" : " They are too narrow to draw, or outside the zoom.";
  return `Frames that match “${view.filter}” hold ${flame.graph.kind === "sampled" ? "~" : ""}${percent(share)} of this graph.${hidden}`;
}

/** @type {() => void} */
function drawFlame() {
  const area = byId("flame");
  const [whole, pixels] = [flame.zoom.total, area.clientWidth];
  const boxes = document.createDocumentFragment();
  let levels = 0;

  /** @type {(frame: Frame, level: number, left: number) => void} */
  const place = (frame, level, left) => {
    boxes.append(makeBox(frame, level, left, frame.total / whole, pixels));
    levels = Math.max(levels, level + 1);
    for (const child of frame.children) {
      if ((child.total / whole) * pixels < LEAST_PIXELS) break;
      place(child, level + 1, left);
      left += child.total / whole;
    }
  };

  /** @type {Frame[]} */
  const above = [];
  for (let frame = flame.zoom.parent; frame; frame = frame.parent) above.unshift(frame);
  flame.boxes.clear();
  above.forEach((frame, level) => boxes.appendChild(makeBox(frame, level, 0, 1, pixels)).classList.add("above"));
  if (whole) place(flame.zoom, above.length, 0);
  area.replaceChildren(boxes);
  area.style.height = `${levels * FRAME_HEIGHT}px`;
  byId("flame-note").textContent = flameNote();
  byId("unzoom").hidden = flame.zoom === flame.root;
  byId("pointed").hidden = byId("flame-keys").hidden = !whole;
}

/** @type {() => void} */
function unzoom() {
  flame.zoom = flame.root;
  drawFlame();
}

/** @type {(graph: Graph) => void} */
function showGraph(graph) {
  flame.graph = graph;
  flame.root = makeFrame({ title: "all" }, graph.build());
  input("graph").value = graph.key;
  byId("meaning").replaceChildren(badge(graph.kind), graph.meaning);
  byId("legend").hidden = graph.kind !== "sampled" || !flame.root.total;
  unzoom();
  pointAt(flame.root);
}

/** @type {() => void} */
function startFlame() {
  const filled = (/** @type {Graph} */ graph) => graph.build().some((frame) => frame.total);
  byId("graph").append(...graphs.map((graph) => new Option(`${graph.kind}: ${graph.label}`, graph.key)));
  byId("graph").onchange = () => showGraph(graphs.find((graph) => graph.key === input("graph").value) ?? flame.graph);
  byId("flame").onmouseleave = () => pointAt([...flame.boxes].find(([, box]) => box.tabIndex === 0)?.[0] ?? flame.zoom);
  byId("legend-scope").hidden = !rows.length;
  byId("unzoom").onclick = () => {
    unzoom();
    focusFrame(flame.root);
  };
  showGraph([...graphs.filter((graph) => graph.key === stacks?.shown), ...graphs].find(filled) ?? graphs[0]);
}
