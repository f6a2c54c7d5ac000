// Shows stored things as the GraphQL API does. A field that is a function is called with its arguments.

import { addressOf, editPull, openPull, pullsOf } from "./pulls.js";
import { currentLine, visibleComments, visibleReviews } from "./reviews.js";
import { FORK, LOGINS, PAGE_SIZE, REPOSITORIES, Refusal, UPSTREAM, WEB } from "./state.js";
import { canPush, ownerOf, pushersOf, state } from "./state.js";

/** @import { Pull, Review, ReviewComment } from "./state.js" */
/** @typedef {{first?: number, last?: number, after?: string, before?: string}} Paging */
/** @typedef {{states?: string[], headRefName?: string, baseRefName?: string, orderBy?: {direction: string}}} PullFilter */

const LARGEST_PAGE = 100;

/** Makes a paged field. A cursor is the item's index. @param {unknown[]} items @param {number} [pageSize] */
function connection(items, pageSize = LARGEST_PAGE) {
  return (/** @type {Paging} */ { first, last, after, before }) => {
    const asked = first ?? last;
    if (asked === undefined || asked < 0 || asked > LARGEST_PAGE) {
      throw new Error(`A connection needs a \`first\` or \`last\` of at most ${LARGEST_PAGE}.`);
    }
    const size = Math.min(asked, pageSize);
    let start = after ? Number(after) + 1 : 0;
    let end = before ? Number(before) : items.length;
    if (Number.isNaN(start + end)) throw new Error("The cursor is not valid.");
    if (first === undefined) start = Math.max(start, end - size);
    else end = Math.min(end, start + size);
    const nodes = items.slice(start, end);
    const pageInfo = {
      hasPreviousPage: start > 0,
      hasNextPage: end < items.length,
      startCursor: nodes.length > 0 ? String(start) : null,
      endCursor: nodes.length > 0 ? String(end - 1) : null,
    };
    return { nodes, pageInfo, totalCount: items.length };
  };
}

/** @template T @param {T | undefined} value @param {string} description @returns {T} */
function resolved(value, description) {
  if (value === undefined) throw new Refusal(404, `Could not resolve to ${description}.`);
  return value;
}

/** @param {string} login */
function actor(login) {
  return { __typename: LOGINS.includes(login) ? "User" : "Organization", id: `U_${login}`, login };
}

/** @param {string} name */
const label = (name) => ({ id: `LA_${name}`, name, color: "ededed" });

/** @param {Pull} pull */
function stateOf(pull) {
  if (pull.mergeCommit) return "MERGED";
  return pull.closedAt ? "CLOSED" : "OPEN";
}

/** @param {Pull} pull @param {Review} stored @param {string} viewer */
const review = (pull, stored, viewer) => ({
  fullDatabaseId: String(stored.id),
  body: stored.body,
  state: stored.state,
  author: actor(stored.author),
  viewerDidAuthor: stored.author === viewer,
  authorCanPushToRepository: canPush(stored.author, pull.base.repository),
});

/** @param {Pull} pull @param {ReviewComment} comment @param {string} viewer */
const reviewComment = (pull, comment, viewer) => ({
  fullDatabaseId: String(comment.id),
  body: comment.body,
  state: comment.review.state === "PENDING" ? "PENDING" : "SUBMITTED",
  author: actor(comment.review.author),
  viewerDidAuthor: comment.review.author === viewer,
  pullRequestReview: review(pull, comment.review, viewer),
});

/** @param {Pull} pull @param {string} viewer */
function reviewThreads(pull, viewer) {
  const comments = visibleComments(pull, viewer);
  const threads = new Set(comments.map((comment) => comment.thread));
  return [...threads].map((thread) => {
    const own = comments.filter((comment) => comment.thread === thread);
    return {
      isResolved: thread.resolved,
      isOutdated: () => thread.line !== null && currentLine(pull, thread) === null,
      path: thread.path,
      line: () => currentLine(pull, thread),
      originalLine: thread.line,
      diffSide: thread.side,
      comments: connection(own.map((comment) => reviewComment(pull, comment, viewer))),
    };
  });
}

/** @param {Pull} pull @param {string} viewer */
function pullRequest(pull, viewer) {
  const reviews = visibleReviews(pull, viewer).map((stored) => review(pull, stored, viewer));
  const requests = pull.requestedReviewers.map((login) => ({ requestedReviewer: actor(login) }));
  return {
    id: `PR_${pull.id}`,
    number: pull.number,
    url: addressOf(pull),
    title: pull.title,
    body: pull.body,
    state: stateOf(pull),
    closed: pull.closedAt !== null,
    merged: pull.mergeCommit !== null,
    isDraft: pull.draft,
    author: actor(pull.author),
    createdAt: pull.createdAt,
    updatedAt: pull.updatedAt,
    baseRefName: pull.base.branch,
    baseRefOid: pull.base.commit,
    headRefName: pull.head.branch,
    headRefOid: pull.head.commit,
    headRepository: () => repository(pull.head.repository, viewer),
    headRepositoryOwner: actor(ownerOf(pull.head.repository)),
    isCrossRepository: pull.head.repository !== pull.base.repository,
    maintainerCanModify: false,
    assignees: connection([]),
    assignedActors: connection([]),
    projectCards: connection([]),
    projectItems: connection([]),
    labels: connection(pull.labels.map(label)),
    reviewRequests: connection(requests),
    reviews: connection(reviews, PAGE_SIZE),
    reviewThreads: connection(reviewThreads(pull, viewer), PAGE_SIZE),
  };
}

/** @param {string} fullName @param {string} viewer @returns {object} */
function repository(fullName, viewer) {
  return {
    id: `R_${fullName}`,
    name: fullName.split("/")[1],
    nameWithOwner: fullName,
    owner: actor(ownerOf(fullName)),
    url: `${WEB}/${fullName}`,
    sshUrl: `git@github.localhost:${fullName}.git`,
    isPrivate: false,
    isFork: fullName === FORK,
    parent: fullName === FORK ? repository(UPSTREAM, viewer) : null,
    hasIssuesEnabled: true,
    hasWikiEnabled: false,
    mergeCommitAllowed: true,
    squashMergeAllowed: true,
    rebaseMergeAllowed: false,
    viewerPermission: canPush(viewer, fullName) ? "WRITE" : "READ",
    defaultBranchRef: { name: "main" },
    labels: connection(state.labels.map(label)),
    assignableUsers: connection(pushersOf(fullName).map(actor)),

    /** @param {{number: number}} args */
    pullRequest({ number }) {
      const pull = pullsOf(fullName).find((candidate) => candidate.number === number);
      return pullRequest(resolved(pull, `a PullRequest with the number of ${number}`), viewer);
    },

    /** @param {PullFilter & Paging} args */
    pullRequests({ states, headRefName, baseRefName, orderBy, ...paging }) {
      const matching = pullsOf(fullName)
        .filter((pull) => !states || states.includes(stateOf(pull)))
        .filter((pull) => !headRefName || pull.head.branch === headRefName)
        .filter((pull) => !baseRefName || pull.base.branch === baseRefName);
      if (orderBy?.direction === "DESC") matching.reverse();
      return connection(matching.map((pull) => pullRequest(pull, viewer)))(paging);
    },
  };
}

/** The fields that a query or a mutation starts from. @param {string} viewer */
export const root = (viewer) => ({
  viewer: actor(viewer),

  /** @param {{owner: string, name: string}} args */
  repository({ owner, name }) {
    const wanted = `${owner}/${name}`;
    const fullName = REPOSITORIES.find((candidate) => candidate === wanted.toLowerCase());
    return repository(resolved(fullName, `a Repository with the name '${wanted}'`), viewer);
  },

  /** @param {{input: {repositoryId: string, headRefName: string, baseRefName: string}}} args */
  createPullRequest({ input: { repositoryId, headRefName, baseRefName, ...details } }) {
    const match = REPOSITORIES.find((fullName) => `R_${fullName}` === repositoryId);
    const fullName = resolved(match, `a node with the global id of '${repositoryId}'`);
    const pull = openPull(viewer, fullName, { ...details, head: headRefName, base: baseRefName });
    return { pullRequest: pullRequest(pull, viewer) };
  },

  /** @param {{input: {pullRequestId: string, title?: string, body?: string, baseRefName?: string, state?: string}}} args */
  updatePullRequest({ input }) {
    const match = state.pulls.find(({ id }) => `PR_${id}` === input.pullRequestId);
    const pull = resolved(match, `a node with the global id of '${input.pullRequestId}'`);
    const { title, body, baseRefName: base } = input;
    editPull(viewer, pull, { title, body, base, state: input.state?.toLowerCase() });
    return { pullRequest: pullRequest(pull, viewer) };
  },
});
