// The timeline of a run's calls, and one call with its output.

import { h } from "./dom.js";
import { badge, dollars, duration, elapsed, emptyNote, pager, runUrl, section, table, textBlock, timeOfDay, tone } from "./parts.js";
import { request, sendAction } from "./server.js";

const MAX_OUTPUT_CHARACTERS = 300_000;

/** @param {Board} board @param {CallRow} row */
const callLink = (board, row) => h("a", { href: runUrl(board, `calls/${row.id}`) }, `#${row.id}`);

/** @param {CallRow} row */
const modelAndRole = (row) => [row.model ?? row.role, h("span.faint", {}, `${row.model ? ` ${row.role}` : ""} r${row.round}${row.runner ? ` on ${row.runner}` : ""}`)];

/** @param {Board} board @param {CallRow} row */
const callTime = (board, row) => elapsed(row.started_at, row.ended_at ?? board.ended_at);

/** @param {Board} board @param {CallRow[]} rows */
export function callTable(board, rows) {
  /** @param {CallRow} row */
  const cells = (row) => [callLink(board, row), h("span.mono", {}, row.phase), modelAndRole(row), badge(row.status), callTime(board, row), dollars(row.cost_usd), h("span.faint.clipped", {}, row.error)];
  return table(["Call", "Phase", "Who", "Status", "#Time", "#Cost", "Error"], rows.map((row) => ({ key: row.id, cells: cells(row) })));
}

/**
 * The timeline: a row for each call, with bars for the time that it was queued and the time that it ran.
 * @param {RunContext} context
 */
export async function timeline({ board, query }) {
  /** @type {Page<CallRow>} */
  const page = await request(`runs/${board.id}/calls`, { page: query.get("page") });
  if (!page.items.length) return emptyNote("No call has been made yet.");
  /**
   * A moment in milliseconds. One that has not come yet counts as the run's end, or else as now.
   * @param {Time | null} at
   */
  const toMillis = (at) => Date.parse(at ?? board.ended_at ?? "") || Date.now();
  const startMillis = toMillis(page.items[0].opened_at);
  const totalMillis = Math.max(1, ...page.items.map((row) => toMillis(row.ended_at) - startMillis));
  /** @param {string} kind @param {string} what @param {Time} from @param {Time | null} to */
  const bar = (kind, what, from, to) => {
    const length = Math.max(0, toMillis(to) - toMillis(from));
    const style = { left: `${((toMillis(from) - startMillis) / totalMillis) * 100}%`, width: `${(length / totalMillis) * 100}%` };
    return h(`span.bar.${kind}`, { key: what, style, role: "img", title: `${what} for ${duration(length / 1000)}` });
  };
  const rows = page.items.map((row) =>
    h(
      "li",
      { key: row.id },
      callLink(board, row),
      h("span.mono.clipped", {}, row.phase),
      h("span.clipped", {}, modelAndRole(row)),
      h("span.track", {}, bar("queued", "queued", row.opened_at, row.started_at ?? row.ended_at), row.started_at && bar(tone(row.status), row.status, row.started_at, row.ended_at)),
      h("span.number", {}, callTime(board, row)),
    ),
  );
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) => h("span", {}, timeOfDay(new Date(startMillis + share * totalMillis).toISOString())));
  const legend = [["queued", "queued"], ["busy", "running"], ["good", "succeeded"], ["bad", "failed"]].map(([kind, word]) => [h(`span.bar.${kind}`, {}), word]);
  return [pager(page, query), h("ol.rows.card", {}, h("li.faint", { key: "axis" }, h("span.legend", {}, legend), h("span.axis", {}, ticks)), rows)];
}

/** The output of the call that was last shown, kept so that each update fetches only what is new. */
let outputSoFar = { address: "", text: "", tail: { setup: 0, log: 0 } };

/**
 * The page of one call, with its prompt or command beside its output.
 * @param {RunContext} context
 */
export async function call({ board, rest }) {
  const path = `runs/${board.id}/calls/${Number(rest)}`;
  /** @type {CallPage} */
  const page = await request(path);
  const before = outputSoFar.address === path ? outputSoFar : { address: path, text: "", tail: { setup: 0, log: 0 } };
  /** @type {Output} */
  const newOutput = await request(`${path}/output`, before.tail);
  outputSoFar = { address: path, text: (before.text + newOutput.text).slice(-MAX_OUTPUT_CHARACTERS), tail: newOutput.tail };
  const consequence = page.model ? "Its chain moves on, if it can." : "It fails.";
  const cancel = () => confirm(`Cancel call ${page.id}, ${page.model ?? page.role} for ${page.phase}? ${consequence}`) && sendAction(board.id, { action: "cancel", call: page.id });
  const tokens = page.input_tokens > 0 && ` · ${page.input_tokens.toLocaleString("en")} tokens in, ${page.output_tokens.toLocaleString("en")} out`;
  return [
    h(
      "div.title",
      {},
      h("h2", {}, `Call ${page.id}`),
      badge(page.status),
      h("a.mono", { href: runUrl(board, "phase", page.phase) }, page.phase),
      h("span", {}, modelAndRole(page)),
      h("span.faint", {}, callTime(board, page), " ", dollars(page.cost_usd), tokens),
      page.ended_at === null && h("button.push", { onclick: cancel }, "Cancel this call"),
    ),
    page.error !== null && h("p.reason.bad", {}, page.error),
    h(
      "div.halves",
      {},
      section(page.model ? "Prompt" : "Command", textBlock(page.prompt)),
      section("Output", textBlock(outputSoFar.text || (page.ended_at ? "It printed nothing." : "Nothing yet."), { id: "output", "data-follows": true })),
    ),
    page.stderr !== null && page.model !== null && section("Standard error", textBlock(page.stderr)),
  ];
}
