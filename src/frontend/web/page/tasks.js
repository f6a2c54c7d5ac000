// A swarm's progress, and its task board.

import { h } from "./dom.js";
import { badge, clipped, duration, emptyNote, runUrl, section, table, tone } from "./parts.js";
import { request } from "./server.js";

/**
 * A swarm's progress bar, its counts of tasks, and a badge for each group.
 * @param {SwarmCard} swarm
 */
export function progress({ counts, groups }) {
  const nonZero = counts.filter(([, number]) => number > 0);
  const words = nonZero.map(([status, number]) => `${number} ${status}`).join(" · ") || "No tasks yet";
  return h(
    "div.progress",
    {},
    h(
      "div.meter",
      { role: "img", "aria-label": words },
      nonZero.map(([status, number]) =>
        h("span", { key: status, class: tone(status), style: { flexGrow: String(number) } }),
      ),
    ),
    h("span", {}, words),
    groups.map(([name, complete, all]) =>
      h("span.badge", { class: complete === all ? "good" : "calm" }, `${name} ${complete}/${all}`),
    ),
  );
}

/**
 * The task board of each swarm, and the table of its workers.
 * @param {RunContext} context
 */
export async function tasks({ board }) {
  /** @type {TaskBoard[]} */
  const swarms = await request(`runs/${board.id}/tasks`);
  if (!swarms.length) return () => emptyNote("No swarm has begun in this run.");
  const content = swarms.map(({ path, progress: counts, columns, workers }) => {
    const shown = columns.filter(({ status, tasks }) => tasks.items.length || !["failed", "blocked"].includes(status));
    const rows = workers.map((worker) => ({
      key: worker.id,
      cells: [
        worker.id,
        clipped(worker.model, "name"),
        worker.merged,
        worker.rejected,
        worker.errors,
        worker.review_rounds,
        duration(worker.seconds),
        worker.cost,
      ],
    }));
    return section(
      `Swarm ${path}`,
      progress(counts),
      h(
        "div.columns",
        {},
        shown.map(({ status, tasks }) => column(board, status, tasks)),
      ),
      table(["Worker", "Model", "#Merged", "#Rejected", "#Errors", "#Review rounds", "#Time", "#Cost"], rows),
    );
  });
  return () => content;
}

/**
 * The outcome of a task's latest attempt, and each caveat with which it was completed.
 * @param {TaskCard} task
 */
export const taskBadges = (task) => [
  task.outcome && badge(task.outcome),
  task.caveats.map(({ kind, message }) => h("span.badge.warn", { title: message }, kind.replaceAll("_", " "))),
];

/**
 * The column of the tasks that have one status.
 * @param {Board} board
 * @param {string} status
 * @param {Page<TaskCard>} page
 */
function column(board, status, { items, earlier, later }) {
  const cards = items.map((task) => {
    const facts = [
      task.worker,
      task.attempts > 1 && `attempt ${task.attempts}`,
      task.cost,
      task.depends_on.length > 0 && `after ${task.depends_on.join(", ")}`,
    ];
    return h(
      "li.card",
      { key: task.id },
      h(
        "header",
        {},
        h("a.mono", { href: runUrl(board, "phase", task.phase) }, task.id),
        task.group && h("span.badge.calm", {}, task.group),
        taskBadges(task),
      ),
      h("p", {}, task.summary),
      task.problem && h("p.problem", { title: task.problem }, task.problem),
      h("p.faint", {}, facts.filter(Boolean).join(" · ")),
    );
  });
  const more = earlier + later > 0 && h("li.faint", {}, `and ${earlier + later} more; flow tasks lists them all`);
  return h(
    "div.column",
    { key: status, class: !items.length && "empty" },
    h("h3", {}, badge(status), ` ${items.length + earlier + later}`),
    h("ol", {}, cards, more),
  );
}
