// The timeline: a row for each call, with bars for the time that it was queued and the time that it ran.

import { caller, callLink, callTime, endOfCall } from "./call_rows.js";
import { h } from "./dom.js";
import { badge, clipped, duration, emptyNote, pager, runUrl, timeOfDay, tone } from "./parts.js";
import { request } from "./server.js";

/**
 * A moment that has not come yet counts as now.
 * @param {Time | null} at
 */
const toMillis = (at) => (at === null ? Date.now() : Date.parse(at));

/** @param {RunContext} context */
export async function timeline({ board, query }) {
  /** @type {Page<CallRow>} */
  const page = await request(`runs/${board.id}/calls`, { page: query.get("page") });
  if (!page.items.length) return () => emptyNote("No call has been made yet.");
  const startMillis = toMillis(page.items[0].opened_at);
  const totalMillis = Math.max(1, ...page.items.map((row) => toMillis(endOfCall(board, row)) - startMillis));
  /** @param {number} millis */
  const percent = (millis) => `${(100 * millis) / totalMillis}%`;
  /** @param {string} kind @param {string} what @param {Time} from @param {Time | null} to */
  const bar = (kind, what, from, to) => {
    const length = Math.max(0, toMillis(to) - toMillis(from));
    const style = { left: percent(toMillis(from) - startMillis), width: percent(length) };
    return h(`span.bar.${kind}`, { key: what, style, role: "img", title: `${what} for ${duration(length / 1000)}` });
  };
  const rows = page.items.map((row) =>
    h(
      "li",
      { key: row.id },
      callLink(board, row),
      h("a.mono.clipped", { href: runUrl(board, "phase", row.path), title: row.label }, row.label),
      clipped(caller(row)),
      h("span.status", {}, badge(row.status)),
      h(
        "span.track",
        {},
        bar("queued", "queued", row.opened_at, row.started_at ?? endOfCall(board, row)),
        row.started_at && bar(tone(row.status), "ran", row.started_at, endOfCall(board, row)),
      ),
      h("span.number", {}, callTime(board, row)),
    ),
  );
  const ticks = [0, 0.5, 1].map((share) =>
    h("span", {}, timeOfDay(new Date(startMillis + share * totalMillis).toISOString())),
  );
  const legend = h("span.legend", {}, h("span.bar.queued", {}), "queued", h("span.bar.calm", {}), "at work");
  const axis = h("li.faint", { key: "axis" }, legend, h("span.axis", {}, ticks));
  const content = [pager(page, query), h("ol.rows.card", {}, axis, rows)];
  return () => content;
}
