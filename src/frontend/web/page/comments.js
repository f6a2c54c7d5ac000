// Comments on the lines of a diff, which are gathered into one request to the run's agents.

import { h } from "./dom.js";
import { draftOf, setDraft } from "./drafts.js";
import { field, formOf, sendAction } from "./forms.js";
import { pageState } from "./page_state.js";
import { count } from "./parts.js";
import { REQUEST_WORDS, requestAction, requestNotice } from "./steering.js";

const MAX_QUOTED_CHARACTERS = 300;

/**
 * A run's comments are the fields of one draft. Each field's name is its place, as JSON.
 * @param {string} run
 */
const formOfRun = (run) => `comments ${run}`;

/**
 * @param {string} run
 * @returns {LineComment[]}
 */
function allComments(run) {
  const fields = Object.entries(draftOf(formOfRun(run)));
  const comments = fields.map(([name, text]) => ({ place: JSON.parse(name), text: text ?? "" }));
  return comments.sort(
    (one, other) => one.place.path.localeCompare(other.place.path) || one.place.line - other.place.line,
  );
}

/** @param {string} run @param {string} path */
export const commentsOn = (run, path) => allComments(run).filter(({ place }) => place.path === path);

/** @param {string} run @param {LinePlace} place */
export function startComment(run, place) {
  const name = JSON.stringify(place);
  setDraft(formOfRun(run), name, draftOf(formOfRun(run))[name] ?? "");
  pageState.draw();
  document.getElementById(name)?.focus();
}

/** @param {string} run @param {LinePlace} place */
function removeButton(run, place) {
  const onclick = () => {
    setDraft(formOfRun(run), JSON.stringify(place), null);
    pageState.draw();
  };
  return h("button.quiet", { type: "button", onclick }, "Remove");
}

/** @param {string} run @param {LineComment} comment */
export function commentField(run, { place }) {
  const name = JSON.stringify(place);
  const input = field(formOfRun(run), name, {
    label: `Comment on line ${place.line}`,
    tag: "textarea",
    props: { id: name },
  });
  return h("div.comment", { key: name }, input, removeButton(run, place));
}

/**
 * The line is quoted, since its number may have changed by the time that an agent reads this.
 * @param {LineComment} comment
 */
function paragraphFor({ place, text }) {
  const where = `${place.path}:${place.line}${place.isRemoved ? " (a line that was removed)" : ""}`;
  return `${where}\n> ${place.text.slice(0, MAX_QUOTED_CHARACTERS).toWellFormed()}\n${text.trim()}`;
}

/**
 * It stays at the foot of the screen while there are comments to send.
 * @param {Board} board
 */
export function commentsForm(board) {
  const comments = allComments(board.id).filter(({ text }) => text.trim());
  if (!comments.length) return null;
  const form = formOfRun(board.id);
  const { name, effect } = REQUEST_WORDS[board.offers.request.as];
  const send = () => sendAction(form, board.id, requestAction(board, comments.map(paragraphFor).join("\n\n")));
  const preview = comments.map((comment) =>
    h("li", {}, h("pre", {}, paragraphFor(comment)), removeButton(board.id, comment.place)),
  );
  return formOf(
    form,
    { class: "gathered card", send },
    h("details", {}, h("summary", {}, "What will be sent"), h("ol", {}, preview)),
    h(
      "div.choices",
      {},
      h("button.primary", {}, `Send ${count(comments.length, "comment")} as a ${name}`),
      h("span.faint.small", {}, effect),
    ),
    requestNotice(board),
  );
}
