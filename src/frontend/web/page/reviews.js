// A run's review panels, latest first, with their seats side by side.

import { h } from "./dom.js";
import { badge, dollars, elapsed, emptyNote, pager, runUrl, tone } from "./parts.js";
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
        h("h2", {}, h("a.mono", { href: runUrl(board, "phase", panel.phase) }, panel.phase), `, round ${panel.round}`),
        badge(panel.verdict ?? (board.pid ? "sitting" : "unfinished")),
      ),
      h("div.seats", {}, panel.seats.map((one) => seat(board, panel, one))),
    ),
  );
  return panels.length ? [pager(page, query), panels.reverse()] : emptyNote("No panel has sat yet.");
}

/**
 * The card of one seat: its verdict, its findings, and each call that was made for it.
 * @param {Board} board
 * @param {Panel} panel
 * @param {Seat} seat
 */
function seat(board, panel, seat) {
  const statusBeforeVerdict = seat.calls.at(-1)?.ended_at ? "has replied" : "sitting";
  const verdict = seat.verdict ?? (panel.verdict ? "no answer" : statusBeforeVerdict);
  const findings = seat.findings.map(({ severity, file, line, message }) =>
    h("li", {}, severity && h("span.badge.calm", {}, severity), " ", file && h("span.mono", {}, `${file}${line ? `:${line}` : ""} `), message),
  );
  const calls = seat.calls.map((call, index) =>
    h(
      "li",
      {},
      index > 0 && (call.model === seat.calls[index - 1].model ? "again: " : "fell back to "),
      h("a", { href: runUrl(board, `calls/${call.id}`) }, call.model),
      " ",
      call.error ?? [elapsed(call.started_at, call.ended_at ?? board.ended_at), " ", dollars(call.cost_usd)],
    ),
  );
  return h(
    "article.seat.card",
    { class: tone(verdict) },
    h("header", {}, h("strong", {}, seat.model), badge(verdict)),
    seat.verdict !== null && h("p", {}, seat.summary),
    findings.length > 0 && h("ul.findings", {}, findings),
    h("ol.tries.faint", {}, calls),
  );
}
