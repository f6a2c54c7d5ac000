// The place to review a run's changes: the choice of what to compare, the list of files, and each file.

import { commentsForm, hasComments } from "./comments.js";
import { fileSection, findingNote, showFile } from "./diff_file.js";
import { h } from "./dom.js";
import { loadAfresh, loadOnce, navigate, pageState, urlWith } from "./page_state.js";
import { count, emptyNote, picker, runUrl, section } from "./parts.js";
import { request, ServerError } from "./server.js";

const MAX_FILES_LISTED_UNFOLDED = 20;

/** @returns {Layout} */
const chosenLayout = () => (localStorage.getItem("layout") === "side-by-side" ? "side-by-side" : "unified");

/** @param {RunContext} context */
export async function diff({ board, query }) {
  const scope = { phase: query.get("phase"), from: query.get("from"), to: query.get("to") };
  /** @returns {Promise<ChangesPage>} */
  const load = () => request(`runs/${board.id}/changes`, scope);
  // The diff costs git some work, so it is fetched again only when the run has news.
  // It is not fetched while there are unsent comments, whose lines could move or go.
  const version = hasComments(board.id) ? null : `${board.status} ${board.feed.at(-1)?.seq}`;
  try {
    const page = await loadOnce(`changes of ${board.id} ${query}`, load, version);
    const listing = page.files.length ? fileList(page.files) : nothingChanged(board, page, scope.phase);
    return () => {
      const layout = chosenLayout();
      return [
        controls(board, page, query),
        page.remarks.map((remark) => h("p.reason.warn", {}, remark)),
        listing,
        page.other_findings.length > 0 && section("Findings on no changed file", page.other_findings.map(findingNote)),
        h(
          "div.files",
          {},
          page.files.map((file) => fileSection(board.id, file, layout)),
        ),
        commentsForm(board),
      ];
    };
  } catch (error) {
    if (!(error instanceof ServerError)) throw error;
    return () => [
      emptyNote(error.message),
      scope.phase !== null && h("a", { href: runUrl(board, "diff") }, "The whole run's changes"),
    ];
  }
}

/**
 * @param {Board} board
 * @param {ChangesPage} page
 * @param {URLSearchParams} query
 */
function controls(board, page, query) {
  const phase = query.get("phase") ?? "";
  const parts = new Map([["", "The whole run"]]);
  for (const { path, label } of page.parts) parts.set(path, label);
  if (!parts.has(phase)) parts.set(phase, phase);
  /** @type {[string, string][]} */
  const rounds = page.rounds.map((round) => [String(round), `the end of round ${round}`]);
  /** @param {string} layout */
  const setLayout = (layout) => {
    localStorage.setItem("layout", layout);
    pageState.draw();
  };
  return h(
    "div.controls",
    {},
    picker("Part", phase, [...parts], (part) => navigate(runUrl(board, "diff", part || undefined))),
    rounds.length > 1 && [
      picker("From", query.get("from") ?? "", [["", "its start"], ...rounds], (from) => navigate(urlWith({ from }))),
      picker("To", query.get("to") ?? "", [["", "its latest work"], ...rounds], (to) => navigate(urlWith({ to }))),
    ],
    picker(
      "Layout",
      chosenLayout(),
      [
        ["unified", "unified"],
        ["side-by-side", "side by side"],
      ],
      setLayout,
    ),
    (["running", "crashed"].includes(board.status) || hasComments(board.id)) &&
      h("button", { onclick: loadAfresh }, "Look again"),
  );
}

/**
 * @param {Board} board
 * @param {ChangesPage} page
 * @param {string | null} phase
 */
function nothingChanged(board, { parts }, phase) {
  if (phase !== null || !parts.length) return emptyNote("Nothing has changed here.");
  const links = parts.map(({ path, label }) => h("li", {}, h("a.mono", { href: runUrl(board, "diff", path) }, label)));
  return [emptyNote("The run's result has no change. These parts may have work of their own:"), h("ul", {}, links)];
}

/** @param {ChangedFile[]} files */
function fileList(files) {
  /** @param {"added" | "removed"} kind */
  const sum = (kind) => files.reduce((total, file) => total + (file.counts?.[kind] ?? 0), 0).toLocaleString("en");
  const rows = files.map((file) => {
    const facts = file.findings.length > 0 ? [...file.facts, count(file.findings.length, "finding")] : file.facts;
    return h(
      "li",
      {},
      h("button.link.mono", { onclick: () => showFile(file) }, file.path),
      h("span.faint", {}, facts.join(", ")),
    );
  });
  const summary = `${count(files.length, "file")}, +${sum("added")} −${sum("removed")}.`;
  return h(
    "details.file-list.card",
    { open: files.length <= MAX_FILES_LISTED_UNFOLDED },
    h("summary", {}, summary, h("span.faint", {}, " Click a line's number to comment on it.")),
    h("ol", {}, rows),
  );
}
