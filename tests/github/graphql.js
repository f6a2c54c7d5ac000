// Runs GraphQL requests against GitHub's published schema, which checks both queries and results.

import { root } from "./graphql-views.js";
import { lazy, loadGraphql, readPackageJson } from "./packages.js";
import { Refusal } from "./state.js";

/** @import { Request } from "./server.js" */

const schema = lazy(() => {
  const introspection = readPackageJson("@octokit/graphql-schema/schema.json");
  return loadGraphql().buildClientSchema(introspection, { assumeValid: true });
});

/** @type {Record<number, string>} */
const TYPE_BY_STATUS = { 403: "FORBIDDEN", 404: "NOT_FOUND", 422: "UNPROCESSABLE" };

/** @param {import("graphql").GraphQLError} error @param {Request["report"]} report */
function showError(error, report) {
  const cause = error.originalError;
  if (!(cause instanceof Refusal)) {
    report(error.message);
    return error.toJSON();
  }
  const detail = /** @type {{message?: string} | undefined} */ (cause.errors?.[0]);
  const message = detail?.message ?? cause.message;
  return { ...error.toJSON(), type: TYPE_BY_STATUS[cause.status], message };
}

/** @param {any} body @param {string} login @returns {import("graphql").ExecutionResult} */
function run(body, login) {
  const graphql = loadGraphql();
  const document = graphql.parse(body.query);
  // A newer gh asks for one field under two types, which GitHub allows and the standard does not.
  const rules = graphql.specifiedRules.filter(
    (rule) => rule !== graphql.OverlappingFieldsCanBeMergedRule,
  );
  const errors = graphql.validate(schema(), document, rules);
  if (errors.length > 0) return { errors };
  return graphql.executeSync({
    schema: schema(),
    document,
    variableValues: body.variables,
    operationName: body.operationName,
    rootValue: root(login),
  });
}

/** @param {Request} request @param {string} login @param {any} body */
export function answerGraphql({ report }, login, body) {
  if (typeof body?.query !== "string") {
    report("body has no query");
    throw new Refusal(400, "A query attribute must be specified and must be a string.");
  }
  const { data, errors } = run(body, login);
  // GitHub answers 200 even when the query fails.
  return { status: 200, body: { data, errors: errors?.map((error) => showError(error, report)) } };
}
