// The routes under /_test, with which a test steers the stand-in and sees what happened.

import { findComment } from "./reviews.js";
import { Refusal, state } from "./state.js";

/** @import { Request } from "./server.js" */

/** @param {any} body @param {string} name @returns {number} */
function wholeNumber(body, name) {
  const value = body?.[name];
  if (!Number.isInteger(value) || value < 0) throw new Error(`${name} must be a whole number`);
  return value;
}

/** @param {Request} request @param {any} body */
export function answerControl({ method, url, report }, body) {
  switch (`${method} ${url.pathname}`) {
    case "GET /_test/violations":
      return state.violations;
    case "GET /_test/requests":
      return state.requests;
    case "POST /_test/fail":
      state.failure = {
        count: wholeNumber(body, "count"),
        status: wholeNumber(body, "status"),
        retryAfter: body.retry_after ?? undefined,
      };
      return {};
    case "POST /_test/settings":
      state.requiredApprovals = wholeNumber(body, "required_approvals");
      return {};
    case "POST /_test/resolve":
      findComment(state.pulls, wholeNumber(body, "comment_id")).comment.thread.resolved = true;
      return {};
    default:
      report("unknown route");
      throw new Refusal(404, "Not Found");
  }
}
