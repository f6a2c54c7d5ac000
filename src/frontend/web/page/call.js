// The page of one call: an agent's prompt and conversation, or a command and its output.

import { caller, callTime } from "./call_rows.js";
import { h } from "./dom.js";
import { sendAction } from "./forms.js";
import { markdown } from "./markdown.js";
import { badge, count, emptyNote, runUrl, section, textBlock } from "./parts.js";
import { request } from "./server.js";

const MAX_OUTPUT_CHARACTERS = 300_000;

/** The output of the command that was last shown, kept so that each update fetches only what is new. */
let outputSoFar = { path: "", text: "", tail: { setup: 0, log: 0 } };

/** @param {RunContext} context */
export async function call({ board, rest }) {
  const path = `runs/${board.id}/calls/${Number(rest)}`;
  /** @type {CallPage} */
  const page = await request(path);
  const whenSilent = ["queued", "running"].includes(page.status) ? "Nothing yet." : "It printed nothing.";
  const halves = page.model
    ? [section("Prompt", textBlock(page.prompt)), section("Conversation", await conversation(path, whenSilent))]
    : [section("Command", textBlock(page.prompt)), section("Output", await commandOutput(path, whenSilent))];
  const content = [
    heading(board, page),
    page.status === "ended" &&
      h("p.reason.calm", {}, "Its program has ended. A resume of the run collects the result."),
    page.error !== null && h("p.reason.bad", {}, page.error),
    h("div.halves", {}, halves),
    page.stderr !== null && page.model !== null && section("Standard error", textBlock(page.stderr)),
  ];
  return () => content;
}

/** @param {Board} board @param {CallPage} page */
function heading(board, page) {
  const cancel = () => {
    const consequence = page.model ? "Its chain moves on, if it can." : "It fails.";
    const isSure = confirm(`Cancel call ${page.id}, ${page.model ?? page.role} for ${page.label}? ${consequence}`);
    if (isSure) sendAction("cancel", board.id, { action: "cancel", call: page.id });
  };
  const canBeCancelled = page.status === "running" || (page.status === "queued" && !board.offers.starts_engine);
  const tokens =
    page.input_tokens > 0 &&
    ` · ${count(page.input_tokens, "token")} in, ${page.output_tokens.toLocaleString("en")} out`;
  return h(
    "div.title",
    {},
    h("h2", {}, `Call ${page.id}`),
    badge(page.status),
    h("a.mono", { href: runUrl(board, "phase", page.path) }, page.label),
    h("span", {}, caller(page)),
    h("span.faint", {}, callTime(board, page), " ", page.cost, tokens),
    canBeCancelled && h("button.push", { onclick: cancel }, "Cancel this call"),
  );
}

/** @param {string} path @param {string} whenSilent */
async function commandOutput(path, whenSilent) {
  const before = outputSoFar.path === path ? outputSoFar : { path, text: "", tail: { setup: 0, log: 0 } };
  /** @type {Output} */
  const newOutput = await request(`${path}/output`, before.tail);
  outputSoFar = { path, text: (before.text + newOutput.text).slice(-MAX_OUTPUT_CHARACTERS), tail: newOutput.tail };
  return textBlock(outputSoFar.text || whenSilent, { id: "output", "data-follows": true });
}

/** @param {string} path @param {string} whenSilent */
async function conversation(path, whenSilent) {
  /** @type {ConversationEntry[]} */
  const entries = await request(`${path}/conversation`);
  const props = { id: "output", tabindex: 0, "data-follows": true };
  return h("div.conversation.card", props, entries.length ? entries.map(drawEntry) : emptyNote(whenSilent));
}

/** @param {ConversationEntry} entry */
function drawEntry(entry) {
  if ("said" in entry) return markdown(entry.said);
  if ("notice" in entry) return h("p.reason.warn", {}, entry.notice);
  if ("setup" in entry) return h("details.tools", {}, h("summary", {}, "Setup"), h("pre", {}, entry.setup));
  const calls = entry.tools.map((tool) => h("li.mono", {}, tool));
  return h("details.tools", {}, h("summary", {}, count(calls.length, "tool call")), h("ol", {}, calls));
}
