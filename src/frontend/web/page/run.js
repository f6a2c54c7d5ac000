// The page of a run: the heading, questions and tabs that all of its views share, and the overview.

import { call, timeline } from "./calls.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { graph, phase } from "./graph.js";
import { badge, count, dayAndTime, dollars, duration, elapsed, emptyNote, runUrl, section, table, timeOfDay, tone } from "./parts.js";
import { reviews } from "./reviews.js";
import { request, sendAction } from "./server.js";
import { progress, tasks } from "./tasks.js";

const EVENTS_SHOWN = 40;
const ERRORS_SHOWN = 5;

/**
 * The function that draws each view of a run, by the view's name in the URL.
 * @type {Record<string, (context: RunContext) => Content | Promise<Content>>}
 */
const VIEWS = { "": overview, timeline, reviews, tasks, diff, calls: call, phase };

/**
 * Loads a run, and returns the title and content of one of its views.
 * @param {string} id
 * @param {string} name The name of the view.
 * @param {string} rest The part of the URL's path after that name.
 * @param {URLSearchParams} query
 */
export async function run(id, name, rest, query) {
  /** @type {Board} */
  const board = await request(`runs/${id}`);
  const body = Object.hasOwn(VIEWS, name) ? await VIEWS[name]({ board, query, rest }) : emptyNote("A run has no such view.");
  const tabs = [["", "Overview"], ["timeline", "Timeline"], ["reviews", "Reviews"], ["tasks", "Tasks"], ["diff", "Diff"]].map(([view, label], index) =>
    h("a", { href: runUrl(board, view), "data-key": index + 1, "aria-current": view === name && "page" }, label),
  );
  const content = [
    heading(board),
    board.questions.map((card) => question(board, card)),
    h("nav.tabs", { "aria-label": "Views of the run" }, tabs),
    h("div", { key: `${board.id} ${name} ${rest} ${query}` }, body),
  ];
  return { title: `${board.questions.length ? "(?) " : ""}${board.workflow} ${board.status}`, content };
}

/**
 * The run's name, status and buttons, its figures, and why it ended.
 * @param {Board} board
 */
function heading(board) {
  const { budget, status } = board;
  /**
   * A labelled value. With `share`, the amount used and its limit, it also gets a meter.
   * @param {string} label
   * @param {Content} value
   * @param {[number, number] | false} [share]
   */
  const figure = (label, value, share) =>
    h("div", { key: label }, h("dt", {}, label), h("dd", {}, value, share && h("meter", { value: share[0], max: share[1], high: 0.8 * share[1], optimum: 0, "aria-label": label })));
  const stop = () => confirm(`Stop run ${board.id} once its running calls have ended?`) && sendAction(board.id, { action: "stop" });
  const resume = () => sendAction(board.id, { action: "resume" });
  const cost = [dollars(board.cost_usd ?? (budget.usd && 0)) || "–", budget.usd !== null && h("span.faint", {}, ` of ${dollars(budget.usd)}`)];
  return [
    h(
      "div.title",
      {},
      h("h1", {}, board.workflow),
      h("span.mono.faint", {}, board.id),
      h("span", { id: "status" }, badge(board.is_stopping && board.pid ? "stopping" : status)),
      h("span.push", {}),
      ["running", "waiting"].includes(status) && h("button", { key: "stop", onclick: stop }, "Stop"),
      ["crashed", "stopped", "failed"].includes(status) && h("button.primary", { key: "resume", onclick: resume }, "Resume"),
    ),
    h(
      "dl.figures",
      {},
      figure("Time", elapsed(board.started_at, board.ended_at)),
      budget.seconds !== null && figure("Worked", `${duration(board.seconds_worked)} of ${duration(budget.seconds)}`, [board.seconds_worked, budget.seconds]),
      figure(board.unpriced_calls ? `Cost, less ${count(board.unpriced_calls, "unpriced call")}` : "Cost", cost, budget.usd !== null && [board.cost_usd ?? 0, budget.usd]),
      figure("Agent calls", [board.calls, h("span.faint", {}, ` of ${budget.calls}`)], [board.calls, budget.calls]),
      figure("Started", dayAndTime(board.started_at)),
      board.pid !== null && figure("Pid", board.pid),
      board.heals > 0 && figure("Heals", board.heals),
      board.branch !== null && figure("Branch", h("span.mono", {}, board.branch)),
      board.merged_into !== null && figure("Merged into", h("span.mono", {}, board.merged_into)),
      /^https?:/.test(board.pr_url ?? "") && figure("Pull request", h("a", { href: board.pr_url, rel: "noreferrer", target: "_blank" }, "Open")),
    ),
    board.reason !== null && status !== "waiting" && h("p.reason", { class: tone(status) }, `${status === "crashed" ? "It crashed: " : ""}${board.reason}`),
    board.caveats.length > 0 && h("p.reason.warn", { id: "caveats" }, board.caveats.map((caveat) => `Caveat, ${caveat}`).join("\n")),
  ];
}

/**
 * The form that answers an open question.
 * @param {Board} board
 * @param {QuestionCard} card
 */
function question(board, card) {
  /** @param {string} value */
  const answer = (value) => sendAction(board.id, { action: "answer", step: card.step, value });
  /** @param {Event} event */
  const send = (event) => {
    event.preventDefault();
    answer(/** @type {HTMLFormElement} */ (event.target).querySelector("textarea")?.value ?? "");
  };
  // The second click of a double one may land on the next question, which has moved up.
  /** @param {Event} event */
  const isSecondClick = (event) => event instanceof UIEvent && event.detail > 1;
  const choices = card.options.map((option) => h("button", { type: "button", onclick: (event) => void (isSecondClick(event) || answer(option)) }, option));
  const textInput = [h("textarea", { "aria-label": "Your answer", rows: 2, required: true }), h("button.primary", {}, "Answer")];
  return h(
    "form.question",
    { key: card.step, onsubmit: send, tabindex: -1, "data-key": "a" },
    h("h2", {}, `${card.phase} asks`),
    h("pre", {}, card.text),
    h("div.choices", {}, card.takes_text ? [...choices, ...textInput] : choices),
  );
}

/**
 * The overview: the graph of phases, the workers and calls at work, and the latest errors and events.
 * @param {RunContext} context
 */
function overview({ board }) {
  /** @param {FeedItem[]} items @param {number} most */
  const feed = (items, most) =>
    h("ol.feed.card", {}, items.slice(-most).reverse().map((item) => h("li", { key: item.seq, class: item.is_trouble && "bad" }, h("time", {}, timeOfDay(item.at)), h("span", {}, item.text))));
  const activitySections = [
    board.swarms.map((swarm) => section(`Swarm ${swarm.path}`, progress(swarm), swarm.workers.length > 0 && activityTable(board, swarm.workers, "Task"))),
    board.actors.length > 0 && section("Calls", activityTable(board, board.actors, "Phase"), board.more_queued > 0 && emptyNote(`${board.more_queued} more are queued.`)),
  ];
  const feedSections = [board.errors.length > 0 && section("Latest errors", feed(board.errors, ERRORS_SHOWN)), section("Events", feed(board.feed, EVENTS_SHOWN))];
  const isBusy = board.actors.length > 0 || board.swarms.some((swarm) => swarm.workers.length > 0);
  return [graph(board, board.phases), h("div.split", { class: !isBusy && "calm" }, h("div", {}, activitySections), h("div", {}, feedSections))];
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
      entry.model,
      [h("span.mono", {}, entry.subject), entry.round !== null && h("span.faint", {}, ` r${entry.round}`)],
      elapsed(entry.since, entry.health === "idle" ? board.ended_at : null),
      dollars(entry.cost_usd),
      entry.health !== "idle" && elapsed(entry.last_output_at, null),
      h("span.faint.clipped", {}, entry.activity),
    ],
  }));
  return table(["Who", "State", "Model", subjectHeading, "#Time", "#Cost", "#Quiet", "Doing"], rows);
}
