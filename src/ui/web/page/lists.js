// The list of runs, and of harnesses.

import { h } from "./dom.js";
import { address, badge, dollars, elapsed, nothing, table, when } from "./parts.js";
import { ask } from "./server.js";

/** @param {URLSearchParams} query */
export async function runs(query) {
  const ofAll = query.has("all");
  /** @type {RunRow[]} */
  const all = await ask("runs", { all: String(ofAll) });
  const rows = all.map((run) => ({
    key: run.id,
    cells: [
      h("a.mono", { href: address(run) }, run.id),
      h("strong", {}, run.workflow),
      badge(run.status),
      run.started_at && when(run.started_at),
      run.status !== "crashed" && elapsed(run.started_at, run.ended_at),
      run.calls,
      dollars(run.cost_usd),
      h("span.faint.clipped", {}, [ofAll && run.project, run.reason ?? run.branch].filter(Boolean).join(" · ")),
    ],
  }));
  const total = all.reduce((sum, run) => sum + (run.cost_usd ?? 0), 0);
  const content = [
    h(
      "div.title",
      {},
      h("h1", {}, ofAll ? "Every project's runs" : "Runs"),
      total > 0 && h("span.faint", {}, `${dollars(total)} in all`),
      h("a.push", { href: ofAll ? "/" : "/?all" }, ofAll ? "This project only" : "Every project"),
    ),
    rows.length ? table(["Run", "Workflow", "Status", "Started", "#Time", "#Calls", "#Cost", "Note"], rows) : nothing("There are no runs yet. flow run starts one."),
  ];
  const waiting = all.filter((run) => run.status === "waiting").length;
  return { title: waiting ? `(${waiting} waiting) Runs` : "Runs", content };
}

export async function harnesses() {
  /** @type {HarnessCard[]} */
  const all = await ask("harnesses");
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
        harness.cool_downs.map(({ model, until, message }) => h("div", {}, `${model ?? "It"} cools down until ${when(until)}: ${message}`)),
        h("div.faint", {}, harness.note),
        failure && h("a.clipped", { href: address({ id: failure.run }, `calls/${failure.call}`) }, `${when(failure.at)}: ${failure.message}`),
      ],
    ],
  }));
  const about = h("span.faint", {}, "Over this project's latest 20 runs. flow doctor checks versions and logins.");
  const headings = ["Harness", "Health", "#Slots", "#Calls", "#Failed", "#Cost", "#Unpriced", "Latest trouble"];
  return { title: "Harnesses", content: [h("div.title", {}, h("h1", {}, "Harnesses"), about), table(headings, rows)] };
}
