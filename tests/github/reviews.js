// GitHub's rules for reviews and for the threads of comments that they start.

import * as git from "./git.js";
import { markUpdated } from "./pulls.js";
import { Refusal, found, nextId, nextTime } from "./state.js";

/** @import { Pull, Review, Thread } from "./state.js" */
/** @typedef {{path: string, body: string, line?: number, side?: string, start_line?: number, start_side?: string, subject_type?: string}} CommentInput */

/** @type {Record<string, string>} */
const STATE_BY_EVENT = {
  APPROVE: "APPROVED",
  COMMENT: "COMMENTED",
  REQUEST_CHANGES: "CHANGES_REQUESTED",
};

/** @param {string} reason */
const unprocessable = (reason) => new Refusal(422, "Unprocessable Entity", [reason]);

/** @param {string} body */
export function refuseBadBody(body) {
  if (body.trim() === "") throw unprocessable("Body can't be blank");
  if ([...body].length > 65536) throw unprocessable("Body is too long (maximum is 65536 characters)");
}

/** A review that is not yet submitted is private. @param {Review} review @param {string} login */
const isVisible = (review, login) => review.state !== "PENDING" || review.author === login;

/** @param {Pull} pull @param {string} login */
export const visibleReviews = (pull, login) =>
  pull.reviews.filter((review) => isVisible(review, login));

/** @param {Pull} pull @param {string} login */
export const visibleComments = (pull, login) =>
  pull.reviewComments.filter((comment) => isVisible(comment.review, login));

/** @param {Pull[]} pulls @param {number} id */
export function findComment(pulls, id) {
  const candidates = pulls.flatMap((pull) => pull.reviewComments.map((comment) => ({ pull, comment })));
  return found(candidates.find(({ comment }) => comment.id === id));
}

/** @param {git.Hunk} hunk @param {string} side @param {number} line */
function showsLine(hunk, side, line) {
  const start = side === "LEFT" ? hunk.oldStart : hunk.newStart;
  const count = side === "LEFT" ? hunk.oldCount : hunk.newCount;
  return start <= line && line < start + count;
}

/**
 * GitHub takes comments only on lines that the pull request's diff shows.
 * @param {Pull} pull @param {string} commit @param {CommentInput} input
 * @returns {Thread}
 */
function startThread(pull, commit, input) {
  refuseBadBody(input.body);
  const { path, line, side = "RIGHT" } = input;
  if (!["LEFT", "RIGHT"].includes(side)) throw unprocessable("Side must be LEFT or RIGHT");
  const { repository, commit: baseCommit } = pull.base;
  const from = git.mergeBase(repository, baseCommit, commit) ?? baseCommit;
  const hunks = git.hunks(repository, { from, to: commit, path, context: 3 });
  if (hunks.length === 0) throw unprocessable("Path could not be resolved");
  const thread = { commit, path, side, resolved: false };
  if (input.subject_type === "file") return { ...thread, line: null, diffHunk: "" };

  const hunk = line && hunks.find((candidate) => showsLine(candidate, side, line));
  if (!line || !hunk) throw unprocessable("Line could not be resolved");
  if (input.start_line && !showsLine(hunk, input.start_side ?? side, input.start_line)) {
    throw unprocessable("Start line must be part of the same hunk as the line.");
  }
  return { ...thread, line, diffHunk: hunk.text };
}

/**
 * Follows a thread's line to the pull request's head.
 * @param {Pull} pull @param {Thread} thread
 * @returns {number | null} Nothing once a later commit has changed the line, which outdates the thread.
 */
export function currentLine(pull, { commit, path, line, side }) {
  if (line === null || side === "LEFT" || commit === pull.head.commit) return line;
  const diff = { from: commit, to: pull.head.commit, path, context: 0 };
  const changes = git.hunks(pull.base.repository, diff);
  if (changes.some((hunk) => showsLine(hunk, "LEFT", line))) return null;
  const changesAbove = changes.filter((hunk) => hunk.oldStart < line);
  return changesAbove.reduce((moved, hunk) => moved + hunk.newCount - hunk.oldCount, line);
}

/** @param {string} login @param {Pull} pull @param {Pick<Review, "state" | "body" | "commit">} fields */
function addReview(login, pull, fields) {
  const review = { id: nextId(), author: login, createdAt: nextTime(), ...fields };
  pull.reviews.push(review);
  if (review.state !== "PENDING") {
    pull.requestedReviewers = pull.requestedReviewers.filter((reviewer) => reviewer !== login);
    markUpdated(pull);
  }
  return review;
}

/** @param {Pull} pull @param {Review} review @param {Thread} thread @param {string} body */
function addComment(pull, review, thread, body) {
  const { createdAt } = review;
  const comment = { id: nextId(), review, thread, body, createdAt, updatedAt: createdAt };
  pull.reviewComments.push(comment);
  return comment;
}

/** @param {Pull} pull @param {string} [commit] */
function reviewedCommit(pull, commit = pull.head.commit) {
  if (git.findCommit(pull.base.repository, commit) !== commit) {
    throw unprocessable("The commitOID is not part of the pull request");
  }
  return commit;
}

/**
 * @param {string} login
 * @param {Pull} pull
 * @param {{event?: string, body?: string, commit_id?: string, comments?: CommentInput[]}} input
 */
export function createReview(login, pull, { event, body = "", commit_id, comments = [] }) {
  if (login === pull.author && event === "APPROVE") {
    throw unprocessable("Can not approve your own pull request");
  }
  if (login === pull.author && event === "REQUEST_CHANGES") {
    throw unprocessable("Can not request changes on your own pull request");
  }
  const needsBody = event !== undefined && event !== "APPROVE" && comments.length === 0;
  if (needsBody || body !== "") refuseBadBody(body);
  const commit = reviewedCommit(pull, commit_id);
  // One bad comment refuses the whole review, so all are checked before anything is stored.
  const threads = comments.map((comment) => startThread(pull, commit, comment));
  const state = event ? STATE_BY_EVENT[event] : "PENDING";
  const review = addReview(login, pull, { state, body, commit });
  threads.forEach((thread, index) => addComment(pull, review, thread, comments[index].body));
  return review;
}

/** @param {string} login @param {Pull} pull @param {CommentInput & {commit_id: string}} input */
export function createComment(login, pull, input) {
  const commit = reviewedCommit(pull, input.commit_id);
  const thread = startThread(pull, commit, input);
  const review = addReview(login, pull, { state: "COMMENTED", body: "", commit });
  return addComment(pull, review, thread, input.body);
}

/** @param {string} login @param {Pull} pull @param {number} commentId @param {string} body */
export function createReply(login, pull, commentId, body) {
  const { comment } = findComment([pull], commentId);
  refuseBadBody(body);
  const review = addReview(login, pull, { state: "COMMENTED", body: "", commit: pull.head.commit });
  return addComment(pull, review, comment.thread, body);
}
