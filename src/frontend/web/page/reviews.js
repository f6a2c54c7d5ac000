// A run's review panels, latest first, with their seats side by side.

import { callTime } from "./call_rows.js";
import { h } from "./dom.js";
import { badge, emptyNote, pager, runUrl, tone } from "./parts.js";
import { request } from "./server.js";

/** @param {RunContext} context */
export async function reviews({ board, query }) {
  /** @type {Page<Panel>} */
  const page = await request(`runs/${board.id}/reviews`, { page: query.get("page") });
  const panels = page.items.map((panel, index) =>
    h(
      "section",
      { key: page.earlier + index },
      h(
        "div.title",
        {},
        h("h2", {}, h("a.mono", { href: runUrl(board, "phase", panel.path) }, panel.label), `, round ${panel.round}`),
        badge(panel.verdict ?? (panel.is_sitting ? "sitting" : "unfinished")),
        h("span.faint", {}, panel.reasons.join(" ")),
      ),
      h(
        "div.seats",
        {},
        panel.seats.map((one) => seat(board, one)),
      ),
    ),
  );
  const content = panels.length ? [pager(page, query), panels.reverse()] : emptyNote("No panel has sat yet.");
  return () => content;
}

/**
 * A finding, with its place and with what the author said of it.
 * @param {Finding} finding
 */
export const findingText = ({ severity, file, line, message, mark }) => [
  severity && [h("span.badge.calm", {}, severity), " "],
  file && h("span.mono", {}, `${file}${line ? `:${line}` : ""} `),
  message,
  mark && [" ", h("span.badge.calm", {}, `the author says: ${mark}`)],
];

/**
 * The card of one seat: how it stands, its findings, and each call that was made for it.
 * @param {Board} board
 * @param {Seat} seat
 */
function seat(board, seat) {
  const calls = seat.calls.map((call, index) =>
    h(
      "li",
      {},
      index > 0 && (call.model === seat.calls[index - 1].model ? "again: " : "fell back to "),
      h("a", { href: runUrl(board, `calls/${call.id}`) }, call.model),
      " ",
      call.error ?? [callTime(board, call), " ", call.cost],
    ),
  );
  const terms = [seat.persona && `persona: ${seat.persona}`, seat.required && "required"].filter(Boolean).join(" · ");
  return h(
    "article.seat.card",
    { class: tone(seat.status) },
    h("header", {}, h("strong", {}, seat.model), badge(seat.status)),
    terms && h("p.faint", {}, terms),
    seat.summary && h("p", {}, seat.summary),
    seat.findings.length > 0 &&
      h(
        "ul.findings",
        {},
        seat.findings.map((finding) => h("li", {}, findingText(finding))),
      ),
    h("ol.tries.faint", {}, calls),
  );
}
