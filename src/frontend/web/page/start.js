// Starting a run: the choice of a workflow, a form made of its inputs, and the dry run that comes before the start.

import { h } from "./dom.js";
import { draftOf, forgetDraft } from "./drafts.js";
import { environmentNotice, field, formOf, submit } from "./forms.js";
import { overrideFields, typedOverrides } from "./overrides.js";
import { loadOnce, navigate, urlWith } from "./page_state.js";
import { emptyNote, runUrl, section, tab, textBlock } from "./parts.js";
import { post, request, ServerError } from "./server.js";

/**
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
export async function start(query) {
  /** @type {string[]} */
  const names = await loadOnce("workflows", () => request("workflows"));
  const chosen = query.get("workflow");
  const links = names.map((name) => tab(urlWith({ workflow: name }), name, name === chosen));
  const renderForm =
    chosen === null
      ? () => emptyNote("Choose a workflow.")
      : await loadOnce(`form of ${chosen}`, () => loadForm(chosen));
  const render = () => [
    h("div.title", {}, h("h1", {}, "Start a run")),
    h("nav.tabs", { "aria-label": "Workflows" }, links),
    renderForm(),
  ];
  return { title: "Start", render };
}

/**
 * @param {string} workflow
 * @returns {Promise<Render>}
 */
async function loadForm(workflow) {
  try {
    return startForm(workflow, await request("workflows/form", { workflow }));
  } catch (error) {
    if (!(error instanceof ServerError)) throw error;
    return () => h("p.reason.bad", {}, error.message);
  }
}

/**
 * The run can be started only while the form holds just what the dry run on the page was made from.
 * @param {string} workflow
 * @param {StartForm} definition
 * @returns {Render}
 */
function startForm(workflow, { description, inputs, agents }) {
  const form = `start ${workflow}`;
  /** @type {{ madeFrom: string, dryRun: DryRun } | null} */
  let shown = null;
  const filledIn = () => ({
    workflow,
    inputs: Object.fromEntries(inputs.map(({ name }) => [name, draftOf(form)[`input ${name}`] ?? ""])),
    overrides: typedOverrides(form, agents, {}),
  });
  const showDryRun = () =>
    submit(form, async () => {
      const values = filledIn();
      shown = null;
      shown = { madeFrom: JSON.stringify(values), dryRun: await post("workflows/dry-run", values) };
    });
  const startRun = () =>
    submit(form, async () => {
      const sent = draftOf(form);
      /** @type {{ id: string }} */
      const run = await post("workflows/start", filledIn());
      forgetDraft(form, sent);
      shown = null;
      navigate(runUrl(run));
    });
  return () => {
    const dryRun = shown?.madeFrom === JSON.stringify(filledIn()) ? shown.dryRun : null;
    return formOf(
      form,
      { class: "start", send: showDryRun },
      h("p", {}, description),
      inputs.map((input) => inputField(form, input)),
      overrideFields(form, agents, {}),
      h("div.choices", {}, h("button", { class: !dryRun && "primary" }, "Show the dry run")),
      dryRun &&
        section(
          "Dry run",
          dryRun.notices.map((notice) => h("p.reason.warn", {}, notice)),
          textBlock(dryRun.text),
          h(
            "div.choices",
            {},
            h("button.primary", { type: "button", onclick: startRun }, "Start the run"),
            environmentNotice(),
          ),
        ),
    );
  };
}

/** @param {string} form @param {InputField} input */
function inputField(form, { name, description, kind, default: byDefault, options }) {
  let rule = byDefault === null ? "Required" : `Default: ${byDefault}`;
  if (byDefault === "") rule = "Optional";
  const type = ["array", "object"].includes(kind) ? `An ${kind}, as JSON` : null;
  return field(form, `input ${name}`, {
    label: name,
    hint: [description, type, rule].filter(Boolean).join(" · "),
    tag: ["integer", "number"].includes(kind) ? "input" : "textarea",
    choices: options.length > 0 ? ["", ...options] : undefined,
    props: { required: byDefault === null },
  });
}
