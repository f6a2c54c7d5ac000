// One file of a diff. Its lines are fetched only when it is unfolded and near the screen.

import { commentField, commentsOn, scopeInWords, startComment } from "./comments.js";
import { drawLines } from "./diff_lines.js";
import { h } from "./dom.js";
import { pageState } from "./page_state.js";
import { count } from "./parts.js";
import { findingText } from "./reviews.js";
import { request, ServerError } from "./server.js";

const LINE_HEIGHT_PIXELS = 19;

/**
 * What is known of each file that has been shown, by its path and its contents. Those never change.
 * @type {Map<string, FileState>}
 */
const states = new Map();

/** @param {ChangedFile} file */
const identity = (file) => `${file.old_blob} ${file.new_blob} ${file.path}`;

/** @param {ChangedFile} file */
function stateOf(file) {
  const state = states.get(identity(file)) ?? { isOpen: !file.starts_folded, isLoading: false, lines: [] };
  states.set(identity(file), state);
  return state;
}

/**
 * Unfolds a file, and scrolls to it.
 * @param {ChangedFile} file
 */
export function showFile(file) {
  stateOf(file).isOpen = true;
  pageState.draw();
  document.getElementById(identity(file))?.scrollIntoView();
}

/** @param {string} run @param {ChangedFile} file */
async function loadMoreLines(run, file) {
  const state = stateOf(file);
  if (state.isLoading) return;
  state.isLoading = true;
  try {
    const parameters = { old: file.old_blob, new: file.new_blob, path: file.path, skip: state.lines.length };
    /** @type {FileLines} */
    const page = await request(`runs/${run}/changes/file`, parameters);
    state.lines = [...state.lines, ...page.items];
    state.later = page.later;
    state.isWhole = page.is_whole;
    state.problem = "";
  } catch (error) {
    state.problem = error instanceof ServerError ? error.message : "The server did not answer.";
  }
  state.isLoading = false;
  pageState.draw();
}

/**
 * The description is kept while nothing about the file changes, so that a long diff is quick to draw again.
 * @param {string} run
 * @param {ChangedFile} file
 * @param {Layout} layout
 */
export function fileSection(run, file, layout) {
  const state = stateOf(file);
  const comments = commentsOn(run, file.path);
  const version = JSON.stringify([
    run,
    location.search,
    file,
    layout,
    comments,
    state.isOpen,
    state.later,
    state.problem,
  ]);
  if (state.drawn?.version === version) return state.drawn.node;
  /** @param {Event} event */
  const ontoggle = (event) => {
    const { open } = /** @type {HTMLDetailsElement} */ (event.target);
    if (open === state.isOpen) return;
    state.isOpen = open;
    pageState.draw();
  };
  const props = { key: identity(file), id: identity(file), open: state.isOpen, ontoggle };
  const node = h("details.file.card", props, summary(file), state.isOpen && body(run, file, layout, comments));
  state.drawn = { version, node };
  return node;
}

/** @param {ChangedFile} file */
function summary({ path, counts, facts, findings }) {
  return h(
    "summary",
    {},
    h("span.mono.path", {}, path),
    counts && counts.added > 0 && h("span.plus", {}, `+${counts.added}`),
    counts && counts.removed > 0 && h("span.minus", {}, `−${counts.removed}`),
    h("span.faint", {}, facts.join(", ")),
    findings.length > 0 && h("span.badge.warn", {}, count(findings.length, "finding")),
  );
}

/** @param {PlacedFinding} finding */
export function findingNote(finding) {
  const isOutdated = finding.file !== null && finding.side === null;
  const source = `${finding.source}${isOutdated ? ". The file has changed since." : ""}`;
  return h("div.finding", {}, h("p.faint.small", {}, source), h("p", {}, findingText(finding)));
}

/**
 * @param {string} run
 * @param {ChangedFile} file
 * @param {Layout} layout
 * @param {LineComment[]} comments
 */
function body(run, file, layout, comments) {
  const { lines, later, isWhole, problem } = stateOf(file);
  const load = () => loadMoreLines(run, file);
  const findingsOnNoLine = file.findings
    .filter((finding) => !lines.some((line) => isAbout(finding, line)))
    .map(findingNote);
  if (file.old_blob === null && file.new_blob === null) return findingsOnNoLine;
  const retry = problem && h("p.reason.bad", {}, problem, " ", h("button", { onclick: load }, "Try again"));
  if (later === undefined) return [findingsOnNoLine, retry || placeholder(file, load)];
  /** @param {LineComment} comment @param {Line} line */
  const isOn = ({ place }, line) => JSON.stringify(place) === JSON.stringify(placeOf(file, line));
  /** @param {Line} line */
  const below = (line) => [
    file.findings.filter((finding) => isAbout(finding, line)).map(findingNote),
    comments.filter((comment) => isOn(comment, line)).map((comment) => commentField(run, comment)),
  ];
  const commentsOnNoLine = comments.filter((comment) => !lines.some((line) => isOn(comment, line)));
  return [
    findingsOnNoLine,
    commentsOnNoLine.map((comment) => commentField(run, comment)),
    drawLines(lines, layout, { below, choose: (line) => startComment(run, placeOf(file, line)) }),
    retry,
    later > 0 && h("p.more", {}, h("button", { onclick: load }, "Show more"), ` ${count(later, "line")} left`),
    later === 0 && !isWhole && h("p.reason.warn", {}, "The rest is too large to show. flow diff prints it all."),
  ];
}

/**
 * It is about as tall as the lines will be, so that only the files on the screen are fetched.
 * @param {ChangedFile} file
 * @param {() => void} load
 */
function placeholder({ counts }, load) {
  if (!counts) return h("p.more", {}, h("button", { onclick: load }, "Show it as text"));
  const height = `${Math.min(counts.added + counts.removed + 3, 1000) * LINE_HEIGHT_PIXELS}px`;
  return h("p.placeholder.faint", { onnear: load, style: { height } }, "Loading…");
}

/** @param {PlacedFinding} finding @param {Line} line */
const isAbout = (finding, line) =>
  finding.side !== null && finding.line !== null && line[finding.side] === finding.line;

/**
 * @param {ChangedFile} file
 * @param {Line} line
 * @returns {LinePlace}
 */
function placeOf(file, line) {
  const text = line.spans.map(([, piece]) => piece).join("");
  return {
    path: file.path,
    line: line.new ?? line.old ?? 0,
    isRemoved: line.new === null,
    text,
    scope: scopeInWords(),
  };
}
