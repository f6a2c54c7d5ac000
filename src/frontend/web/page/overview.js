// The views that sum up a run: its overview, its report, and all of its events.

import { h } from "./dom.js";
import { graph } from "./graph.js";
import { markdown } from "./markdown.js";
import { loadOnce } from "./page_state.js";
import { clipped, dayAndTime, elapsed, emptyNote, pager, runUrl, section, table, timeOfDay, tone } from "./parts.js";
import { request } from "./server.js";
import { progress } from "./tasks.js";

const EVENTS_SHOWN = 12;
const ERRORS_SHOWN = 5;
const MAX_UNFOLDED_CHARACTERS = 300;

/**
 * The graph of phases, the workers and calls at work, the inputs and outputs, and the latest errors and events.
 * @param {RunContext} context
 */
export async function overview({ board }) {
  /** @type {RunValues} */
  const values = await loadOnce(`values of ${board.id}`, () => request(`runs/${board.id}/values`), `${board.ended_at}`);
  const swarms = board.swarms.map((swarm) =>
    section(
      `Swarm ${swarm.path}`,
      progress(swarm),
      swarm.workers.length > 0 && activityTable(board, swarm.workers, "Task"),
    ),
  );
  const moreQueued = board.more_queued > 0 && emptyNote(`${board.more_queued} more are queued.`);
  const calls = board.actors.length > 0 && section("Calls", activityTable(board, board.actors, "Phase"), moreQueued);
  const notes =
    board.notes.length > 0 &&
    section(
      "Notes",
      h(
        "ul.feed.card",
        {},
        board.notes.map((note) => h("li", {}, note)),
      ),
    );
  const present = [
    swarms,
    calls,
    namedValues("Inputs that it was given", values.inputs),
    namedValues("Outputs", values.outputs),
    notes,
  ];
  const past = [
    board.errors.length > 0 && section("Latest errors", feed(board.errors.slice(-ERRORS_SHOWN), timeOfDay)),
    section("Latest events", feed(board.feed.slice(-EVENTS_SHOWN), timeOfDay)),
  ];
  const isBusy = board.actors.length > 0 || board.swarms.some((swarm) => swarm.workers.length > 0);
  const content = [
    graph(board, board.phases),
    h("div.split", { class: !isBusy && "stacked" }, h("div", {}, present), h("div", {}, past)),
  ];
  return () => content;
}

/** @param {RunContext} context */
export async function report({ board }) {
  /** @type {MarkdownNode[]} */
  const nodes = await request(`runs/${board.id}/report`);
  const content = h("div.card.prose", {}, markdown(nodes));
  return () => content;
}

/** @param {RunContext} context */
export async function events({ board, query }) {
  /** @returns {Promise<Page<FeedItem>>} */
  const load = () => request(`runs/${board.id}/messages`, { page: query.get("page") });
  const page = await loadOnce(`events of ${board.id} ${query}`, load, `${board.feed.at(-1)?.seq}`);
  const content = [pager(page, query), feed(page.items, dayAndTime)];
  return () => content;
}

/**
 * Latest first.
 * @param {FeedItem[]} items
 * @param {(at: Time) => string} formatTime
 */
function feed(items, formatTime) {
  const rows = items
    .toReversed()
    .map((item) =>
      h(
        "li",
        { key: item.seq, class: item.is_trouble && "bad" },
        h("time", { title: item.at }, formatTime(item.at)),
        h("span", { title: item.text }, item.text),
      ),
    );
  return h("ol.feed.card", {}, rows);
}

/** @param {string} title @param {[string, string][]} values */
function namedValues(title, values) {
  /** @param {string} text */
  const foldedIfLong = (text) =>
    text.length <= MAX_UNFOLDED_CHARACTERS
      ? h("pre", {}, text)
      : h("details", {}, h("summary", {}, `${text.slice(0, 80)}…`), h("pre", {}, text));
  const entries = values.map(([name, text]) => [h("dt", {}, name), h("dd", {}, foldedIfLong(text))]);
  return values.length > 0 && section(title, h("dl.values.card", {}, entries));
}

/**
 * A table of what some workers, or some calls, are doing.
 * @param {Board} board
 * @param {ActivityCard[]} cards
 * @param {string} subjectHeading
 */
function activityTable(board, cards, subjectHeading) {
  const rows = cards.map((entry) => ({
    key: entry.name,
    cells: [
      [
        h("span.dot", { class: tone(entry.health), role: "img", "aria-label": entry.health, title: entry.health }),
        entry.call === null ? entry.name : h("a", { href: runUrl(board, `calls/${entry.call}`) }, entry.name),
      ],
      entry.state,
      clipped(entry.model, "name"),
      clipped(entry.round === null ? entry.subject : `${entry.subject} r${entry.round}`, "name mono"),
      elapsed(entry.since, entry.health === "idle" ? board.ended_at : null),
      entry.cost,
      entry.health !== "idle" && elapsed(entry.last_output_at, null),
      clipped(entry.activity, "faint"),
    ],
  }));
  return table(["Who", "State", "Model", subjectHeading, "#Time", "#Cost", "#Quiet", "Doing"], rows);
}
