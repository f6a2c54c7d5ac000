// GitHub's rules for opening, changing and merging pull requests.

import * as git from "./git.js";
import { REPOSITORIES, Refusal, WEB, canPush, nextId, nextTime, ownerOf } from "./state.js";
import { requireAuthorOrPush, requirePush, state } from "./state.js";

/** @import { Pull } from "./state.js" */

/** @param {string} repository */
export const pullsOf = (repository) =>
  state.pulls.filter((pull) => pull.base.repository === repository);

/** @param {Pull} pull */
export const addressOf = (pull) => `${WEB}/${pull.base.repository}/pull/${pull.number}`;

/** @param {{repository: string, branch: string}} side */
export const labelOf = (side) => `${ownerOf(side.repository)}:${side.branch}`;

/** @param {Pull} pull */
export function markUpdated(pull) {
  pull.updatedAt = nextTime();
}

/** @param {string} message */
const invalid = (message) =>
  new Refusal(422, "Validation Failed", [{ resource: "PullRequest", code: "custom", message }]);

/** Brings open pull requests up to date with whatever has been pushed. */
export function followPushes() {
  const openPulls = state.pulls.filter((pull) => !pull.closedAt);
  if (openPulls.length === 0) return;
  const tips = new Map(REPOSITORIES.map((repository) => [repository, git.branchTips(repository)]));
  for (const pull of openPulls) {
    const head = tips.get(pull.head.repository)?.get(pull.head.branch);
    const base = tips.get(pull.base.repository)?.get(pull.base.branch);
    if (!head || !base) {
      // GitHub closes a pull request when either of its branches is deleted.
      close(pull);
      continue;
    }
    if (head !== pull.head.commit) moveHead(pull, head);
    if (base !== pull.base.commit) moveBase(pull, base);
  }
}

/** @param {Pull} pull @param {string} commit */
function moveHead(pull, commit) {
  git.copyCommit(pull.base.repository, pull.head.repository, commit);
  git.setReference(pull.base.repository, `refs/pull/${pull.number}/head`, commit);
  pull.head.commit = commit;
  markUpdated(pull);
}

/** @param {Pull} pull @param {string} commit */
function moveBase(pull, commit) {
  if (git.mergeBase(pull.base.repository, commit, pull.head.commit) === pull.head.commit) {
    // GitHub counts a pull request as merged once its head is pushed to its base.
    pull.mergeCommit = commit;
    close(pull);
  } else {
    pull.base.commit = commit;
  }
}

/** @param {Pull} pull */
function close(pull) {
  markUpdated(pull);
  pull.closedAt = pull.updatedAt;
}

/** @param {string | undefined} repository @param {string} branch @param {"Head" | "Base"} role */
function findSide(repository, branch, role) {
  const commit = repository && git.branchTips(repository).get(branch);
  if (!repository || !commit) throw invalid(`${role} ref must be a branch`);
  return { repository, branch, commit };
}

/** @param {Pull["head"]} head @param {Pull["base"]} base */
function refuseDuplicate(head, base) {
  const exists = pullsOf(base.repository).some(
    (pull) =>
      !pull.closedAt && labelOf(pull.head) === labelOf(head) && pull.base.branch === base.branch,
  );
  if (exists) throw invalid(`A pull request already exists for ${labelOf(head)}.`);
}

/** @param {{title?: string, body?: string | null}} text */
function refuseBadText({ title, body }) {
  if (title?.trim() === "") throw invalid("Title can't be blank");
  if ([...(title ?? "")].length > 256) throw invalid("Title is too long (maximum is 256 characters)");
  if ([...(body ?? "")].length > 65536) throw invalid("Body is too long (maximum is 65536 characters)");
}

/**
 * @param {string} login
 * @param {string} repository
 * @param {{head: string, base: string, title?: string, body?: string, draft?: boolean}} input
 */
export function openPull(login, repository, input) {
  const title = input.title ?? "";
  refuseBadText({ title, body: input.body });
  const [headOwner, headBranch] = input.head.includes(":")
    ? input.head.split(":")
    : [ownerOf(repository), input.head];
  const headRepository = REPOSITORIES.find((name) => ownerOf(name) === headOwner);
  const head = findSide(headRepository, headBranch, "Head");
  const base = findSide(repository, input.base, "Base");
  refuseDuplicate(head, base);

  git.copyCommit(repository, head.repository, head.commit);
  const shared = git.mergeBase(repository, base.commit, head.commit);
  if (!shared) throw invalid(`The ${head.branch} branch has no history in common with ${base.branch}`);
  if (shared === head.commit) throw invalid(`No commits between ${base.branch} and ${head.branch}`);

  const createdAt = nextTime();
  /** @type {Pull} */
  const pull = {
    id: nextId(),
    number: pullsOf(repository).length + 1,
    author: login,
    title,
    body: input.body ?? "",
    draft: input.draft ?? false,
    head,
    base,
    labels: [],
    requestedReviewers: [],
    issueComments: [],
    reviews: [],
    reviewComments: [],
    createdAt,
    updatedAt: createdAt,
    closedAt: null,
    mergeCommit: null,
  };
  git.setReference(repository, `refs/pull/${pull.number}/head`, head.commit);
  state.pulls.push(pull);
  return pull;
}

/**
 * @param {string} login
 * @param {Pull} pull
 * @param {{title?: string, body?: string, base?: string, state?: string}} changes
 */
export function editPull(login, pull, changes) {
  requireAuthorOrPush(login, pull.author, pull.base.repository);
  refuseBadText(changes);
  if (changes.base && changes.base !== pull.base.branch) {
    if (pull.closedAt) throw invalid("Cannot change the base branch of a closed pull request.");
    const base = findSide(pull.base.repository, changes.base, "Base");
    refuseDuplicate(pull.head, base);
    pull.base = base;
  }
  if (changes.state === "open" && pull.closedAt) reopen(pull);
  if (changes.state === "closed" && !pull.closedAt) close(pull);
  pull.title = changes.title ?? pull.title;
  pull.body = changes.body ?? pull.body;
  markUpdated(pull);
}

/** @param {Pull} pull */
function reopen(pull) {
  if (pull.mergeCommit) throw invalid("state cannot be changed. The pull request has been merged.");
  const head = findSide(pull.head.repository, pull.head.branch, "Head");
  refuseDuplicate(head, pull.base);
  pull.closedAt = null;
  followPushes();
}

/** @param {string} login @param {Pull} pull @param {string[]} names */
export function addLabels(login, pull, names) {
  requirePush(login, pull.base.repository);
  // GitHub creates a label that does not exist yet.
  state.labels = [...new Set([...state.labels, ...names])];
  pull.labels = [...new Set([...pull.labels, ...names])];
  markUpdated(pull);
}

/** @param {string} login @param {Pull} pull @param {string[]} reviewers @param {string[]} teams */
export function requestReviewers(login, pull, reviewers, teams) {
  const repository = pull.base.repository;
  requirePush(login, repository);
  if (reviewers.includes(pull.author)) {
    throw new Refusal(422, "Review cannot be requested from pull request author.");
  }
  // The organization has no teams, so every team is unknown.
  if (teams.length > 0 || reviewers.some((reviewer) => !canPush(reviewer, repository))) {
    throw new Refusal(422, "Reviews may only be requested from collaborators.");
  }
  pull.requestedReviewers = [...new Set([...pull.requestedReviewers, ...reviewers])];
  markUpdated(pull);
}

/** Only the latest verdict of each person who can push counts. @param {Pull} pull */
function lacksApprovals(pull) {
  const verdicts = pull.reviews
    .filter((review) => canPush(review.author, pull.base.repository))
    .filter((review) => ["APPROVED", "CHANGES_REQUESTED"].includes(review.state));
  const latest = new Map(verdicts.map((review) => [review.author, review.state]));
  const approvals = [...latest.values()].filter((verdict) => verdict === "APPROVED");
  return approvals.length < state.requiredApprovals;
}

/** @param {Pull} pull */
const mergedTreeOf = (pull) =>
  git.mergedTree(pull.base.repository, pull.base.commit, pull.head.commit);

/** @param {Pull} pull */
export function mergeableState(pull) {
  if (!mergedTreeOf(pull)) return "dirty";
  return lacksApprovals(pull) ? "blocked" : "clean";
}

/**
 * @param {string} login
 * @param {Pull} pull
 * @param {{sha?: string, merge_method?: string, commit_title?: string, commit_message?: string}} input
 */
export function mergePull(login, pull, input) {
  const { repository, branch, commit: baseCommit } = pull.base;
  requirePush(login, repository);
  if (pull.closedAt) throw new Refusal(405, "Pull Request is not mergeable");
  if (input.sha !== undefined && input.sha !== pull.head.commit) {
    throw new Refusal(409, "Head branch was modified. Review and try the merge again.");
  }
  if (input.merge_method === "rebase") {
    throw new Refusal(405, "Rebase merges are not allowed on this repository.");
  }
  if (pull.draft) throw new Refusal(405, "Pull Request is still a draft");
  const tree = mergedTreeOf(pull);
  if (!tree) throw new Refusal(405, "Pull Request is not mergeable");
  if (lacksApprovals(pull)) {
    const needed = `At least ${state.requiredApprovals} approving review is required`;
    throw new Refusal(405, `${needed} by reviewers with write access.`);
  }

  const squash = input.merge_method === "squash";
  const parents = squash ? [baseCommit] : [baseCommit, pull.head.commit];
  const usualTitle = squash
    ? `${pull.title} (#${pull.number})`
    : `Merge pull request #${pull.number} from ${labelOf(pull.head).replace(":", "/")}`;
  const message = `${input.commit_title ?? usualTitle}\n\n${input.commit_message ?? pull.title}`;
  const commit = git.commitTree(repository, tree, parents, message);
  git.setReference(repository, `refs/heads/${branch}`, commit, baseCommit);
  pull.mergeCommit = commit;
  close(pull);
}
