// Fields that keep their drafts, and the sending of a form with what the user is told of it.

import { h } from "./dom.js";
import { draftOf, forgetDraft, setDraft } from "./drafts.js";
import { pageState } from "./page_state.js";
import { post, ServerError } from "./server.js";

const SUCCESS_SHOWN_MILLISECONDS = 15_000;

/** The forms that are waiting for the server's answer. */
const formsBeingSent = new Set();

/** @param {string} form */
export const isBeingSent = (form) => formsBeingSent.has(form);

/**
 * A labelled field whose text is kept in its form's draft.
 * @param {string} form
 * @param {string} name
 * @param {FieldOptions} options
 */
export function field(form, name, { label, hint, tag = "input", initial = "", choices, props }) {
  /** @param {Event} event */
  const keep = (event) => {
    setDraft(form, name, /** @type {HTMLInputElement} */ (event.target).value);
    pageState.draw();
  };
  const value = draftOf(form)[name] ?? initial;
  const control = choices
    ? h(
        "select",
        { ...props, value, onchange: keep },
        choices.map((choice) => h("option", { value: choice }, choice)),
      )
    : h(tag, { ...props, value, oninput: keep });
  return h("label.field", { key: name }, h("span.label", {}, label), hint && h("span.faint", {}, hint), control);
}

/**
 * A form. Its refusal is shown in it, below what was typed.
 * @param {string} form
 * @param {Props & { send: () => void }} props
 * @param {...Content} content
 */
export function formOf(form, { send, ...props }, ...content) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    send();
  };
  const refusal = pageState.message?.refusedForm === form ? pageState.message : null;
  if (refusal) refusal.isShownInForm = true;
  return h(
    "form",
    { key: form, onsubmit, "aria-busy": formsBeingSent.has(form) && "true", ...props },
    content,
    formsBeingSent.has(form) && h("p.faint", { role: "status" }, "Working…"),
    refusal && h("p.reason.bad", { role: "alert" }, refusal.text),
  );
}

/**
 * Sends a form once, however often it is clicked. If that fails, the server's own reason is shown.
 * @param {string} form
 * @param {() => Promise<void>} send
 */
export async function submit(form, send) {
  if (formsBeingSent.has(form)) return;
  formsBeingSent.add(form);
  pageState.message = null;
  pageState.draw();
  try {
    await send();
  } catch (error) {
    const lost = "The server did not answer, so this may or may not have been done.";
    pageState.message = { text: error instanceof ServerError ? error.message : lost, refusedForm: form };
  }
  formsBeingSent.delete(form);
  pageState.draw();
  pageState.refresh();
}

/**
 * Asks for an action on a run. The form's draft is forgotten only once that has been done.
 * @param {string} form
 * @param {string} run
 * @param {Action} action
 */
export function sendAction(form, run, action) {
  const sent = draftOf(form);
  return submit(form, async () => {
    /** @type {{ message: string }} */
    const reply = await post(`runs/${run}/actions`, action);
    forgetDraft(form, sent);
    // The reply to a note or a cancel stays true. Any other is about a run that is running, or is about to stop.
    const holdsAtAnyStatus = action.action === "tell" || action.action === "cancel";
    const message = { text: reply.message, runStatus: holdsAtAnyStatus ? undefined : "running" };
    pageState.message = message;
    setTimeout(() => dropMessage(message), SUCCESS_SHOWN_MILLISECONDS);
  });
}

/** @param {Message} message */
export function dropMessage(message) {
  if (pageState.message !== message) return;
  pageState.message = null;
  pageState.draw();
}

/**
 * Drops a message once its run has another status than it had when the message was given.
 * @param {Message | null} message The message that was shown before the status was asked for.
 * @param {string} status
 */
export function dropMessageIfOutdated(message, status) {
  if (!message) return;
  message.runStatus ??= status;
  if (message.runStatus !== status && pageState.message === message) pageState.message = null;
}

/** A run gets its environment from whatever starts its engine, which is easy to forget in a browser. */
export const environmentNotice = () =>
  h(
    "p.faint.small",
    {},
    "The run will get the environment of flow ui: the PATH, keys and variables of the shell in which that was started.",
  );
