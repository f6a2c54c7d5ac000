// The first page: what needs a person, and then the list of runs.

import { concernList } from "./concerns.js";
import { h } from "./dom.js";
import { pageState, urlWith } from "./page_state.js";
import { badge, clipped, dayAndTime, elapsed, emptyNote, pager, picker, projectsLink, runUrl, table } from "./parts.js";
import { request } from "./server.js";

const STATUSES = ["running", "waiting", "succeeded", "failed", "stopped", "crashed", "damaged"];

/**
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
export async function runList(query) {
  const allProjects = query.has("all");
  const filter = { status: query.get("status"), search: query.get("search"), page: query.get("page") };
  /** @type {RunList} */
  const list = await request("list", { all: allProjects, ...filter });
  const headings = [
    "Run",
    "Workflow",
    "Status",
    ...(allProjects ? ["Project"] : []),
    "Started",
    "#Time",
    "#Calls",
    "#Cost",
    "Note",
  ];
  const rows = list.items.toReversed().map((run) => ({ key: run.id, cells: cells(run, allProjects) }));
  const whenEmpty = Object.values(filter).some(Boolean)
    ? "No run matches."
    : "There are no runs yet. Choose Start above, or use flow run.";
  const title = h(
    "div.title",
    {},
    h("h1", {}, allProjects ? "Every project's runs" : "Runs"),
    h("span.faint", { id: "total" }, list.total),
    projectsLink(allProjects),
  );
  const listing = rows.length ? table(headings, rows) : emptyNote(whenEmpty);
  return {
    title: "Runs",
    render: (concerns) => [concernList(concerns), title, filters(), listing, pager(list, query)],
  };
}

/** @param {ListedRun} run @param {boolean} showsProject */
function cells(run, showsProject) {
  const project = h("span.clipped.name", { title: run.project }, run.project_name);
  return [
    h("a.mono", { href: runUrl(run) }, run.id),
    h("strong", {}, clipped(run.workflow, "name")),
    [badge(run.status), run.is_mocked && [" ", badge("mocked")]],
    ...(showsProject ? [project] : []),
    run.started_at && dayAndTime(run.started_at),
    run.status !== "crashed" && elapsed(run.started_at, run.ended_at),
    run.calls,
    run.cost,
    clipped(run.note, "faint"),
  ];
}

/** The filters are kept in the URL, so that Back returns to them. */
function filters() {
  const query = new URLSearchParams(location.search);
  /** @param {Record<string, string>} changes */
  const filterBy = (changes) => {
    history.replaceState(null, "", urlWith({ ...changes, page: "" }));
    pageState.refresh();
  };
  /** @param {Event} event */
  const oninput = (event) => filterBy({ search: /** @type {HTMLInputElement} */ (event.target).value });
  const search = h("input", { type: "search", value: query.get("search") ?? "", oninput });
  /** @type {[string, string][]} */
  const statuses = STATUSES.map((status) => [status, status]);
  return h(
    "div.controls",
    {},
    h("label.picker", {}, h("span.label", {}, "Find"), search),
    picker("Status", query.get("status") ?? "", [["", "any"], ...statuses], (status) => filterBy({ status })),
  );
}
