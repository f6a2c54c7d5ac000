// Reads, changes and serves the bare repositories.

import { Buffer } from "node:buffer";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import process from "node:process";
import { buffer } from "node:stream/consumers";

/** @typedef {{oldStart: number, oldCount: number, newStart: number, newCount: number, text: string}} Hunk */

// The caller's git settings and proxy must not change what the stand-in does.
const ENVIRONMENT = {
  PATH: process.env.PATH,
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_LITERAL_PATHSPECS: "1",
  GIT_AUTHOR_NAME: "GitHub",
  GIT_AUTHOR_EMAIL: "noreply@github.localhost",
  GIT_COMMITTER_NAME: "GitHub",
  GIT_COMMITTER_EMAIL: "noreply@github.localhost",
};

let root = "";

/** @param {string} repository */
const folderOf = (repository) => join(root, `${repository}.git`);

/**
 * Runs git to its end, so that no two API requests ever interleave.
 * @param {string} repository
 * @param {string[]} args
 * @param {number[]} [expectedCodes]
 */
function run(repository, args, expectedCodes = [0]) {
  const options = { cwd: folderOf(repository), env: ENVIRONMENT, maxBuffer: Infinity };
  const result = spawnSync("git", args, options);
  if (!expectedCodes.includes(result.status ?? -1)) {
    throw new Error(`git ${args.join(" ")} failed: ${result.error ?? result.stderr}`);
  }
  return { succeeded: result.status === 0, output: result.stdout.toString().trimEnd() };
}

/** @param {string} folder @param {string[]} repositories */
export function createRepositories(folder, repositories) {
  root = resolve(folder);
  for (const repository of repositories) {
    mkdirSync(folderOf(repository), { recursive: true });
    run(repository, ["init", "--bare", "--initial-branch=main"]);
    run(repository, ["config", "http.receivepack", "true"]);
    // GitHub refuses pushes to these references.
    run(repository, ["config", "receive.hideRefs", "refs/pull"]);
    // Background maintenance could outlive the test that owns the folder.
    run(repository, ["config", "receive.autogc", "false"]);
    run(repository, ["config", "maintenance.auto", "false"]);
  }
}

/**
 * @param {string} repository
 * @returns {Map<string, string>} The commit at the tip of each branch.
 */
export function branchTips(repository) {
  const format = "--format=%(refname:lstrip=2) %(objectname)";
  const { output } = run(repository, ["for-each-ref", format, "refs/heads"]);
  const tips = new Map();
  for (const [, branch, commit] of output.matchAll(/^(\S+) (\S+)$/gm)) tips.set(branch, commit);
  return tips;
}

/** @param {string} repository @param {string} name A commit, a branch or a tag. */
export function findCommit(repository, name) {
  const args = ["rev-parse", "--verify", "--quiet", "--end-of-options", `${name}^{commit}`];
  const result = run(repository, args, [0, 1, 128]);
  return result.succeeded ? result.output : undefined;
}

/** @param {string} repository @param {string} source @param {string} commit */
export function copyCommit(repository, source, commit) {
  if (source !== repository) run(repository, ["fetch", "--no-tags", folderOf(source), commit]);
}

/**
 * @param {string} repository
 * @param {string} reference
 * @param {string} commit
 * @param {string} [expectedCommit] Guards against a push that arrived in the meantime.
 */
export function setReference(repository, reference, commit, expectedCommit) {
  run(repository, ["update-ref", reference, commit, ...(expectedCommit ? [expectedCommit] : [])]);
}

/**
 * @param {string} repository @param {string} first @param {string} second
 * @returns {string | undefined} Nothing when the commits share no history.
 */
export function mergeBase(repository, first, second) {
  return run(repository, ["merge-base", first, second], [0, 1]).output || undefined;
}

/**
 * @param {string} repository @param {string} base @param {string} head
 * @returns {string | undefined} Nothing when the commits conflict.
 */
export function mergedTree(repository, base, head) {
  if (!mergeBase(repository, base, head)) return undefined;
  const result = run(repository, ["merge-tree", "--write-tree", base, head], [0, 1]);
  return result.succeeded ? result.output : undefined;
}

/** @param {string} repository @param {string} tree @param {string[]} parents @param {string} message */
export function commitTree(repository, tree, parents, message) {
  const parentArgs = parents.flatMap((parent) => ["-p", parent]);
  return run(repository, ["commit-tree", tree, ...parentArgs, "-m", message]).output;
}

/**
 * @param {string} repository
 * @param {{from: string, to: string, path: string, context: number}} diff
 * @returns {Hunk[]}
 */
export function hunks(repository, { from, to, path, context }) {
  const paths = [path, ...formerPaths(repository, from, to, path)];
  const { output } = run(repository, ["diff", `--unified=${context}`, from, to, "--", ...paths]);
  return output.split(/\n(?=@@ )/).flatMap((text) => {
    const header = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(text);
    if (!header) return [];
    // Git leaves out a count of one.
    const [oldStart, oldCount, newStart, newCount] = header.slice(1).map((n) => Number(n ?? 1));
    return [{ oldStart, oldCount, newStart, newCount, text }];
  });
}

/**
 * Without its former path, a renamed file would look new from top to bottom.
 * @param {string} repository @param {string} from @param {string} to @param {string} path
 */
function formerPaths(repository, from, to, path) {
  const { output } = run(repository, ["diff", "--name-status", "-z", "--diff-filter=R", from, to]);
  const renames = [...output.matchAll(/R\d+\0([^\0]+)\0([^\0]+)\0/g)];
  return renames.filter(([, , newPath]) => newPath === path).map(([, oldPath]) => oldPath);
}

/**
 * Answers a fetch or a push with `git http-backend`, which is a CGI program.
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:url").URL} url
 * @param {Buffer} body
 */
export async function serveGit(request, url, body) {
  const env = {
    ...ENVIRONMENT,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: "1",
    GIT_PROTOCOL: request.headers["git-protocol"]?.toString(),
    REQUEST_METHOD: request.method,
    PATH_INFO: url.pathname,
    QUERY_STRING: url.search.slice(1),
    CONTENT_TYPE: request.headers["content-type"],
    CONTENT_LENGTH: String(body.length),
    HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
  };
  const backend = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "inherit"] });
  // A backend that refuses a request stops reading it. Its reply then gives the reason.
  backend.stdin.on("error", () => {});
  backend.stdin.end(body);
  const [output] = await Promise.all([buffer(backend.stdout), once(backend, "close")]);

  const separator = "\r\n\r\n";
  const headersEnd = output.indexOf(separator);
  const lines = output.subarray(0, headersEnd).toString().split("\r\n");
  const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
  const content = Buffer.from(output.subarray(headersEnd + separator.length));
  return { status: parseInt(Status), headers, body: content };
}
