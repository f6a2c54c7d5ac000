// The formats and small elements that many views share.

import { h } from "./dom.js";
import { urlWith } from "./page_state.js";

/**
 * The statuses that each colour class of style.css stands for.
 * @type {Record<string, string[]>}
 */
const TONES = {
  good: ["succeeded", "complete", "merged", "approved", "healthy", "active"],
  bad: [
    "failed",
    "crashed",
    "damaged",
    "rejected",
    "asks_for_changes",
    "merge_failed",
    "stuck",
    "error",
    "failing",
    "silent",
    "broken",
  ],
  busy: ["running", "current", "sitting", "queued"],
  warn: [
    "waiting",
    "stopped",
    "stopping",
    "blocked",
    "inconclusive",
    "no_verdict",
    "cancelled",
    "cooling down",
    "quiet",
    "question",
    "caveat",
  ],
};

/**
 * The colour class for a status.
 * @param {string} status
 */
export const tone = (status) => Object.keys(TONES).find((name) => TONES[name].includes(status)) ?? "calm";

/** @param {string} status */
export const badge = (status) => h("span.badge", { class: tone(status) }, status.replaceAll("_", " "));

/**
 * Text that is cut to one line where there is no room. All of it is in its tooltip.
 * @param {string | null} text
 * @param {string} [classes]
 */
export const clipped = (text, classes) => text && h("span.clipped", { class: classes, title: text }, text);

/**
 * A link among those that choose what a page shows.
 * @param {string} href
 * @param {string} label
 * @param {boolean} isCurrent
 * @param {string | number} [key] The key that follows it.
 */
export const tab = (href, label, isCurrent, key) =>
  h("a", { href, "data-key": key, "aria-current": isCurrent && "page" }, label);

/**
 * The link that switches between this project and every project.
 * @param {boolean} showsAll
 */
export const projectsLink = (showsAll) =>
  h(
    "a.push",
    { href: urlWith({ all: showsAll ? "" : "1", page: "" }) },
    showsAll ? "This project only" : "Every project",
  );

/**
 * A labelled choice that takes effect at once.
 * @param {string} label
 * @param {string} value
 * @param {[string, string][]} choices The value and the text of each.
 * @param {(value: string) => void} choose
 */
export function picker(label, value, choices, choose) {
  /** @param {Event} event */
  const onchange = (event) => choose(/** @type {HTMLSelectElement} */ (event.target).value);
  const options = choices.map(([choice, text]) => h("option", { value: choice }, text));
  return h("label.picker", { key: label }, h("span.label", {}, label), h("select", { value, onchange }, options));
}

/**
 * A number with its noun, such as `1 call` or `2,000 calls`.
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/**
 * A length of time, such as `4.2s`, `3m 05s` or `2 days`.
 * @param {number} seconds
 */
export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  /** @param {number} part */
  const padded = (part) => String(Math.floor(part)).padStart(2, "0");
  if (whole < 60) return seconds < 10 && seconds !== whole ? `${Math.max(0, seconds).toFixed(1)}s` : `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${padded(whole % 60)}s`;
  return whole < 172800
    ? `${Math.floor(whole / 3600)}h ${padded((whole % 3600) / 60)}m`
    : count(Math.floor(whole / 86400), "day");
}

/** @param {Time} from */
const timeSince = (from) => duration(Math.floor((Date.now() - Date.parse(from)) / 1000));

/**
 * The time between two moments. Without an end, it is an element that `tickClocks` keeps counting.
 * @param {Time | null} from
 * @param {Time | null} to
 */
export const elapsed = (from, to) =>
  from &&
  (to ? duration((Date.parse(to) - Date.parse(from)) / 1000) : h("span", { "data-since": from }, timeSince(from)));

/** Brings each running time on the page up to date, without drawing the page again. */
export function tickClocks() {
  for (const clock of document.querySelectorAll("[data-since]")) {
    if (clock.firstChild) clock.firstChild.nodeValue = timeSince(clock.getAttribute("data-since") ?? "");
  }
}

const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
});
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** @param {Time} at */
export const dayAndTime = (at) => DAY_AND_TIME.format(new Date(at));

/** @param {Time} at */
export const timeOfDay = (at) => TIME.format(new Date(at));

/**
 * The URL of one view of a run, optionally for one of its phases.
 * @param {{ id: string }} run
 * @param {string} [view]
 * @param {string} [phase]
 */
export const runUrl = (run, view = "", phase) =>
  `/runs/${run.id}${view && `/${view}`}${phase === undefined ? "" : `?${new URLSearchParams({ phase })}`}`;

/** @param {string} title @param {...Content} content */
export const section = (title, ...content) => h("section", { key: title }, h("h2", {}, title), content);

/**
 * A sentence that is shown in place of content that is not there.
 * @param {string} words
 */
export const emptyNote = (words) => h("p.nothing", {}, words);

/**
 * A table. A heading that starts with `#` marks a column of numbers, which is aligned to the right.
 * @param {string[]} headings
 * @param {{ key: string | number, cells: Content[] }[]} rows
 */
export function table(headings, rows) {
  const names = headings.map((heading) => heading.replace("#", ""));
  /** @param {number} column */
  const props = (column) => ({ class: headings[column].startsWith("#") && "number", "data-label": names[column] });
  const head = h(
    "tr",
    {},
    names.map((name, column) => h("th", { ...props(column), scope: "col" }, name)),
  );
  const body = rows.map(({ key, cells }) =>
    h(
      "tr",
      { key },
      cells.map((cell, column) => h("td", props(column), cell)),
    ),
  );
  return h("div.card.scrolls", { tabindex: 0 }, h("table.listing", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/**
 * Links to the earlier and later pages of a long list. Pages are numbered from the list's end.
 * @param {Page<unknown>} page
 * @param {URLSearchParams} query
 */
export function pager(page, query) {
  /** @param {number} itemsLeft @param {number} step @param {string} word */
  const link = (itemsLeft, step, word) => {
    const href = urlWith({ page: String(Number(query.get("page")) + step) });
    return itemsLeft > 0 && h("a", { key: word, href }, `${itemsLeft.toLocaleString("en")} ${word}`);
  };
  const links = [link(page.earlier, 1, "earlier"), link(page.later, -1, "later")];
  return page.earlier + page.later > 0 && h("nav.pager", { "aria-label": "Pages" }, links);
}

/**
 * A block of preformatted text, which the keyboard can reach and scroll.
 * @param {string} text
 * @param {Props} [props]
 */
export const textBlock = (text, props = {}) => h("pre.card", { tabindex: 0, ...props }, text);
