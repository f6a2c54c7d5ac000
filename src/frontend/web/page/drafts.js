// Keeps what the user has typed into each form until it is sent. It outlives Back and a reload of the tab.

/** @type {Map<string, Record<string, string>>} */
const drafts = new Map(JSON.parse(sessionStorage.getItem("drafts") ?? "[]"));

function save() {
  try {
    sessionStorage.setItem("drafts", JSON.stringify([...drafts]));
  } catch {
    // The storage is full. The drafts still last until the tab is reloaded.
  }
}

/**
 * The text of each of a form's fields that the user has touched.
 * @param {string} form
 * @returns {Record<string, string | undefined>}
 */
export const draftOf = (form) => drafts.get(form) ?? {};

/** @param {string} prefix */
export const formsWithDrafts = (prefix) => [...drafts.keys()].filter((form) => form.startsWith(prefix));

/** @param {string} form */
export const hasDraft = (form) => drafts.has(form);

/**
 * @param {string} form
 * @param {string} field
 * @param {string | null} text Null forgets the field.
 */
export function setDraft(form, field, text) {
  const draft = { ...drafts.get(form) };
  if (text === null) delete draft[field];
  else draft[field] = text;
  drafts.set(form, draft);
  save();
}

/**
 * Forgets the fields that have been sent. One that the user has changed meanwhile is kept.
 * @param {string} form
 * @param {Record<string, string | undefined>} sent The draft as it was when it was sent.
 */
export function forgetDraft(form, sent) {
  const changed = Object.entries(drafts.get(form) ?? {}).filter(([field, text]) => text !== sent[field]);
  if (changed.length) drafts.set(form, Object.fromEntries(changed));
  else drafts.delete(form);
  save();
}
