// The page of a run: the heading, forms and tabs that all of its views share.

import { call } from "./call.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { dropMessageIfOutdated, sendAction } from "./forms.js";
import { events, overview, report } from "./overview.js";
import { loadOnce, pageState } from "./page_state.js";
import { badge, dayAndTime, duration, elapsed, emptyNote, runUrl, tab, tone } from "./parts.js";
import { phase } from "./phase.js";
import { reviews } from "./reviews.js";
import { request } from "./server.js";
import { questionForm, requestForm, resumeForm, unsentAnswers } from "./steering.js";
import { tasks } from "./tasks.js";
import { timeline } from "./timeline.js";

/**
 * The function that loads each view of a run, by the view's name in the URL.
 * @type {Record<string, (context: RunContext) => Promise<Render>>}
 */
const VIEWS = { "": overview, timeline, reviews, tasks, diff, report, events, calls: call, phase };
const TABS = {
  "": "Overview",
  timeline: "Timeline",
  reviews: "Reviews",
  tasks: "Tasks",
  diff: "Diff",
  report: "Report",
  events: "Events",
};

/**
 * @param {string} id
 * @param {string} name The name of the view.
 * @param {string} rest The part of the URL's path after that name.
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
export async function run(id, name, rest, query) {
  const messageBefore = pageState.message;
  /** @type {Board} */
  const board = await request(`runs/${id}`);
  /** @type {string[]} */
  const agents = board.offers.resume ? await loadOnce(`agents of ${id}`, () => request(`runs/${id}/agents`)) : [];
  const renderBody = Object.hasOwn(VIEWS, name)
    ? await VIEWS[name]({ board, agents, query, rest })
    : () => emptyNote("A run has no such view.");
  dropMessageIfOutdated(messageBefore, board.status);
  const tabs = Object.entries(TABS).map(([view, label], index) =>
    tab(runUrl(board, view), label, view === name, index + 1),
  );
  const render = () => [
    heading(board),
    figures(board),
    reason(board),
    caveats(board.caveats),
    board.question_forms.map((question) => questionForm(board, question)),
    unsentAnswers(board),
    board.offers.resume && resumeForm(board, agents, null),
    requestForm(board),
    h("nav.tabs", { "aria-label": "Views of the run" }, tabs),
    h("div.view", { key: `${board.id} ${name} ${rest} ${query}` }, renderBody()),
  ];
  return { title: `${board.workflow} ${board.status}`, project: board, runStatus: board.status, render };
}

/** @param {Board} board */
function heading(board) {
  const stop = () => {
    const isSure = confirm(`Stop run ${board.id} once its running calls have ended?`);
    if (isSure) sendAction("stop", board.id, { action: "stop" });
  };
  return h(
    "div.title",
    {},
    h("h1", {}, board.workflow),
    h("span.mono.faint", {}, board.id),
    h("span", { id: "status" }, badge(board.status)),
    board.is_stopping && board.pid !== null && badge("stopping"),
    board.is_mocked && badge("mocked"),
    board.offers.stop && h("button.push", { onclick: stop }, "Stop"),
  );
}

/**
 * A labelled value. With a limit, it also gets a meter.
 * @param {string} label
 * @param {Content} value
 * @param {{ text: string, used: number, most: number } | false} [limit]
 */
function figure(label, value, limit) {
  const meter = limit && [
    h("span.faint", {}, ` of ${limit.text}`),
    h("meter", { value: limit.used, max: limit.most, high: 0.8 * limit.most, optimum: 0, "aria-label": label }),
  ];
  return h("div", { key: label }, h("dt", {}, label), h("dd", {}, h("span.value", { "data-of": label }, value), meter));
}

/** @param {Board} board */
function figures(board) {
  const { usd, calls, seconds } = board.budget;
  const worked = board.seconds_worked;
  const pullRequest = h("a", { href: board.pr_url, rel: "noreferrer", target: "_blank" }, "Open");
  return h(
    "dl.figures",
    {},
    figure("Time", elapsed(board.started_at, board.ended_at)),
    seconds !== null && figure("Worked", duration(worked), { text: duration(seconds), used: worked, most: seconds }),
    figure(
      "Cost",
      board.cost ?? "–",
      usd !== null && { text: board.cost_limit ?? "", used: board.cost_usd ?? 0, most: usd },
    ),
    figure("Agent calls", board.calls, { text: String(calls), used: board.calls, most: calls }),
    figure("Started", dayAndTime(board.started_at)),
    board.pid !== null && figure("Pid", board.pid),
    board.heals > 0 && figure("Heals", board.heals),
    board.branch !== null && figure("Branch", h("span.mono", {}, board.branch)),
    board.merged_into !== null && figure("Merged into", h("span.mono", {}, board.merged_into)),
    /^https?:/.test(board.pr_url ?? "") && figure("Pull request", pullRequest),
  );
}

/** @param {Board} board */
function reason({ status, reason }) {
  if (reason === null || status === "waiting") return null;
  return h("p.reason", { class: tone(status), tabindex: 0 }, status === "crashed" && "It crashed: ", reason);
}

/** @param {string[]} lines */
const caveats = (lines) =>
  lines.length > 0 &&
  h(
    "ul.reason.warn",
    { id: "caveats", tabindex: 0 },
    lines.map((line) => h("li", {}, `Caveat, ${line}`)),
  );
