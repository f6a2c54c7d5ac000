// What every view of a run has at its top, and the overview.

import { call, timeline } from "./calls.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { graph, phase } from "./graph.js";
import { address, badge, clock, count, dollars, duration, elapsed, nothing, section, table, tone, when } from "./parts.js";
import { reviews } from "./reviews.js";
import { act, ask } from "./server.js";
import { progress, tasks } from "./tasks.js";

const EVENTS_SHOWN = 40;
const ERRORS_SHOWN = 5;

/** @type {Record<string, (context: RunContext) => Content | Promise<Content>>} */
const VIEWS = { "": overview, timeline, reviews, tasks, diff, calls: call, phase };

/**
 * @param {string} id
 * @param {string} name The view's.
 * @param {string} rest Of the address.
 * @param {URLSearchParams} query
 */
export async function run(id, name, rest, query) {
  /** @type {Board} */
  const board = await ask(`runs/${id}`);
  const body = Object.hasOwn(VIEWS, name) ? await VIEWS[name]({ board, query, rest }) : nothing("A run has no such view.");
  const tabs = [["", "Overview"], ["timeline", "Timeline"], ["reviews", "Reviews"], ["tasks", "Tasks"], ["diff", "Diff"]].map(([view, label], index) =>
    h("a", { href: address(board, view), "data-key": index + 1, "aria-current": view === name && "page" }, label),
  );
  const content = [
    heading(board),
    board.questions.map((asked) => question(board, asked)),
    h("nav.tabs", { "aria-label": "Views of the run" }, tabs),
    h("div", { key: `${board.id} ${name} ${rest} ${query}` }, body),
  ];
  return { title: `${board.questions.length ? "(?) " : ""}${board.workflow} ${board.status}`, content };
}

/** @param {Board} board */
function heading(board) {
  const { budget, status } = board;
  /** @param {string} label @param {Content} value @param {[number, number] | false} [share] */
  const figure = (label, value, share) =>
    h("div", { key: label }, h("dt", {}, label), h("dd", {}, value, share && h("meter", { value: share[0], max: share[1], high: 0.8 * share[1], optimum: 0, "aria-label": label })));
  const stop = () => confirm(`Stop run ${board.id} once its running calls have ended?`) && act(board.id, { action: "stop" });
  const resume = () => act(board.id, { action: "resume" });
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
      figure("Started", when(board.started_at)),
      board.pid !== null && figure("Pid", board.pid),
      board.heals > 0 && figure("Heals", board.heals),
      board.branch !== null && figure("Branch", h("span.mono", {}, board.branch)),
      board.merged_into !== null && figure("Merged into", h("span.mono", {}, board.merged_into)),
      /^https?:/.test(board.pr_url ?? "") && figure("Pull request", h("a", { href: board.pr_url, rel: "noreferrer", target: "_blank" }, "Open")),
    ),
    board.reason !== null && status !== "waiting" && h("p.reason", { class: tone(status) }, `${status === "crashed" ? "It crashed: " : ""}${board.reason}`),
  ];
}

/** @param {Board} board @param {QuestionCard} asked */
function question(board, asked) {
  /** @param {string} value */
  const answer = (value) => act(board.id, { action: "answer", step: asked.step, value });
  /** @param {Event} event */
  const send = (event) => {
    event.preventDefault();
    answer(/** @type {HTMLFormElement} */ (event.target).querySelector("textarea")?.value ?? "");
  };
  // The second click of a double one may land on the next question, which has moved up.
  /** @param {Event} event */
  const isRepeat = (event) => event instanceof UIEvent && event.detail > 1;
  const choices = asked.options.map((option) => h("button", { type: "button", onclick: (event) => void (isRepeat(event) || answer(option)) }, option));
  const typed = [h("textarea", { "aria-label": "Your answer", rows: 2, required: true }), h("button.primary", {}, "Answer")];
  return h(
    "form.question",
    { key: asked.step, onsubmit: send, tabindex: -1, "data-key": "a" },
    h("h2", {}, `${asked.phase} asks`),
    h("pre", {}, asked.text),
    h("div.choices", {}, choices.length ? choices : typed),
  );
}

/** @param {RunContext} context */
function overview({ board }) {
  /** @param {Item[]} items @param {number} most */
  const feed = (items, most) =>
    h("ol.feed.card", {}, items.slice(-most).reverse().map((item) => h("li", { key: item.seq, class: item.is_trouble && "bad" }, h("time", {}, clock(item.at)), h("span", {}, item.text))));
  const atWork = [
    board.swarms.map((swarm) => section(`Swarm ${swarm.path}`, progress(swarm), swarm.workers.length > 0 && actors(board, swarm.workers, "Task"))),
    board.actors.length > 0 && section("Calls", actors(board, board.actors, "Phase"), board.more_queued > 0 && nothing(`${board.more_queued} more are queued.`)),
  ];
  const latest = [board.errors.length > 0 && section("Latest errors", feed(board.errors, ERRORS_SHOWN)), section("Events", feed(board.feed, EVENTS_SHOWN))];
  const isBusy = board.actors.length > 0 || board.swarms.some((swarm) => swarm.workers.length > 0);
  return [graph(board, board.phases), h("div.split", { class: !isBusy && "calm" }, h("div", {}, atWork), h("div", {}, latest))];
}

/** @param {Board} board @param {Actor[]} all @param {string} subject */
function actors(board, all, subject) {
  const rows = all.map((actor) => ({
    key: actor.name,
    cells: [
      [
        h("span.dot", { class: tone(actor.health), role: "img", "aria-label": actor.health, title: actor.health }),
        actor.call === null ? actor.name : h("a", { href: address(board, `calls/${actor.call}`) }, actor.name),
      ],
      actor.state,
      actor.model,
      [h("span.mono", {}, actor.subject), actor.round !== null && h("span.faint", {}, ` r${actor.round}`)],
      elapsed(actor.since, actor.health === "idle" ? board.ended_at : null),
      dollars(actor.cost_usd),
      actor.health !== "idle" && elapsed(actor.last_output_at, null),
      h("span.faint.clipped", {}, actor.activity),
    ],
  }));
  return table(["Who", "State", "Model", subject, "#Time", "#Cost", "#Quiet", "Doing"], rows);
}
