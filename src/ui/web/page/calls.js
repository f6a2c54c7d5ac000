// The timeline of a run's calls, and one call with its output.

import { h } from "./dom.js";
import { address, badge, clock, dollars, duration, elapsed, nothing, pager, section, table, tone, verbatim } from "./parts.js";
import { act, ask } from "./server.js";

const MOST_OUTPUT_CHARACTERS = 300_000;

/** @param {Board} board @param {CallRow} row */
const link = (board, row) => h("a", { href: address(board, `calls/${row.id}`) }, `#${row.id}`);

/** @param {CallRow} row */
const who = (row) => [row.model ?? row.role, h("span.faint", {}, `${row.model ? ` ${row.role}` : ""} r${row.round}${row.runner ? ` on ${row.runner}` : ""}`)];

/** @param {Board} board @param {CallRow} row */
const time = (board, row) => elapsed(row.started_at, row.ended_at ?? board.ended_at);

/** @param {Board} board @param {CallRow[]} rows */
export function callTable(board, rows) {
  /** @param {CallRow} row */
  const cells = (row) => [link(board, row), h("span.mono", {}, row.phase), who(row), badge(row.status), time(board, row), dollars(row.cost_usd), h("span.faint.clipped", {}, row.error)];
  return table(["Call", "Phase", "Who", "Status", "#Time", "#Cost", "Error"], rows.map((row) => ({ key: row.id, cells: cells(row) })));
}

/** @param {RunContext} context */
export async function timeline({ board, query }) {
  /** @type {Page<CallRow>} */
  const page = await ask(`runs/${board.id}/calls`, { page: query.get("page") });
  if (!page.items.length) return nothing("No call has been made yet.");
  /** @param {Time | null} at */
  const moment = (at) => Date.parse(at ?? board.ended_at ?? "") || Date.now();
  const first = moment(page.items[0].opened_at);
  const span = Math.max(1, ...page.items.map((row) => moment(row.ended_at) - first));
  /** @param {string} kind @param {string} what @param {Time} from @param {Time | null} to */
  const bar = (kind, what, from, to) => {
    const length = Math.max(0, moment(to) - moment(from));
    const style = { left: `${((moment(from) - first) / span) * 100}%`, width: `${(length / span) * 100}%` };
    return h(`span.bar.${kind}`, { key: what, style, role: "img", title: `${what} for ${duration(length / 1000)}` });
  };
  const rows = page.items.map((row) =>
    h(
      "li",
      { key: row.id },
      link(board, row),
      h("span.mono.clipped", {}, row.phase),
      h("span.clipped", {}, who(row)),
      h("span.track", {}, bar("queued", "queued", row.opened_at, row.started_at ?? row.ended_at), row.started_at && bar(tone(row.status), row.status, row.started_at, row.ended_at)),
      h("span.number", {}, time(board, row)),
    ),
  );
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) => h("span", {}, clock(new Date(first + share * span).toISOString())));
  const legend = [["queued", "queued"], ["busy", "running"], ["good", "succeeded"], ["bad", "failed"]].map(([kind, word]) => [h(`span.bar.${kind}`, {}), word]);
  return [pager(page, query), h("ol.rows.card", {}, h("li.faint", { key: "axis" }, h("span.legend", {}, legend), h("span.axis", {}, ticks)), rows)];
}

/** The output that has come so far, so that each update fetches only what is new. */
let followed = { address: "", text: "", tail: { setup: 0, log: 0 } };

/** @param {RunContext} context */
export async function call({ board, rest }) {
  const path = `runs/${board.id}/calls/${Number(rest)}`;
  /** @type {CallPage} */
  const page = await ask(path);
  const before = followed.address === path ? followed : { address: path, text: "", tail: { setup: 0, log: 0 } };
  /** @type {Output} */
  const more = await ask(`${path}/output`, before.tail);
  followed = { address: path, text: (before.text + more.text).slice(-MOST_OUTPUT_CHARACTERS), tail: more.tail };
  const sequel = page.model ? "Its chain moves on, if it can." : "It fails.";
  const cancel = () => confirm(`Cancel call ${page.id}, ${page.model ?? page.role} for ${page.phase}? ${sequel}`) && act(board.id, { action: "cancel", call: page.id });
  const tokens = page.input_tokens > 0 && ` · ${page.input_tokens.toLocaleString("en")} tokens in, ${page.output_tokens.toLocaleString("en")} out`;
  return [
    h(
      "div.title",
      {},
      h("h2", {}, `Call ${page.id}`),
      badge(page.status),
      h("a.mono", { href: address(board, "phase", page.phase) }, page.phase),
      h("span", {}, who(page)),
      h("span.faint", {}, time(board, page), " ", dollars(page.cost_usd), tokens),
      page.ended_at === null && h("button.push", { onclick: cancel }, "Cancel this call"),
    ),
    page.error !== null && h("p.reason.bad", {}, page.error),
    h(
      "div.halves",
      {},
      section(page.model ? "Prompt" : "Command", verbatim(page.prompt)),
      section("Output", verbatim(followed.text || (page.ended_at ? "It printed nothing." : "Nothing yet."), { id: "output", "data-follows": true })),
    ),
    page.stderr !== null && page.model !== null && section("Standard error", verbatim(page.stderr)),
  ];
}
