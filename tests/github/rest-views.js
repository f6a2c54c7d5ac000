// Shows stored things as the REST API does. samples.js adds the fields left out here.

import { addressOf, labelOf, mergeableState } from "./pulls.js";
import { currentLine } from "./reviews.js";
import { API, FORK, LOGINS, REPOSITORIES, UPSTREAM, WEB, canPush, ownerOf, state } from "./state.js";

/** @import { CheckRun, IssueComment, Pull, Review, ReviewComment, Status } from "./state.js" */

/** @param {string} login */
export function user(login) {
  const type = LOGINS.includes(login) ? "User" : "Organization";
  return { login, id: LOGINS.indexOf(login) + 2, type, html_url: `${WEB}/${login}` };
}

/** @param {string} name */
export const label = (name) => ({ id: state.labels.indexOf(name) + 1, name, color: "ededed" });

/** @param {string} fullName */
export const repository = (fullName) => ({
  id: REPOSITORIES.indexOf(fullName) + 1,
  name: fullName.split("/")[1],
  full_name: fullName,
  owner: user(ownerOf(fullName)),
  fork: fullName === FORK,
  url: `${API}/repos/${fullName}`,
  html_url: `${WEB}/${fullName}`,
});

/** @param {string} fullName */
const repositoryWithSettings = (fullName) => ({
  ...repository(fullName),
  clone_url: `${WEB}/${fullName}.git`,
  default_branch: "main",
  allow_merge_commit: true,
  allow_squash_merge: true,
  allow_rebase_merge: false,
});

/** @param {string} fullName @param {string} login */
export function fullRepository(fullName, login) {
  const push = canPush(login, fullName);
  return {
    ...repositoryWithSettings(fullName),
    parent: fullName === FORK ? repositoryWithSettings(UPSTREAM) : undefined,
    permissions: { admin: login === ownerOf(fullName), push, triage: push, pull: true },
  };
}

/** @param {Pull} pull @param {string} login */
const authorship = (pull, login) => ({
  user: user(login),
  author_association: canPush(login, pull.base.repository) ? "COLLABORATOR" : "NONE",
});

/** @param {Pull["head"]} side */
const pullSide = (side) => ({
  label: labelOf(side),
  ref: side.branch,
  sha: side.commit,
  user: user(ownerOf(side.repository)),
  repo: repositoryWithSettings(side.repository),
});

/** @param {Pull} pull */
const apiAddressOf = (pull) => `${API}/repos/${pull.base.repository}/pulls/${pull.number}`;

/** @param {Pull} pull */
export const listedPull = (pull) => ({
  ...authorship(pull, pull.author),
  id: pull.id,
  node_id: `PR_${pull.id}`,
  number: pull.number,
  url: apiAddressOf(pull),
  html_url: addressOf(pull),
  state: pull.closedAt ? "closed" : "open",
  title: pull.title,
  // GitHub gives null for an empty description.
  body: pull.body || null,
  draft: pull.draft,
  head: pullSide(pull.head),
  base: pullSide(pull.base),
  labels: pull.labels.map(label),
  requested_reviewers: pull.requestedReviewers.map(user),
  requested_teams: [],
  created_at: pull.createdAt,
  updated_at: pull.updatedAt,
  closed_at: pull.closedAt,
  merged_at: pull.mergeCommit ? pull.closedAt : null,
  merge_commit_sha: pull.mergeCommit,
});

/** @param {Pull} pull */
export function fullPull(pull) {
  const mergeable = mergeableState(pull);
  return {
    ...listedPull(pull),
    merged: pull.mergeCommit !== null,
    mergeable: mergeable !== "dirty",
    mergeable_state: mergeable,
    comments: pull.issueComments.length,
    review_comments: pull.reviewComments.length,
  };
}

/** @param {Pull} pull @param {IssueComment} comment */
export const issueComment = (pull, comment) => ({
  ...authorship(pull, comment.author),
  id: comment.id,
  body: comment.body,
  html_url: `${addressOf(pull)}#issuecomment-${comment.id}`,
  created_at: comment.createdAt,
  updated_at: comment.createdAt,
});

/** @param {Pull} pull @param {Review} stored */
export const review = (pull, stored) => ({
  ...authorship(pull, stored.author),
  id: stored.id,
  body: stored.body,
  state: stored.state,
  commit_id: stored.commit,
  html_url: `${addressOf(pull)}#pullrequestreview-${stored.id}`,
  pull_request_url: apiAddressOf(pull),
  submitted_at: stored.state === "PENDING" ? undefined : stored.createdAt,
});

/** @param {Pull} pull @param {ReviewComment} comment */
export function reviewComment(pull, comment) {
  const { thread } = comment;
  const first = pull.reviewComments.find((other) => other.thread === thread);
  const line = currentLine(pull, thread);
  return {
    ...authorship(pull, comment.review.author),
    id: comment.id,
    pull_request_review_id: comment.review.id,
    in_reply_to_id: first === comment ? undefined : first?.id,
    body: comment.body,
    path: thread.path,
    side: thread.side,
    // The published schema does not allow null for these two.
    line: line ?? undefined,
    original_line: thread.line ?? undefined,
    diff_hunk: thread.diffHunk,
    commit_id: line === null ? thread.commit : pull.head.commit,
    original_commit_id: thread.commit,
    html_url: `${addressOf(pull)}#discussion_r${comment.id}`,
    pull_request_url: apiAddressOf(pull),
    created_at: comment.createdAt,
    updated_at: comment.updatedAt,
  };
}

/** @param {Status} stored */
export const status = (stored) => ({
  id: stored.id,
  context: stored.context,
  state: stored.state,
  description: stored.description,
  target_url: stored.targetUrl,
  created_at: stored.createdAt,
  updated_at: stored.createdAt,
});

/** @param {CheckRun} run */
export function checkRun(run) {
  const address = `${WEB}/${run.repository}/actions/runs/${run.id}/job/${run.id}`;
  return {
    id: run.id,
    name: run.name,
    head_sha: run.commit,
    status: run.status,
    conclusion: run.conclusion,
    html_url: address,
    details_url: run.detailsUrl ?? address,
    started_at: run.createdAt,
    completed_at: run.status === "completed" ? run.createdAt : null,
    // GitHub Actions keeps a job's text in its log, never in the check run.
    output: { title: run.title, summary: run.summary, text: null },
    app: { slug: "github-actions", name: "GitHub Actions" },
    check_suite: { id: run.suite },
  };
}

/** @param {CheckRun} job */
export function workflowRun(job) {
  return { id: job.suite, check_suite_id: job.suite, workflow_id: job.workflow, event: "pull_request" };
}
