// Small things that many views show.

import { h } from "./dom.js";

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["succeeded", "complete", "merged", "approved", "approve", "healthy", "active"],
  bad: ["failed", "crashed", "damaged", "rejected", "request_changes", "merge_failed", "stuck", "error", "failing", "silent", "broken"],
  busy: ["running", "current", "sitting", "queued"],
  warn: ["waiting", "stopped", "stopping", "blocked", "inconclusive", "no answer", "cooling down", "quiet"],
};

/** @param {string} status */
export const tone = (status) => Object.keys(TONES).find((name) => TONES[name].includes(status)) ?? "calm";

/** @param {string} status */
export const badge = (status) => h("span.badge", { class: tone(status) }, status === "request_changes" ? "asks for changes" : status.replace("_", " "));

/** @param {Dollars} amount */
export const dollars = (amount) => (amount === null ? "" : `$${amount.toFixed(amount > 0 && amount < 0.01 ? 4 : 2)}`);

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  /** @param {number} part */
  const padded = (part) => String(Math.floor(part)).padStart(2, "0");
  if (whole < 60) return seconds < 10 && seconds !== whole ? `${Math.max(0, seconds).toFixed(1)}s` : `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${padded(whole % 60)}s`;
  return whole < 172800 ? `${Math.floor(whole / 3600)}h ${padded((whole % 3600) / 60)}m` : count(Math.floor(whole / 86400), "day");
}

/** @param {Time} from */
const since = (from) => duration(Math.floor((Date.now() - Date.parse(from)) / 1000));

/**
 * A length of time. With no end it keeps counting.
 * @param {Time | null} from
 * @param {Time | null} to
 */
export const elapsed = (from, to) => from && (to ? duration((Date.parse(to) - Date.parse(from)) / 1000) : h("span", { "data-since": from }, since(from)));

export function tickClocks() {
  for (const clock of document.querySelectorAll("[data-since]")) {
    if (clock.firstChild) clock.firstChild.nodeValue = since(clock.getAttribute("data-since") ?? "");
  }
}

const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** @param {Time} at */
export const when = (at) => DAY_AND_TIME.format(new Date(at));

/** @param {Time} at */
export const clock = (at) => TIME.format(new Date(at));

/**
 * The address of a view of a run.
 * @param {{ id: string }} run
 * @param {string} [view]
 * @param {string} [phase]
 */
export const address = (run, view = "", phase) =>
  `/runs/${run.id}${view && `/${view}`}${phase === undefined ? "" : `?${new URLSearchParams({ phase })}`}`;

/** @param {string} title @param {...Content} content */
export const section = (title, ...content) => h("section", { key: title }, h("h2", {}, title), content);

/** @param {string} words */
export const nothing = (words) => h("p.nothing", {}, words);

/**
 * Headings that start with `#` are of numbers, and are set to the right.
 * @param {string[]} headings
 * @param {{ key: string | number, cells: Content[] }[]} rows
 */
export function table(headings, rows) {
  /** @param {number} column */
  const props = (column) => ({ class: headings[column].startsWith("#") && "number" });
  const head = h("tr", {}, headings.map((heading, column) => h("th", { ...props(column), scope: "col" }, heading.replace("#", ""))));
  const body = rows.map(({ key, cells }) => h("tr", { key }, cells.map((cell, column) => h("td", props(column), cell))));
  return h("div.card.scrolls", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/**
 * Links to the rest of a long list.
 * @param {Page<unknown>} page
 * @param {URLSearchParams} query
 */
export function pager(page, query) {
  /** @param {number} left @param {number} step @param {string} word */
  const link = (left, step, word) => {
    const moved = new URLSearchParams(query);
    moved.set("page", String(Number(query.get("page")) + step));
    return left > 0 && h("a", { key: word, href: `${location.pathname}?${moved}` }, `${left.toLocaleString("en")} ${word}`);
  };
  return page.earlier + page.later > 0 && h("nav.pager", { "aria-label": "Pages" }, link(page.earlier, 1, "earlier"), link(page.later, -1, "later"));
}

/** @param {string} text @param {Props} [props] */
export const verbatim = (text, props = {}) => h("pre.card", { tabindex: 0, ...props }, text);
