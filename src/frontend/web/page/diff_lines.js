// Lays out the lines of one file's change, in one column or side by side.

import { h } from "./dom.js";
import { coloured } from "./markdown.js";

/**
 * @param {Line[]} lines
 * @param {Layout} layout
 * @param {LineHandlers} handlers
 */
export function drawLines(lines, layout, handlers) {
  const rows = layout === "unified" ? unifiedRows(lines, handlers) : sideBySideRows(lines, handlers);
  return h(`div.lines.${layout}`, {}, rows);
}

/** @param {Line | undefined} line @param {"old" | "new"} side @param {LineHandlers} handlers */
function lineNumber(line, side, { choose }) {
  if (!line || line[side] === null) return h("span.line-number", {});
  return h(
    "button.line-number",
    { onclick: () => choose(line), title: `Comment on ${side} line ${line[side]}` },
    line[side],
  );
}

/** @param {Line | undefined} line */
function code(line) {
  if (!line) return h("code.absent", {});
  let kind = "unchanged";
  if (line.old === null) kind = "added";
  if (line.new === null) kind = "removed";
  return h(`code.${kind}`, {}, coloured(line.spans), line.ending && h("span.ending", {}, line.ending));
}

/** @param {Line} line @param {number} index */
const gapBefore = (line, index) => line.starts_hunk && index > 0 && h("div.gap", {}, "⋯");

/** @param {Line[]} lines @param {LineHandlers} handlers */
function unifiedRows(lines, handlers) {
  return lines.map((line, index) => [
    gapBefore(line, index),
    h("div.row", {}, lineNumber(line, "old", handlers), lineNumber(line, "new", handlers), code(line)),
    handlers.below(line),
  ]);
}

/** @param {Line[]} lines @param {LineHandlers} handlers */
function sideBySideRows(lines, handlers) {
  return pairUp(lines).map((pair, index) => {
    const distinct = [...new Set([pair.old, pair.new])].filter((line) => line !== undefined);
    const halves = [
      lineNumber(pair.old, "old", handlers),
      code(pair.old),
      lineNumber(pair.new, "new", handlers),
      code(pair.new),
    ];
    return [gapBefore(distinct[0], index), h("div.row", {}, halves), distinct.map(handlers.below)];
  });
}

/**
 * Puts each added line beside the first removed line before it that has no partner yet.
 * @param {Line[]} lines
 */
function pairUp(lines) {
  /** @type {{ old?: Line, new?: Line }[]} */
  const pairs = [];
  let firstWithoutPartner = 0;
  for (const line of lines) {
    if (line.new === null) {
      pairs.push({ old: line });
    } else if (line.old === null && firstWithoutPartner < pairs.length) {
      pairs[firstWithoutPartner].new = line;
      firstWithoutPartner += 1;
    } else {
      pairs.push({ old: line.old === null ? undefined : line, new: line });
      firstWithoutPartner = pairs.length;
    }
  }
  return pairs;
}
