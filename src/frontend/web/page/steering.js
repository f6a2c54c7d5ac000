// The forms with which a person steers a run: an answer, a note or a follow-up, and a resume.

import { h } from "./dom.js";
import { draftOf, forgetDraft, formsWithDrafts, hasDraft } from "./drafts.js";
import { environmentNotice, field, formOf, isBeingSent, sendAction } from "./forms.js";
import { markdown } from "./markdown.js";
import { overrideFields, typedOverrides } from "./overrides.js";
import { pageState } from "./page_state.js";

/** What each way to ask for a change is called, and what it does. */
export const REQUEST_WORDS = {
  note: { name: "note", effect: "The run's agents get it before their work can pass." },
  follow_up: {
    name: "follow-up",
    effect: "An agent makes the change on the run's branch, under its check and review.",
  },
};

/**
 * @param {Board} board
 * @param {QuestionForm} question
 */
export function questionForm(board, question) {
  const form = `answer ${board.id} ${question.step}`;
  /** @param {string} value */
  const answer = (value) => {
    const note = draftOf(form).note?.trim() || null;
    sendAction(form, board.id, { action: "answer", step: question.step, value, note });
  };
  /** @param {string} option */
  const choice = (option) => {
    // The second click of a double one may land on the next question, which has moved up.
    /** @param {Event} event */
    const onclick = (event) => (event instanceof UIEvent && event.detail > 1 ? undefined : answer(option));
    return h("button", { type: "button", onclick }, option);
  };
  return formOf(
    form,
    { class: "question", send: () => answer(draftOf(form).text ?? ""), tabindex: -1, "data-key": "a" },
    h("h2", {}, question.heading),
    markdown(question.rendered),
    // Markdown can hide or change a part of the text, such as the underscores of a name.
    h("details.faint.small", {}, h("summary", {}, "As written"), h("pre", {}, question.text)),
    question.note_use && field(form, "note", { label: "Note", hint: question.note_use, tag: "textarea" }),
    question.takes_text && field(form, "text", { label: "Your answer", tag: "textarea", props: { required: true } }),
    h("div.choices", {}, question.takes_text && h("button.primary", {}, "Answer"), question.options.map(choice)),
    question.default && h("p.faint.small", {}, question.default),
    board.offers.starts_engine && environmentNotice(),
  );
}

/**
 * What the user had typed for questions that have since been answered in some other way.
 * @param {Board} board
 */
export function unsentAnswers(board) {
  const prefix = `answer ${board.id} `;
  const isOpen = (/** @type {string} */ form) => board.question_forms.some(({ step }) => form === prefix + step);
  const closedForms = formsWithDrafts(prefix).filter((form) => !isOpen(form) && !isBeingSent(form));
  return closedForms.map((form) => {
    const text = Object.values(draftOf(form)).join("\n").trim();
    const discard = () => {
      forgetDraft(form, draftOf(form));
      pageState.draw();
    };
    const explanation = h("p", {}, "You typed this for a question that is no longer open.");
    return (
      text &&
      h(
        "div.reason.warn.unsent",
        { key: form },
        explanation,
        h("pre", {}, text),
        h("button.quiet", { onclick: discard }, "Discard"),
      )
    );
  });
}

/**
 * The action that gives a request for a change to the run as it now stands.
 * @param {Board} board
 * @param {string} text
 * @returns {Action}
 */
export const requestAction = ({ offers }, text) => ({ action: offers.request === "note" ? "tell" : "continue", text });

/** @param {Board} board */
export function requestForm(board) {
  const form = `request ${board.id}`;
  const { name, effect } = REQUEST_WORDS[board.offers.request];
  const send = () => sendAction(form, board.id, requestAction(board, draftOf(form).text ?? ""));
  return h(
    "details.request",
    { open: hasDraft(form) },
    h("summary", {}, `Write a ${name}`),
    formOf(
      form,
      { class: "card", send },
      field(form, "text", { label: "What should change", hint: effect, tag: "textarea" }),
      h("div.choices", {}, h("button.primary", {}, `Send the ${name}`)),
      board.offers.request === "follow_up" && environmentNotice(),
    ),
  );
}

/**
 * @param {Board} board
 * @param {string[]} agents The names that can be given another model.
 * @param {string | null} only The path of the one failure to try again, or null for all.
 */
export function resumeForm(board, agents, only) {
  const form = `resume ${board.id} ${only}`;
  const limits = board.offers.larger_budget;
  const needsBudget = Object.keys(limits).length > 0;
  const send = () => {
    const overrides = typedOverrides(form, agents, limits);
    sendAction(form, board.id, { action: "resume", only: only === null ? [] : [only], overrides });
  };
  const verb = only === null ? "Resume" : "Retry just this";
  return formOf(
    form,
    { class: "resume card", send },
    needsBudget && h("p", {}, "Its budget is used up. To go on, it needs a larger one."),
    overrideFields(form, agents, limits),
    h("div.choices", {}, h("button.primary", {}, needsBudget ? `${verb} with this budget` : verb), environmentNotice()),
  );
}
