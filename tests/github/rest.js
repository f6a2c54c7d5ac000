// Takes a REST request to its route, and checks what goes in and what comes out.

import { URL } from "node:url";
import { bodyProblems, findOperation, parameterProblems, replySchema, schemaProblems } from "./openapi.js";
import { ROUTES } from "./rest-routes.js";
import { withSamples } from "./samples.js";
import { PAGE_SIZE, REPOSITORIES, Refusal } from "./state.js";

/** @import { Answer } from "./rest-routes.js" */
/** @import { Request } from "./server.js" */

/** @param {string} template */
function patternOf(template) {
  const source = template.replace(/\{(\w+)\}/g, (_, name) => {
    const mayHoldSlashes = name === "branch" || name === "ref";
    return `(?<${name}>${mayHoldSlashes ? ".+" : "[^/]+"})`;
  });
  return new RegExp(`^${source}$`);
}

/** @param {Request} request */
function findRoute({ method, url, report }) {
  for (const [name, handle] of Object.entries(ROUTES)) {
    const [routeMethod, template] = name.split(" ");
    const match = routeMethod === method && patternOf(template).exec(url.pathname);
    if (!match) continue;
    const encoded = Object.entries(match.groups ?? {});
    const path = Object.fromEntries(encoded.map(([key, text]) => [key, decodeURIComponent(text)]));
    return { handle, path, operation: findOperation(method, template) };
  }
  report("unknown route");
  throw new Refusal(404, "Not Found");
}

/** @template T @param {URL} url @param {T[]} items */
function pickPage(url, items) {
  const size = Math.min(PAGE_SIZE, Math.max(1, Number(url.searchParams.get("per_page") ?? PAGE_SIZE)));
  const current = Math.max(1, Number(url.searchParams.get("page")));
  const last = Math.ceil(items.length / size);
  const neighbors = {
    ...(current < last ? { next: current + 1, last } : {}),
    ...(current > 1 ? { prev: current - 1, first: 1 } : {}),
  };
  const links = Object.entries(neighbors).map(([relation, number]) => {
    const address = new URL(url);
    address.searchParams.set("page", String(number));
    return `<${address}>; rel="${relation}"`;
  });
  return { items: items.slice((current - 1) * size, current * size), link: links.join(", ") };
}

/** @param {Request} request @param {string} login @param {unknown} body @returns {Answer} */
export function answerRest(request, login, body) {
  const { url, report } = request;
  const { handle, path, operation } = findRoute(request);
  const query = Object.fromEntries(url.searchParams);
  const problems = [
    ...parameterProblems(operation, "path", path),
    ...parameterProblems(operation, "query", query),
    ...bodyProblems(operation, body),
  ];
  problems.forEach(report);
  if (problems.length > 0) throw new Refusal(422, `Invalid request.\n\n${problems.join("\n")}`);

  // GitHub ignores case in the names of repositories.
  const repository = path.repo ? `${path.owner}/${path.repo}`.toLowerCase() : "";
  if (repository && !REPOSITORIES.includes(repository)) throw new Refusal(404, "Not Found");

  /** @type {Record<string, string>} */
  const headers = {};
  /** @template T @param {T[]} all */
  function page(all) {
    const { items, link } = pickPage(url, all);
    if (link) headers.Link = link;
    return items;
  }
  const answer = handle({ login, origin: url.origin, repository, path, query, body: body ?? {}, page });

  const schema = replySchema(operation, answer.status);
  const replyBody = schema && withSamples(schema, answer.body);
  if (schema) schemaProblems("reply", schema, replyBody).forEach(report);
  return { status: answer.status, headers: { ...headers, ...answer.headers }, body: replyBody };
}
