// How a call is named and timed wherever calls are listed.

import { h } from "./dom.js";
import { badge, clipped, elapsed, runUrl, table } from "./parts.js";

/** @param {Board} board @param {CallRow} row */
export const callLink = (board, row) => h("a", { href: runUrl(board, `calls/${row.id}`) }, `#${row.id}`);

/**
 * Such as `claude:sonnet reviewer r2`.
 * @param {CallRow} row
 */
export const caller = (row) =>
  [row.model, row.role, `r${row.round}`, row.runner && `on ${row.runner}`].filter(Boolean).join(" ");

/**
 * A call that outlives its run's engine goes on counting.
 * @param {Board} board
 * @param {CallRow} row
 */
export const endOfCall = (board, row) => (row.status === "running" ? null : (row.ended_at ?? board.ended_at));

/** @param {Board} board @param {CallRow} row */
export const callTime = (board, row) => elapsed(row.started_at, endOfCall(board, row));

/** @param {Board} board @param {CallRow[]} rows */
export function callTable(board, rows) {
  /** @param {CallRow} row */
  const cells = (row) => [
    callLink(board, row),
    clipped(row.label, "name mono"),
    clipped(caller(row), "name"),
    badge(row.status),
    callTime(board, row),
    row.cost,
    clipped(row.error, "faint"),
  ];
  const headings = ["Call", "Phase", "Who", "Status", "#Time", "#Cost", "Error"];
  return table(
    headings,
    rows.map((row) => ({ key: row.id, cells: cells(row) })),
  );
}
