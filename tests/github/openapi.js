// Checks requests and replies against GitHub's published description of its REST API.

import { lazy, loadAjv, loadAjvFormats, readPackageJson } from "./packages.js";

/** @typedef {Record<string, any>} Described Any part of the description, such as a schema. */

const description = lazy(() => readPackageJson("@octokit/openapi/generated/api.github.com.json"));

const ajv = lazy(() => {
  const Ajv = loadAjv();
  const instance = new Ajv({
    // The description has keywords and formats of its own.
    strict: false,
    logger: false,
    allErrors: true,
    // Each validator runs only a few times, so compiling quickly matters most.
    meta: false,
    validateSchema: false,
    inlineRefs: false,
    code: { optimize: false },
  });
  loadAjvFormats()(instance);
  return instance;
});

/** @param {Described} part @returns {Described} */
export function followReference(part) {
  if (!part.$ref) return part;
  const [, , kind, name] = part.$ref.split("/");
  return followReference(description().components[kind][name]);
}

/** @param {string} method @param {string} template @returns {Described} */
export function findOperation(method, template) {
  const operation = description().paths[template]?.[method.toLowerCase()];
  if (!operation) throw new Error(`GitHub does not describe ${method} ${template}`);
  return operation;
}

const addedComponents = new Set();

/** Ajv is given only the shared schemas in use, as there are hundreds. @param {string} reference */
function addComponent(reference) {
  const name = reference.replace("#/components/schemas/", "");
  if (!addedComponents.has(name)) {
    addedComponents.add(name);
    ajv().addSchema(toJsonSchema(followReference({ $ref: reference })), name);
  }
  return name;
}

/**
 * OpenAPI 3.0 says `nullable` where JSON Schema would list null as a choice.
 * @param {Described} schema
 * @returns {Described}
 */
function toJsonSchema({ nullable, ...schema }) {
  if (schema.$ref) schema.$ref = addComponent(schema.$ref);
  for (const keyword of ["items", "additionalProperties", "not"]) {
    if (typeof schema[keyword] === "object") schema[keyword] = toJsonSchema(schema[keyword]);
  }
  for (const keyword of ["allOf", "anyOf", "oneOf"]) {
    if (schema[keyword]) schema[keyword] = schema[keyword].map(toJsonSchema);
  }
  if (schema.properties) {
    const entries = Object.entries(schema.properties);
    schema.properties = Object.fromEntries(entries.map(([name, part]) => [name, toJsonSchema(part)]));
  }
  return nullable ? { anyOf: [schema, { type: "null" }] } : schema;
}

/** @type {Map<Described, import("ajv").ValidateFunction>} */
const validators = new Map();

/** @param {string} subject @param {Described} schema @param {unknown} value */
export function schemaProblems(subject, schema, value) {
  const validate = validators.get(schema) ?? ajv().compile(toJsonSchema(schema));
  validators.set(schema, validate);
  validate(value);
  return (validate.errors ?? []).map((error) => `${subject}${error.instancePath} ${error.message}`);
}

/** An address holds only text, whatever type a parameter has. @param {Described} schema @param {string} text */
function parseParameter(schema, text) {
  if (schema.type === "integer" && /^-?\d+$/.test(text)) return Number(text);
  if (schema.type === "boolean" && ["true", "false"].includes(text)) return text === "true";
  return text;
}

/** @param {Described} operation @param {"path" | "query"} place @param {Record<string, string>} values */
export function parameterProblems(operation, place, values) {
  /** @type {Described[]} */
  const everywhere = (operation.parameters ?? []).map(followReference);
  const parameters = everywhere.filter((parameter) => parameter.in === place);
  const missing = parameters.filter(({ name, required }) => required && !(name in values));
  const problems = missing.map(({ name }) => `${place} parameter ${name} is missing`);
  for (const [name, text] of Object.entries(values)) {
    const subject = `${place} parameter ${name}`;
    const schema = parameters.find((parameter) => parameter.name === name)?.schema;
    if (!schema) problems.push(`${subject} is unknown`);
    else problems.push(...schemaProblems(subject, schema, parseParameter(followReference(schema), text)));
  }
  return problems;
}

/** @param {Described} operation @param {unknown} body */
export function bodyProblems(operation, body) {
  const requestBody = followReference(operation.requestBody ?? {});
  if (body === undefined) return requestBody.required ? ["body is missing"] : [];
  const schema = requestBody.content?.["application/json"].schema;
  if (!schema) return ["body is not expected"];
  return [...schemaProblems("body", schema, body), ...unknownFields("body", schema, body)];
}

/**
 * The schemas allow extra fields and GitHub ignores them, which would hide a misspelled name.
 * @param {string} subject @param {Described} schema @param {unknown} value
 * @returns {string[]}
 */
function unknownFields(subject, schema, value) {
  const { properties, items } = followReference(schema);
  if (typeof value !== "object" || value === null || !(properties || items)) return [];
  return Object.entries(value).flatMap(([name, field]) => {
    const fieldSchema = items ?? properties[name];
    if (!fieldSchema) return [`${subject}/${name} is unknown`];
    return unknownFields(`${subject}/${name}`, fieldSchema, field);
  });
}

/** @param {Described} operation @param {number} status @returns {Described | undefined} */
export function replySchema(operation, status) {
  const reply = operation.responses[status];
  if (!reply) throw new Error(`GitHub does not describe a ${status} reply to ${operation.operationId}`);
  return followReference(reply).content?.["application/json"].schema;
}
