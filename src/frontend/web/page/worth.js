// What the runs were worth: the figures of `flow stats` and the results of evals, as charts.

import { h } from "./dom.js";
import { loadOnce, urlWith } from "./page_state.js";
import { clipped, emptyNote, projectsLink, section, tab, table } from "./parts.js";
import { request } from "./server.js";

const TABS = { model: "Models", reviewer: "Reviewers", workflow: "Workflows", eval: "Evals" };

/**
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
export async function worth(query) {
  const by = query.get("by") ?? "model";
  const allProjects = query.has("all");
  const body = await loadOnce(`worth ${query}`, () => (by === "eval" ? evals() : stats(by, allProjects)));
  const tabs = Object.entries(TABS).map(([name, label], index) =>
    tab(urlWith({ by: name }), label, name === by, index + 1),
  );
  const content = [
    h(
      "div.title",
      {},
      h("h1", {}, "Worth"),
      h("span.faint", {}, "As it was when you opened this view."),
      by !== "eval" && projectsLink(allProjects),
    ),
    h("nav.tabs", { "aria-label": "Figures" }, tabs),
    h("div.view", { key: by }, body),
  ];
  return { title: "Worth", render: () => content };
}

/** @param {string[]} notices */
const warnings = (notices) => notices.map((notice) => h("p.reason.warn", {}, notice));

/**
 * @param {string} by
 * @param {boolean} all
 * @returns {Promise<Content>}
 */
async function stats(by, all) {
  /** @type {Figures<Chart>} */
  const { figures, notices } = await request("stats", { by, all });
  const nothing = "There is nothing to count yet. Mocked runs and evals are left out.";
  return [warnings(notices), figures.rows.length ? chart(figures) : emptyNote(nothing)];
}

/** @returns {Promise<Content>} */
async function evals() {
  /** @type {Figures<EvalPage[]>} */
  const { figures, notices } = await request("evals");
  const sections = figures.map((page) =>
    section(
      page.headline,
      chart(page.chart),
      page.sentences.map((sentence) => h("p", {}, sentence)),
    ),
  );
  return [
    warnings(notices),
    sections.length ? sections : emptyNote("This project has no evals. flow eval run starts one."),
  ];
}

/** @param {number} share */
const percent = (share) => `${100 * share}%`;

/**
 * A bar for each rate, with a line across its interval, and then the table that the command line prints.
 * @param {Chart} chart
 */
function chart({ headings, rate_name, rows, legend }) {
  const bars = rows.map(({ cells: [name], rate }) =>
    h("li", {}, clipped(name), h("span.scale", {}, rate && rateBar(rate)), h("span", {}, rate?.text ?? "no data")),
  );
  const axis = h(
    "li.faint",
    { "aria-hidden": "true" },
    h("span", {}),
    h(
      "span.axis",
      {},
      ["0%", "50%", "100%"].map((tick) => h("span", {}, tick)),
    ),
  );
  const numberHeadings = headings.map((heading, column) => (column === 0 ? heading : `#${heading}`));
  return [
    h(
      "figure.chart.card",
      {},
      h("figcaption", {}, `${rate_name}. Each line spans a 95% interval.`),
      h("ol", {}, bars, axis),
    ),
    table(
      numberHeadings,
      rows.map(({ cells }, key) => ({ key, cells: [clipped(cells[0], "name"), ...cells.slice(1)] })),
    ),
    h("p.faint.small.legend-text", {}, legend),
  ];
}

/** @param {Rate} rate */
const rateBar = ({ share, interval: [low, high] }) => [
  h("span.share", { style: { width: percent(share) } }),
  h("span.interval", { style: { left: percent(low), width: percent(high - low) } }),
];
