// Fills in the many required fields of a reply that no test cares about.

import { followReference } from "./openapi.js";
import { API } from "./state.js";

/** @import { Described } from "./openapi.js" */

// The samples never change, so that an unchanged reply keeps its ETag.
/** @type {Record<string, string>} */
const TEXT_BY_FORMAT = {
  "date-time": "2020-01-01T00:00:00Z",
  email: "sample@github.localhost",
  uri: `${API}/sample`,
};

/** @param {Described} schema */
function smallestValue(schema) {
  if (schema.nullable) return null;
  if (schema.enum) return schema.enum[0];
  switch (schema.type) {
    case "string":
      return TEXT_BY_FORMAT[schema.format] ?? "";
    case "integer":
    case "number":
      return schema.minimum ?? 0;
    case "boolean":
      return false;
    case "array":
      return [];
    default:
      return {};
  }
}

/**
 * Adds whatever the schema requires and the value lacks, at every depth.
 * @param {Described} schemaOrReference
 * @param {any} [given]
 * @returns {unknown}
 */
export function withSamples(schemaOrReference, given) {
  const schema = followReference(schemaOrReference);
  const value = given === undefined ? smallestValue(schema) : given;
  if (value === null) return null;
  const choices = schema.oneOf ?? schema.anyOf;
  if (choices) return withSamples(choices[0], given);
  if (Array.isArray(value)) return value.map((item) => withSamples(schema.items, item));
  if (typeof value !== "object") return value;

  const filled = { ...value };
  for (const [name, field] of Object.entries(schema.properties ?? {})) {
    const isWanted = value[name] !== undefined || schema.required?.includes(name);
    if (isWanted) filled[name] = withSamples(field, value[name]);
  }
  // The description requires a few fields that it never defines.
  for (const name of schema.required ?? []) filled[name] ??= null;
  return filled;
}
