// Comments on the lines of a diff, which are gathered into one request to the run's agents.

import { h } from "./dom.js";
import { draftOf, setDraft } from "./drafts.js";
import { environmentNotice, field, formOf, sendAction } from "./forms.js";
import { pageState } from "./page_state.js";
import { count } from "./parts.js";
import { REQUEST_WORDS, requestAction } from "./steering.js";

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

/** Says which diff is on the page, unless it is the whole run's. A line's number holds only in that diff. */
export function scopeInWords() {
  const query = new URLSearchParams(location.search);
  const round = query.has("to") ? `, at the end of round ${query.get("to")}` : "";
  return query.has("phase") ? `, in the changes of ${query.get("phase")}${round}` : "";
}

/** @param {string} run */
export const hasComments = (run) => allComments(run).length > 0;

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
  const where = `${place.path}:${place.line}${place.isRemoved ? " (a line that was removed)" : ""}${place.scope}`;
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
  const { request, revisions, starts_engine } = board.offers;
  const text = comments.map(paragraphFor).join("\n\n");
  const what = count(comments.length, "comment");
  const preview = comments.map((comment) =>
    h("li", {}, h("pre", {}, paragraphFor(comment)), removeButton(board.id, comment.place)),
  );
  const revisionChoices = revisions.map(({ step, label }) => {
    const onclick = () => sendAction(form, board.id, { action: "answer", step, value: "no", note: text });
    const effect = "It answers that question with no. The work is revised, and you are asked again.";
    return choice(h("button.primary", { type: "button", onclick }, `Send ${what} as a revision of ${label}`), effect);
  });
  const { name, effect } = REQUEST_WORDS[request];
  return formOf(
    form,
    { class: "gathered card", send: () => sendAction(form, board.id, requestAction(board, text)) },
    h("details", {}, h("summary", {}, "What will be sent"), h("ol", {}, preview)),
    revisionChoices,
    choice(h("button", { class: !revisions.length && "primary" }, `Send ${what} as a ${name}`), effect),
    starts_engine && (request === "follow_up" || revisions.length > 0) && environmentNotice(),
  );
}

/** @param {Content} button @param {string} effect */
const choice = (button, effect) => h("div.choices", {}, button, h("span.faint.small", {}, effect));
