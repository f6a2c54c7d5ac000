// Holds everything the stand-in knows that is not in a git repository.

/**
 * @typedef {object} Pull
 * @property {number} id
 * @property {number} number
 * @property {string} author
 * @property {string} title
 * @property {string} body
 * @property {boolean} draft
 * @property {{repository: string, branch: string, commit: string}} head
 * @property {{repository: string, branch: string, commit: string}} base
 * @property {string[]} labels
 * @property {string[]} requestedReviewers
 * @property {IssueComment[]} issueComments
 * @property {Review[]} reviews
 * @property {ReviewComment[]} reviewComments
 * @property {string} createdAt
 * @property {string} updatedAt
 * @property {string | null} closedAt
 * @property {string | null} mergeCommit
 */

/**
 * @typedef {object} ReviewComment
 * @property {number} id
 * @property {Review} review The comment's author is the author of this review.
 * @property {Thread} thread
 * @property {string} body
 * @property {string} createdAt
 * @property {string} updatedAt
 */

/**
 * @typedef {object} Thread
 * @property {string} commit The commit that `line` counts in.
 * @property {string} path
 * @property {number | null} line A thread about a whole file has no line.
 * @property {string} side
 * @property {string} diffHunk
 * @property {boolean} resolved
 */

/** @typedef {{id: number, author: string, body: string, createdAt: string}} IssueComment */
/** @typedef {IssueComment & {state: string, commit: string}} Review */
/** @typedef {{id: number, repository: string, commit: string, createdAt: string}} CommitReport */
/** @typedef {CommitReport & {context: string, state: string, description?: string, targetUrl?: string}} Status */
/** @typedef {{name: string, status: string, conclusion?: string, title?: string, summary?: string}} CheckResult */
/** @typedef {CommitReport & CheckResult & {detailsUrl?: string, log: string, suite: number, workflow: number}} CheckRun */

export const WEB = "http://github.localhost";
export const API = "http://api.github.localhost";
export const UPSTREAM = "team/app";
export const FORK = "outsider/app";
export const REPOSITORIES = [UPSTREAM, FORK];
export const LOGINS = ["bot", "writer", "outsider", "stranger"];

// Pages are tiny so that even a small test has to follow them.
export const PAGE_SIZE = 2;

export const state = {
  /** @type {Pull[]} */
  pulls: [],
  /** @type {Status[]} */
  statuses: [],
  /** @type {CheckRun[]} */
  checkRuns: [],
  labels: ["bug", "from flow"],
  requiredApprovals: 0,
  /** @type {string[]} */
  violations: [],
  /** @type {{method: string, path: string, query: string, status: number, login: string | null}[]} */
  requests: [],
  /** @type {{count: number, status: number, retryAfter?: number}} */
  failure: { count: 0, status: 500 },
};

/** A "no" that GitHub would give too, so it is not a violation. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message @param {unknown[]} [errors] */
  constructor(status, message, errors) {
    super(message);
    this.status = status;
    this.errors = errors;
  }
}

/** @template T @param {T | undefined} value @returns {T} */
export function found(value) {
  if (value === undefined) throw new Refusal(404, "Not Found");
  return value;
}

/** @param {string} repository */
export const ownerOf = (repository) => repository.split("/")[0];

/** @param {string} repository */
export const pushersOf = (repository) => (repository === FORK ? ["outsider"] : ["bot", "writer"]);

/** @param {string} login @param {string} repository */
export const canPush = (login, repository) => pushersOf(repository).includes(login);

/** @param {string} login @param {string} repository */
export function requirePush(login, repository) {
  if (!canPush(login, repository)) throw new Refusal(403, "Must have push access to repository");
}

/** @param {string} login @param {string} author @param {string} repository */
export function requireAuthorOrPush(login, author, repository) {
  if (login !== author) requirePush(login, repository);
}

// GitHub's ids have outgrown 32 bits, so a client has to cope with large ones.
let lastId = 3_000_000_000;

export const nextId = () => ++lastId;

let lastSecond = 0;

/** GitHub's times are whole seconds. Tests act faster than that, so no second is used twice. */
export function nextTime() {
  lastSecond = Math.max(lastSecond + 1, Math.floor(Date.now() / 1000));
  return new Date(lastSecond * 1000).toISOString().replace(".000", "");
}
