// The keyboard's shortcuts.

import { h } from "./dom.js";

const KEYS = [
  ["Tab, Enter", "move between links and buttons, and use them"],
  ["r, s, w, h", "the runs; start one; their worth; the harnesses"],
  ["1 to 7", "the views of a run"],
  ["j, k", "the next or the last link in a list"],
  ["a", "the open question"],
  ["t", "change the theme"],
  ["?", "this list"],
];

export const listOfKeys = () =>
  h(
    "dl.card",
    { id: "keys", popover: true },
    KEYS.map(([keys, what]) => [h("dt", {}, keys), h("dd", {}, what)]),
  );

/**
 * Apart from j and k, a key acts on the element whose `data-key` it matches.
 * @param {KeyboardEvent} event
 */
export function pressKey(event) {
  if (event.target instanceof HTMLElement && event.target.matches("input, select, textarea")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.key.length !== 1) return;
  const step = { j: 1, k: -1 }[event.key];
  const target = step ? neighbouringLink(step) : document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!(target instanceof HTMLElement)) return;
  event.preventDefault();
  // The key `a` only moves the focus to a question, so that no single key can answer one.
  if (step || event.key === "a") target.focus();
  else target.click();
}

/** @param {number} step */
function neighbouringLink(step) {
  const links = [...document.querySelectorAll("main :is(tbody, .concerns, .graph, .mosaic, .column, .rows) a")];
  const position = document.activeElement ? links.indexOf(document.activeElement) : -1;
  return links[Math.max(0, position + step)];
}
