// What each REST route does. A route's name is its method and path in GitHub's description.

import * as git from "./git.js";
import * as pulls from "./pulls.js";
import * as views from "./rest-views.js";
import * as reviews from "./reviews.js";
import { Refusal, found, nextId, nextTime, pushersOf } from "./state.js";
import { requireAuthorOrPush, requirePush, state } from "./state.js";

/**
 * @typedef {object} Call
 * @property {string} login
 * @property {string} origin The scheme and host that the caller used.
 * @property {string} repository
 * @property {Record<string, string>} path
 * @property {Record<string, string>} query
 * @property {any} body It has already been checked against the route's schema.
 * @property {<T>(items: T[]) => T[]} page Picks the page asked for, and links the reply to the others.
 */
/** @typedef {{status: number, body?: unknown, headers?: Record<string, string>}} Answer */

/** @param {unknown} body */
const ok = (body) => ({ status: 200, body });

/** @param {unknown} body */
const created = (body) => ({ status: 201, body });

/** @param {Call} call */
function pullOf({ repository, path }) {
  const number = Number(path.pull_number ?? path.issue_number);
  return found(pulls.pullsOf(repository).find((pull) => pull.number === number));
}

/** @param {Call} call */
function commentToChange({ login, repository, path }) {
  const { pull, comment } = reviews.findComment(pulls.pullsOf(repository), Number(path.comment_id));
  requireAuthorOrPush(login, comment.review.author, repository);
  return { pull, comment };
}

/** @param {string} repository @param {string} name @param {number} statusIfMissing */
function commitOf(repository, name, statusIfMissing) {
  const commit = git.findCommit(repository, name);
  if (!commit) throw new Refusal(statusIfMissing, `No commit found for SHA: ${name}`);
  return commit;
}

/** @param {Call} call @param {string} name */
function newReport({ login, repository }, name) {
  requirePush(login, repository);
  return { id: nextId(), repository, commit: commitOf(repository, name, 422), createdAt: nextTime() };
}

/** @template T @param {T[]} items @param {(item: T) => string} nameOf */
const latestByName = (items, nameOf) => [...new Map(items.map((item) => [nameOf(item), item])).values()];

/** @param {string[]} states */
function combinedState(states) {
  if (states.includes("failure") || states.includes("error")) return "failure";
  // GitHub calls a commit with no statuses pending.
  return states.length === 0 || states.includes("pending") ? "pending" : "success";
}

/** @type {Record<string, (call: Call) => Answer>} */
export const ROUTES = {
  "GET /": () => ok({}),

  "GET /user": ({ login }) => ok({ ...views.user(login), user_view_type: "private" }),

  "GET /repos/{owner}/{repo}": ({ repository, login }) => ok(views.fullRepository(repository, login)),

  "GET /repos/{owner}/{repo}/branches/{branch}": ({ repository, path }) => {
    const sha = git.branchTips(repository).get(path.branch);
    if (!sha) throw new Refusal(404, "Branch not found");
    return ok({ name: path.branch, commit: { sha } });
  },

  "GET /repos/{owner}/{repo}/labels": ({ page }) => ok(page(state.labels).map(views.label)),

  "GET /repos/{owner}/{repo}/assignees": ({ repository, page }) =>
    ok(page(pushersOf(repository)).map(views.user)),

  "GET /repos/{owner}/{repo}/pulls": ({ repository, query, page }) => {
    const wantedState = query.state ?? "open";
    const matching = pulls
      .pullsOf(repository)
      .filter((pull) => ["all", pull.closedAt ? "closed" : "open"].includes(wantedState))
      // GitHub ignores a head that does not name its owner.
      .filter((pull) => !query.head?.includes(":") || pulls.labelOf(pull.head) === query.head)
      .filter((pull) => !query.base || pull.base.branch === query.base);
    if (query.direction !== "asc") matching.reverse();
    return ok(page(matching).map(views.listedPull));
  },

  "POST /repos/{owner}/{repo}/pulls": ({ login, repository, body }) =>
    created(views.fullPull(pulls.openPull(login, repository, body))),

  "GET /repos/{owner}/{repo}/pulls/{pull_number}": (call) => ok(views.fullPull(pullOf(call))),

  "PATCH /repos/{owner}/{repo}/pulls/{pull_number}": (call) => {
    const pull = pullOf(call);
    pulls.editPull(call.login, pull, call.body);
    return ok(views.fullPull(pull));
  },

  "POST /repos/{owner}/{repo}/issues/{issue_number}/labels": (call) => {
    const pull = pullOf(call);
    /** @type {(string | {name: string})[]} */
    const labels = call.body.labels ?? [];
    const names = labels.map((label) => (typeof label === "string" ? label : label.name));
    pulls.addLabels(call.login, pull, names);
    return ok(pull.labels.map(views.label));
  },

  "POST /repos/{owner}/{repo}/pulls/{pull_number}/requested_reviewers": (call) => {
    const pull = pullOf(call);
    pulls.requestReviewers(call.login, pull, call.body.reviewers ?? [], call.body.team_reviewers ?? []);
    return created(views.listedPull(pull));
  },

  "PUT /repos/{owner}/{repo}/pulls/{pull_number}/merge": (call) => {
    const pull = pullOf(call);
    pulls.mergePull(call.login, pull, call.body);
    return ok({ sha: pull.mergeCommit, merged: true, message: "Pull Request successfully merged" });
  },

  "GET /repos/{owner}/{repo}/issues/{issue_number}/comments": (call) => {
    const pull = pullOf(call);
    const matching = pull.issueComments.filter((comment) => isSince(call, comment.createdAt));
    return ok(call.page(matching).map((comment) => views.issueComment(pull, comment)));
  },

  "POST /repos/{owner}/{repo}/issues/{issue_number}/comments": (call) => {
    const pull = pullOf(call);
    reviews.refuseBadBody(call.body.body);
    const comment = { id: nextId(), author: call.login, body: call.body.body, createdAt: nextTime() };
    pull.issueComments.push(comment);
    pulls.markUpdated(pull);
    return created(views.issueComment(pull, comment));
  },

  "GET /repos/{owner}/{repo}/pulls/{pull_number}/reviews": (call) => {
    const pull = pullOf(call);
    const visible = reviews.visibleReviews(pull, call.login);
    return ok(call.page(visible).map((review) => views.review(pull, review)));
  },

  "POST /repos/{owner}/{repo}/pulls/{pull_number}/reviews": (call) => {
    const pull = pullOf(call);
    return ok(views.review(pull, reviews.createReview(call.login, pull, call.body)));
  },

  "PUT /repos/{owner}/{repo}/pulls/{pull_number}/reviews/{review_id}": (call) => {
    const pull = pullOf(call);
    const visible = reviews.visibleReviews(pull, call.login);
    const review = found(visible.find(({ id }) => id === Number(call.path.review_id)));
    requireAuthorOrPush(call.login, review.author, call.repository);
    reviews.refuseBadBody(call.body.body);
    review.body = call.body.body;
    pulls.markUpdated(pull);
    return ok(views.review(pull, review));
  },

  "GET /repos/{owner}/{repo}/pulls/{pull_number}/comments": (call) => {
    const pull = pullOf(call);
    const visible = reviews.visibleComments(pull, call.login);
    const matching = visible.filter((comment) => isSince(call, comment.updatedAt));
    if (call.query.sort === "updated") matching.sort((a, b) => a.updatedAt.localeCompare(b.updatedAt));
    // GitHub ignores a direction that comes without a sort.
    if (call.query.sort && call.query.direction === "desc") matching.reverse();
    return ok(call.page(matching).map((comment) => views.reviewComment(pull, comment)));
  },

  "POST /repos/{owner}/{repo}/pulls/{pull_number}/comments": (call) => {
    const { login, body } = call;
    const pull = pullOf(call);
    const comment = body.in_reply_to
      ? reviews.createReply(login, pull, body.in_reply_to, body.body)
      : reviews.createComment(login, pull, body);
    return created(views.reviewComment(pull, comment));
  },

  "POST /repos/{owner}/{repo}/pulls/{pull_number}/comments/{comment_id}/replies": (call) => {
    const pull = pullOf(call);
    const reply = reviews.createReply(call.login, pull, Number(call.path.comment_id), call.body.body);
    return created(views.reviewComment(pull, reply));
  },

  "PATCH /repos/{owner}/{repo}/pulls/comments/{comment_id}": (call) => {
    const { pull, comment } = commentToChange(call);
    reviews.refuseBadBody(call.body.body);
    comment.body = call.body.body;
    comment.updatedAt = nextTime();
    pulls.markUpdated(pull);
    return ok(views.reviewComment(pull, comment));
  },

  "DELETE /repos/{owner}/{repo}/pulls/comments/{comment_id}": (call) => {
    const { pull, comment } = commentToChange(call);
    pull.reviewComments = pull.reviewComments.filter((other) => other !== comment);
    pulls.markUpdated(pull);
    return { status: 204 };
  },

  "POST /repos/{owner}/{repo}/statuses/{sha}": (call) => {
    const { context = "default", description, target_url: targetUrl } = call.body;
    const report = newReport(call, call.path.sha);
    const status = { ...report, context, description, targetUrl, state: call.body.state };
    state.statuses.push(status);
    return created({ ...views.status(status), creator: views.user(call.login) });
  },

  "GET /repos/{owner}/{repo}/commits/{ref}/status": ({ repository, path, page }) => {
    const commit = commitOf(repository, path.ref, 404);
    const all = state.statuses.filter((item) => item.repository === repository && item.commit === commit);
    const latest = latestByName(all, (status) => status.context);
    return ok({
      sha: commit,
      state: combinedState(latest.map((status) => status.state)),
      total_count: latest.length,
      statuses: page(latest).map(views.status),
      repository: views.repository(repository),
    });
  },

  "POST /repos/{owner}/{repo}/check-runs": (call) => {
    const { name, head_sha, conclusion, output, details_url: detailsUrl } = call.body;
    const report = newReport(call, head_sha);
    // On GitHub a conclusion completes the run, whatever its status says.
    const status = conclusion ? "completed" : (call.body.status ?? "queued");
    if (status === "completed" && !conclusion) throw new Refusal(422, "A conclusion is required");
    const { title, summary, text: log = "" } = output ?? {};
    const workflow = Number(call.body.external_id ?? 0);
    const suite = workflow === 0 ? 0 : nextId();
    const run = { ...report, name, status, conclusion, detailsUrl, title, summary, log, suite, workflow };
    state.checkRuns.push(run);
    return created(views.checkRun(run));
  },

  "GET /repos/{owner}/{repo}/commits/{ref}/check-runs": ({ repository, path, query, page }) => {
    const commit = commitOf(repository, path.ref, 422);
    const all = state.checkRuns.filter((run) => run.repository === repository && run.commit === commit);
    const matching = (query.filter === "all" ? all : latestByName(all, (run) => `${run.suite} ${run.name}`))
      .filter((run) => !query.check_name || run.name === query.check_name)
      .filter((run) => !query.status || run.status === query.status);
    return ok({ total_count: matching.length, check_runs: page(matching).map(views.checkRun) });
  },

  "GET /repos/{owner}/{repo}/actions/runs": ({ repository, query, page }) => {
    const jobs = state.checkRuns.filter((run) => run.repository === repository && run.commit === query.head_sha);
    const runs = latestByName(jobs, (job) => String(job.suite));
    return ok({ total_count: runs.length, workflow_runs: page(runs).map(views.workflowRun) });
  },

  "GET /repos/{owner}/{repo}/actions/jobs/{job_id}/logs": ({ origin, repository, path }) => {
    const runs = state.checkRuns.filter((run) => run.repository === repository);
    const run = found(runs.find(({ id }) => id === Number(path.job_id)));
    return { status: 302, headers: { Location: `${origin}/_logs/${run.id}` } };
  },
};

/** @param {Call} call @param {string} time */
function isSince({ query }, time) {
  return !query.since || Date.parse(time) >= Date.parse(query.since);
}
