// Listens for HTTP and hands each request to git, the API or the control routes.

import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { STATUS_CODES, createServer } from "node:http";
import process from "node:process";
import { buffer } from "node:stream/consumers";
import { URL } from "node:url";
import { answerControl } from "./control.js";
import { createRepositories, serveGit } from "./git.js";
import { answerGraphql } from "./graphql.js";
import { followPushes } from "./pulls.js";
import { answerRest } from "./rest.js";
import { API, LOGINS, REPOSITORIES, Refusal, WEB, found, state } from "./state.js";

/** @import { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http" */
/** @import { Answer } from "./rest-routes.js" */

/**
 * @typedef {object} Request
 * @property {string} method
 * @property {URL} url
 * @property {boolean} proxied
 * @property {IncomingHttpHeaders} headers
 * @property {Buffer} content
 * @property {(problem: string) => void} report Records a violation.
 */

/** @param {Request} request */
function parseBody({ content, report }) {
  if (content.length === 0) return undefined;
  try {
    return JSON.parse(content.toString());
  } catch {
    report("body is not JSON");
    throw new Refusal(400, "Problems parsing JSON");
  }
}

/** @param {unknown} error @param {Request["report"]} report @returns {Answer} */
function errorAnswer(error, report) {
  if (error instanceof Refusal) {
    const { status, message, errors } = error;
    return { status, body: { message, errors, status: String(status) } };
  }
  report(`exception: ${error instanceof Error ? error.stack : error}`);
  return { status: 500, body: { message: String(error) } };
}

/** @returns {Answer} */
function plannedFailure() {
  const { status, retryAfter } = state.failure;
  state.failure.count -= 1;
  const isRateLimit = status === 429 || (status === 403 && retryAfter !== undefined);
  const message = isRateLimit ? "You have exceeded a secondary rate limit." : STATUS_CODES[status];
  const headers = retryAfter === undefined ? undefined : { "Retry-After": String(retryAfter) };
  return { status, headers, body: { message, status: String(status) } };
}

/** @param {Request} request @param {Answer} answer @returns {Answer} */
function withEtag(request, answer) {
  if (request.method !== "GET" || answer.status !== 200) return answer;
  // The tag covers only the body, so a full page keeps its tag when a later page appears.
  const tag = `"${createHash("sha256").update(JSON.stringify(answer.body)).digest("hex")}"`;
  const known = (request.headers["if-none-match"] ?? "").split(",");
  const isKnown = known.some((other) => other.trim().replace(/^W\//, "") === tag);
  const headers = { ...answer.headers, ETag: `W/${tag}` };
  return isKnown ? { status: 304, headers } : { ...answer, headers };
}

/** @param {Request} request @param {string | null} login @returns {Answer} */
function answerApi(request, login) {
  if (request.proxied && state.failure.count > 0) return plannedFailure();
  if (!login) throw new Refusal(401, "Bad credentials");
  const body = parseBody(request);
  followPushes();
  const isGraphql = request.method === "POST" && request.url.pathname === "/graphql";
  /** @type {Answer} */
  const answer = isGraphql ? answerGraphql(request, login, body) : answerRest(request, login, body);
  // `gh auth status` reads the token's scopes from this header.
  const headers = { ...answer.headers, "X-OAuth-Scopes": "repo, read:org" };
  return withEtag(request, { ...answer, headers });
}

/** @param {Request} request */
function answerAndRecordApi(request) {
  const { method, url, headers, report } = request;
  const claimed = /^(?:token|[Bb]earer) token-of-(.+)$/.exec(headers.authorization ?? "")?.[1];
  const login = LOGINS.find((known) => known === claimed) ?? null;
  let answer;
  try {
    answer = answerApi(request, login);
  } catch (error) {
    answer = errorAnswer(error, report);
  }
  const query = url.search.slice(1);
  state.requests.push({ method, path: url.pathname, query, status: answer.status, login });
  return answer;
}

/** GitHub serves a log from an address that needs no token. @param {number} jobId */
function answerLog(jobId) {
  const { log } = found(state.checkRuns.find((run) => run.id === jobId));
  return { status: 200, headers: { "Content-Type": "text/plain" }, body: Buffer.from(log) };
}

/** @param {IncomingMessage} incoming @param {Request["report"]} report @returns {Promise<Answer>} */
async function answerRequest(incoming, report) {
  const { method = "GET", url: target = "/", headers } = incoming;
  // A client sends a whole address to a proxy, but only a path to a server.
  const proxied = !target.startsWith("/");
  const url = new URL(proxied ? target : `http://127.0.0.1:${incoming.socket.localPort}${target}`);
  // A client that is killed halfway through its request has broken no rule.
  const content = await buffer(incoming).catch(() => {
    throw new Refusal(400, "The request was cut short");
  });
  const request = { method, url, proxied, headers, content, report };

  if (url.origin === WEB) {
    const isGit = /\/(info\/refs|git-upload-pack|git-receive-pack)$/.test(url.pathname);
    if (!isGit) report("unknown route");
    followPushes();
    const answer = await serveGit(incoming, url, content);
    // A test may read the bare repository directly right after a push.
    if (url.pathname.endsWith("/git-receive-pack")) followPushes();
    return answer;
  }
  if (proxied && url.origin !== API) {
    report("unknown host");
    throw new Refusal(502, "The stand-in forwards nothing");
  }
  if (url.pathname.startsWith("/_test/")) {
    return { status: 200, body: answerControl(request, parseBody(request)) };
  }
  if (url.pathname.startsWith("/_logs/")) return answerLog(Number(url.pathname.split("/")[2]));
  return answerAndRecordApi(request);
}

/** @param {ServerResponse} response @param {Answer} answer */
function send(response, { status, headers = {}, body }) {
  response.statusCode = status;
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  if (body === undefined || Buffer.isBuffer(body)) {
    response.end(body);
  } else {
    response.setHeader("Content-Type", "application/json; charset=utf-8");
    response.end(JSON.stringify(body));
  }
}

/** @param {IncomingMessage} incoming @returns {Request["report"]} */
const reporterFor = (incoming) => (problem) => {
  state.violations.push(`${incoming.method} ${incoming.url}: ${problem}`);
};

createRepositories(process.argv[2], REPOSITORIES);

const server = createServer(async (incoming, response) => {
  const report = reporterFor(incoming);
  try {
    send(response, await answerRequest(incoming, report));
  } catch (error) {
    send(response, errorAnswer(error, report));
  }
});

// Closing an idle connection could race with a client that is about to reuse it.
server.keepAliveTimeout = 0;

server.on("connect", (incoming, socket) => {
  reporterFor(incoming)("unknown host");
  // The client may hang up first, which is harmless.
  socket.on("error", () => {});
  socket.end("HTTP/1.1 502 Bad Gateway\r\n\r\n");
});

server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  process.stdout.write(`${port}\n`);
});

// Stdin closes however the test ends, so no server is left behind.
process.stdin.on("end", () => process.exit(0));
process.stdin.resume();
