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

/** @param {Request} request @param {string} login @param {any} body */
export function answerGraphql({ report }, login, body) {
  if (typeof body?.query !== "string") {
    report("body has no query");
    throw new Refusal(400, "A query attribute must be specified and must be a string.");
  }
  const { data, errors } = loadGraphql().graphqlSync({
    schema: schema(),
    source: body.query,
    variableValues: body.variables,
    operationName: body.operationName,
    rootValue: root(login),
  });
  // GitHub answers 200 even when the query fails.
  return { status: 200, body: { data, errors: errors?.map((error) => showError(error, report)) } };
}
