// The graph of phases, and one phase.

import { callTable } from "./calls.js";
import { h } from "./dom.js";
import { address, badge, dollars, elapsed, pager, section, tone, verbatim } from "./parts.js";
import { ask } from "./server.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [190, 54, 44, 12];
/** More than this are small marks, which are quicker to draw and to take in. */
const MOST_BOXES = 150;

/** @param {string} path */
const lastPart = (path) => path.slice(path.lastIndexOf("/") + 1);

/**
 * @param {Board} board
 * @param {PhaseCard[]} phases Each after those that it needs.
 */
export function graph(board, phases) {
  if (phases.length > MOST_BOXES) return mosaic(board, phases);
  /** @param {PhaseCard} phase @param {Record<string, string>} [style] */
  const box = (phase, style) =>
    h(
      "a.node",
      { key: phase.path, href: address(board, "phase", phase.path), class: tone(phase.status), title: phase.detail, style },
      h("strong", {}, lastPart(phase.path)),
      h("span", {}, h("span.state", {}, phase.status), " ", elapsed(phase.started_at, phase.ended_at), " ", dollars(phase.cost_usd)),
    );
  if (phases.every((phase) => !phase.needs.length)) return h("div.graph.card.loose", {}, phases.map((phase) => box(phase)));

  const places = layOut(phases);
  const edges = phases.flatMap((phase) =>
    phase.needs.map((need) => {
      const [from, to] = [places.get(need), places.get(lastPart(phase.path))];
      if (!from || !to) return "";
      const [x, y, bend] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - GAP_X / 2];
      // One that passes other phases dips into the gap under them.
      const dip = to.x - x > GAP_X ? y + (HEIGHT + GAP_Y) / 2 : null;
      const past = dip === null ? "" : `C${x + GAP_X / 2} ${y} ${x + GAP_X / 2} ${dip} ${x + GAP_X} ${dip}H${to.x - GAP_X}`;
      return `M${x} ${y}${past}C${bend} ${dip ?? y} ${bend} ${to.y + HEIGHT / 2} ${to.x} ${to.y + HEIGHT / 2}`;
    }),
  );
  const all = [...places.values()];
  const size = { width: Math.max(...all.map(({ x }) => x)) + WIDTH, height: Math.max(...all.map(({ y }) => y)) + HEIGHT + GAP_Y };
  const boxes = phases.map((phase) => {
    const { x, y } = places.get(lastPart(phase.path)) ?? { x: 0, y: 0 };
    return box(phase, { left: `${x}px`, top: `${y}px` });
  });
  return h("div.graph.card.scrolls", {}, h("div.canvas", {}, h("svg", { ...size, "aria-hidden": "true" }, h("path", { d: edges.join("") })), boxes));
}

/**
 * Each phase goes one column after its last need, in the free row nearest below its needs' first.
 * @param {PhaseCard[]} phases
 */
function layOut(phases) {
  /** @type {Map<string, { x: number, y: number }>} */
  const places = new Map();
  const taken = new Set();
  for (const phase of phases) {
    const needs = phase.needs.flatMap((need) => places.get(need) ?? []);
    const x = Math.max(0, ...needs.map((need) => need.x + WIDTH + GAP_X));
    let y = needs.length ? Math.min(...needs.map((need) => need.y)) : 0;
    while (taken.has(`${x} ${y}`)) y += HEIGHT + GAP_Y;
    taken.add(`${x} ${y}`);
    places.set(lastPart(phase.path), { x, y });
  }
  return places;
}

/** @param {Board} board @param {PhaseCard[]} phases */
function mosaic(board, phases) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  phases.forEach(({ status }) => counts.set(status, (counts.get(status) ?? 0) + 1));
  const marks = phases.map(({ path, status }) =>
    // Tab stops only at those that call for a look.
    h("a.mark", { href: address(board, "phase", path), class: tone(status), title: `${lastPart(path)}: ${status}`, tabindex: ["good", "calm"].includes(tone(status)) && -1 }),
  );
  return h("div.card.mosaic", {}, h("p", {}, [...counts].map(([status, number]) => [badge(status), ` ${number.toLocaleString("en")} `])), h("div", {}, marks));
}

/** @param {RunContext} context */
export async function phase({ board, query }) {
  const path = query.get("phase") ?? "";
  const [page, calls] = await Promise.all([
    /** @type {Promise<PhasePage>} */ (ask(`runs/${board.id}/phase`, { phase: path })),
    /** @type {Promise<Page<CallRow>>} */ (ask(`runs/${board.id}/calls`, { phase: path, page: query.get("page") })),
  ]);
  const parts = path.split("/");
  const trail = parts.map((part, index) => [index > 0 && " / ", h("a", { href: address(board, "phase", parts.slice(0, index + 1).join("/")) }, part)]);
  const isTask = lastPart(path).startsWith("task[");
  return [
    h(
      "div.title",
      {},
      h("h2.mono", {}, trail),
      (page.phase.status !== "pending" || !calls.items.length) && badge(page.phase.status),
      h("span.faint", {}, page.error ? "" : page.phase.detail),
      (page.has_changes || isTask) && h("a.push", { href: address(board, "diff", path) }, "Its changes"),
    ),
    page.error !== null && h("p.reason.bad", {}, page.error),
    page.children.length > 0 && graph(board, page.children),
    calls.items.length > 0 && section("Calls", pager(calls, query), callTable(board, calls.items)),
    page.output !== null && section("Output", verbatim(page.output)),
  ];
}
