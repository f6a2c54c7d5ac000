// What needs a person, in the runs of every project.

import { h } from "./dom.js";
import { pageState } from "./page_state.js";
import { badge, runUrl, section } from "./parts.js";

const MAX_REMEMBERED = 1000;
const MAX_UNFOLDED = 8;

/** @returns {string[]} */
const dismissedKeys = () => JSON.parse(localStorage.getItem("dismissed") ?? "[]");

/**
 * Those that the user has not dismissed.
 * @param {Concern[]} concerns
 */
export function openConcerns(concerns) {
  const dismissed = new Set(dismissedKeys());
  return concerns.filter(({ dismissal_key: key }) => key === null || !dismissed.has(key));
}

/** @param {string} key */
function dismiss(key) {
  localStorage.setItem("dismissed", JSON.stringify([...dismissedKeys(), key].slice(-MAX_REMEMBERED)));
  pageState.draw();
}

/** @param {Concern[]} concerns */
export function concernList(concerns) {
  if (!concerns.length) return null;
  const rows = concerns.map(row);
  const rest = rows.slice(MAX_UNFOLDED);
  return section(
    "Needs you",
    h("ul.concerns.card", {}, rows.slice(0, MAX_UNFOLDED)),
    rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), h("ul.concerns.card", {}, rest)),
  );
}

/** @param {Concern} concern */
function row(concern) {
  const key = concern.dismissal_key;
  return h(
    "li",
    { key: `${concern.run} ${concern.text}` },
    badge(concern.kind),
    h("a", { href: runUrl({ id: concern.run }) }, `${concern.workflow} ${concern.run}`),
    h("span.faint", {}, `in ${concern.project_name}`),
    concern.is_mocked && badge("mocked"),
    h("span.what", {}, concern.text),
    key !== null && h("button.quiet", { onclick: () => dismiss(key) }, "Dismiss"),
  );
}
