// The page that lists runs, and the page that lists harnesses.

import { h } from "./dom.js";
import { badge, dayAndTime, dollars, elapsed, emptyNote, runUrl, table } from "./parts.js";
import { request } from "./server.js";

/** @param {URLSearchParams} query */
export async function runs(query) {
  const allProjects = query.has("all");
  /** @type {RunRow[]} */
  const all = await request("runs", { all: String(allProjects) });
  const rows = all.map((run) => ({
    key: run.id,
    cells: [
      h("a.mono", { href: runUrl(run) }, run.id),
      h("strong", {}, run.workflow),
      badge(run.status),
      run.started_at && dayAndTime(run.started_at),
      run.status !== "crashed" && elapsed(run.started_at, run.ended_at),
      run.calls,
      dollars(run.cost_usd),
      h("span.faint.clipped", {}, [allProjects && run.project, run.reason ?? run.branch].filter(Boolean).join(" · ")),
    ],
  }));
  const total = all.reduce((sum, run) => sum + (run.cost_usd ?? 0), 0);
  const content = [
    h(
      "div.title",
      {},
      h("h1", {}, allProjects ? "Every project's runs" : "Runs"),
      total > 0 && h("span.faint", {}, `${dollars(total)} in all`),
      h("a.push", { href: allProjects ? "/" : "/?all" }, allProjects ? "This project only" : "Every project"),
    ),
    rows.length ? table(["Run", "Workflow", "Status", "Started", "#Time", "#Calls", "#Cost", "Note"], rows) : emptyNote("There are no runs yet. flow run starts one."),
  ];
  const waiting = all.filter((run) => run.status === "waiting").length;
  return { title: waiting ? `(${waiting} waiting) Runs` : "Runs", content };
}

export async function harnesses() {
  /** @type {HarnessCard[]} */
  const all = await request("harnesses");
  const rows = all.map(({ last_failure: failure, ...harness }) => ({
    key: harness.name,
    cells: [
      h("strong", {}, harness.name),
      badge(harness.health),
      harness.cap === null ? harness.slots : `${harness.slots} of ${harness.cap}`,
      harness.calls,
      harness.failed,
      dollars(harness.cost_usd),
      harness.unpriced,
      [
        harness.cool_downs.map(({ model, until, message }) => h("div", {}, `${model ?? "It"} cools down until ${dayAndTime(until)}: ${message}`)),
        h("div.faint", {}, harness.note),
        failure && h("a.clipped", { href: runUrl({ id: failure.run }, `calls/${failure.call}`) }, `${dayAndTime(failure.at)}: ${failure.message}`),
      ],
    ],
  }));
  const about = h("span.faint", {}, "Over this project's latest 20 runs. flow doctor checks versions and logins.");
  const headings = ["Harness", "Health", "#Slots", "#Calls", "#Failed", "#Cost", "#Unpriced", "Latest trouble"];
  return { title: "Harnesses", content: [h("div.title", {}, h("h1", {}, "Harnesses"), about), table(headings, rows)] };
}
