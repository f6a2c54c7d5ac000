// The fields in which a person gives a run other limits or other models.

import { h } from "./dom.js";
import { draftOf } from "./drafts.js";
import { field } from "./forms.js";

/** The label of each limit of a budget, by its name. */
const LIMITS = { usd: "Dollars", calls: "Agent calls", tokens: "Tokens", time: "Time, such as 2h" };

/**
 * @param {string} form
 * @param {string[]} agents The names that can be given another model.
 * @param {Record<string, string>} suggestedLimits They are filled in, and the fields then start unfolded.
 */
export function overrideFields(form, agents, suggestedLimits) {
  const limits = Object.entries(LIMITS).map(([name, label]) =>
    field(form, name, { label, initial: suggestedLimits[name] }),
  );
  const models = agents.map((name) =>
    field(form, `agent ${name}`, { label: `Model for ${name}`, props: { placeholder: "harness:model" } }),
  );
  const isTyped = Object.keys(draftOf(form)).some((name) => name in LIMITS || name.startsWith("agent "));
  return h(
    "details.overrides",
    { open: isTyped || Object.keys(suggestedLimits).length > 0 },
    h("summary", {}, "Budget and models"),
    h("p.faint.small", {}, "Each limit is for the whole run. An empty field changes nothing."),
    h("div.fields", {}, limits, models),
  );
}

/**
 * What those fields hold.
 * @param {string} form
 * @param {string[]} agents
 * @param {Record<string, string>} suggestedLimits
 * @returns {Overrides}
 */
export function typedOverrides(form, agents, suggestedLimits) {
  const draft = draftOf(form);
  const limits = Object.keys(LIMITS).map((name) => [name, draft[name] ?? suggestedLimits[name] ?? ""]);
  const models = agents.map((name) => [name, draft[`agent ${name}`] ?? ""]);
  return { ...Object.fromEntries(limits), agents: Object.fromEntries(models) };
}
