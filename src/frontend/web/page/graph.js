// The graph of a run's phases.

import { h } from "./dom.js";
import { badge, elapsed, runUrl, tone } from "./parts.js";

/** The size of a phase's box, and of the gaps between boxes, in pixels. */
const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [190, 54, 44, 12];
/** With more phases than this, each is a small mark in place of a box, which is quicker to draw and to take in. */
const MAX_BOXES = 150;

/** @param {string} path */
const lastPart = (path) => path.slice(path.lastIndexOf("/") + 1);

/**
 * Draws sibling phases as boxes, with a line from each to the phases that need it.
 * @param {Board} board
 * @param {PhaseCard[]} phases In an order in which each comes after those that it needs.
 */
export function graph(board, phases) {
  if (phases.length > MAX_BOXES) return statusGrid(board, phases);
  /** @param {PhaseCard} phase @param {Record<string, string>} [style] */
  const box = (phase, style) =>
    h(
      "a.node",
      {
        key: phase.path,
        href: runUrl(board, "phase", phase.path),
        class: tone(phase.status),
        title: [phase.name, phase.progress, phase.detail].filter(Boolean).join("\n"),
        style,
      },
      h("span.heading", {}, h("strong", {}, phase.name), phase.progress && h("span.count", {}, phase.progress)),
      h(
        "span",
        {},
        h("span.state", {}, phase.status),
        " ",
        elapsed(phase.started_at, phase.ended_at),
        " ",
        h("span.cost", {}, phase.cost),
      ),
    );
  if (phases.every((phase) => !phase.needs.length))
    return h(
      "div.graph.card.loose",
      {},
      phases.map((phase) => box(phase)),
    );

  const positions = layOut(phases);
  const edges = phases.flatMap((phase) =>
    phase.needs.map((need) => {
      const [from, to] = [positions.get(need), positions.get(lastPart(phase.path))];
      if (!from || !to) return "";
      const [x, y, bend] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - GAP_X / 2];
      // A line that skips a column dips into the gap below the boxes in its way.
      const dip = to.x - x > GAP_X ? y + (HEIGHT + GAP_Y) / 2 : null;
      const detour =
        dip === null ? "" : `C${x + GAP_X / 2} ${y} ${x + GAP_X / 2} ${dip} ${x + GAP_X} ${dip}H${to.x - GAP_X}`;
      return `M${x} ${y}${detour}C${bend} ${dip ?? y} ${bend} ${to.y + HEIGHT / 2} ${to.x} ${to.y + HEIGHT / 2}`;
    }),
  );
  const all = [...positions.values()];
  const size = {
    width: Math.max(...all.map(({ x }) => x)) + WIDTH,
    height: Math.max(...all.map(({ y }) => y)) + HEIGHT + GAP_Y,
  };
  const boxes = phases.map((phase) => {
    const { x, y } = positions.get(lastPart(phase.path)) ?? { x: 0, y: 0 };
    return box(phase, { left: `${x}px`, top: `${y}px` });
  });
  return h(
    "div.graph.card.scrolls",
    { tabindex: 0 },
    h("div.canvas", {}, h("svg", { ...size, "aria-hidden": "true" }, h("path", { d: edges.join("") })), boxes),
  );
}

/**
 * The position of each phase's box, by the phase's id.
 * A phase goes one column after its rightmost need, in the first free row at or below its topmost need.
 * @param {PhaseCard[]} phases
 */
function layOut(phases) {
  /** @type {Map<string, { x: number, y: number }>} */
  const positions = new Map();
  const taken = new Set();
  for (const phase of phases) {
    const needs = phase.needs.flatMap((need) => positions.get(need) ?? []);
    const x = Math.max(0, ...needs.map((need) => need.x + WIDTH + GAP_X));
    let y = needs.length ? Math.min(...needs.map((need) => need.y)) : 0;
    while (taken.has(`${x} ${y}`)) y += HEIGHT + GAP_Y;
    taken.add(`${x} ${y}`);
    positions.set(lastPart(phase.path), { x, y });
  }
  return positions;
}

/**
 * Draws many phases as a grid of small coloured marks, below a count of each status.
 * @param {Board} board
 * @param {PhaseCard[]} phases
 */
function statusGrid(board, phases) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { status } of phases) counts.set(status, (counts.get(status) ?? 0) + 1);
  const marks = phases.map(({ path, name, status }) =>
    // The Tab key stops only at phases that are busy or need attention.
    h("a.mark", {
      href: runUrl(board, "phase", path),
      class: tone(status),
      title: `${name}: ${status}`,
      tabindex: ["good", "calm"].includes(tone(status)) && -1,
    }),
  );
  return h(
    "div.card.mosaic",
    {},
    h(
      "p",
      {},
      [...counts].map(([status, number]) => [badge(status), ` ${number.toLocaleString("en")} `]),
    ),
    h("div", {}, marks),
  );
}
