// The page of one phase, item, pass or task, with the units inside it, its calls and its output.

import { callTable } from "./call_rows.js";
import { h } from "./dom.js";
import { graph } from "./graph.js";
import { markdown } from "./markdown.js";
import { badge, pager, runUrl, section, textBlock } from "./parts.js";
import { request } from "./server.js";
import { resumeForm } from "./steering.js";
import { taskBadges } from "./tasks.js";

/** @param {RunContext} context */
export async function phase({ board, agents, query }) {
  const path = query.get("phase") ?? "";
  const [page, calls] = await Promise.all([
    /** @type {Promise<PhasePage>} */ (request(`runs/${board.id}/phase`, { phase: path })),
    /** @type {Promise<Page<CallRow>>} */ (request(`runs/${board.id}/calls`, { phase: path, page: query.get("page") })),
  ]);
  const parts = path.split("/");
  const breadcrumbs = parts.map((part, index) => [
    index > 0 && " / ",
    h("a", { href: runUrl(board, "phase", parts.slice(0, index + 1).join("/")) }, part),
  ]);
  const output = page.rendered_output
    ? h("div.card.prose", {}, markdown(page.rendered_output))
    : textBlock(page.output ?? "");
  const changesLink = page.has_changes && h("a.push", { href: runUrl(board, "diff", path) }, "Its changes");
  const summary = [
    h("div.title", {}, h("h2.mono", {}, breadcrumbs), standing(page, calls.items.length > 0), changesLink),
    page.task && taskDetails(page.task),
    page.error !== null && h("p.reason.bad", { tabindex: 0 }, page.error),
  ];
  const details = [
    page.children.length > 0 && graph(board, page.children),
    calls.items.length > 0 && section("Calls", pager(calls, query), callTable(board, calls.items)),
    page.output !== null && section("Output", output),
  ];
  return () => [summary, page.retry_path !== null && resumeForm(board, agents, page.retry_path), details];
}

/** @param {PhasePage} page @param {boolean} hasCalls */
function standing({ phase, task, error }, hasCalls) {
  if (task) return [badge(task.status), taskBadges(task)];
  // A part of a swarm, such as its planner, has calls and no status of its own.
  const hasStatus = phase.status !== "pending" || !hasCalls;
  return [
    hasStatus && badge(phase.status),
    phase.progress && h("span.count", {}, phase.progress),
    !error && h("span.faint", {}, phase.detail),
  ];
}

/** @param {TaskCard} task */
const taskDetails = (task) => [
  h("p", {}, task.summary),
  task.problem && h("p.reason.bad", { tabindex: 0 }, task.problem),
  task.caveats.map(({ message }) => h("p.reason.warn", {}, message)),
];
