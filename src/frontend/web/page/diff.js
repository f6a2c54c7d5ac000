// The diff of a run's changes, or of one phase's.

import { h } from "./dom.js";
import { count, emptyNote, runUrl } from "./parts.js";
import { ServerError, request } from "./server.js";

/** The diff that was last drawn. It costs git some work, so it is fetched again only when the run's status or feed changes. */
let cached = /** @type {{ key: string, content: Content }} */ ({ key: "", content: null });

/** @param {RunContext} context */
export async function diff({ board, query }) {
  const phase = query.get("phase");
  const key = JSON.stringify([board.id, phase, board.status, board.feed.at(-1)?.seq]);
  if (cached.key === key) return cached.content;
  /** @type {Content} */
  let files;
  try {
    files = renderDiff(await request(`runs/${board.id}/diff`, { phase }));
  } catch (error) {
    if (!(error instanceof ServerError)) throw error;
    files = emptyNote(error.message);
  }
  const scope = phase !== null && h("div.title", {}, h("h2.mono", {}, phase), h("a.push", { href: runUrl(board, "diff") }, "The whole run's changes"));
  cached = { key, content: [scope, files] };
  return cached.content;
}

/** @param {Diff} diff */
function renderDiff({ text, is_whole }) {
  const files = text.split(/^diff --git /m).slice(1);
  if (!files.length) return emptyNote("Nothing has changed so far. A phase's own page shows its failed or unfinished work.");
  return [h("p.faint", {}, count(files.length, "file"), !is_whole && ". This is only the first MiB: flow diff prints it all."), files.map(renderFile)];
}

/**
 * Draws one file's changes. A very long diff starts folded.
 * @param {string} text The file's part of the diff, from just after `diff --git`.
 */
function renderFile(text) {
  const start = text.search(/^@@/m);
  const [head, body] = start < 0 ? [text, ""] : [text.slice(0, start), text.slice(start)];
  const name = head.match(/^(?:\+\+\+ b\/|rename to )(.*)/m)?.[1] ?? head.match(/^--- a\/(.*)/m)?.[1] ?? head.split("\n")[0];
  const note = head.match(/^(new file|deleted file|rename from .*|Binary files)/m)?.[1];
  /** @type {Record<string, string>} */
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  // Neighbouring lines of one kind share an element, which keeps a long diff light.
  const blocks = body.match(/^([-+@]).*\n?(?:^\1.*\n?)*|(?:^[^-+@].*\n?)+/gm) ?? [];
  const [added, removed] = [/^\+/gm, /^-/gm].map((mark) => body.match(mark)?.length ?? 0);
  return h(
    "details.file.card",
    { key: name, open: added + removed < 2000 },
    h("summary", {}, h("span.mono", {}, name), h("span.plus", {}, `+${added}`), h("span.minus", {}, `−${removed}`), h("span.faint", {}, note)),
    h("pre", { tabindex: 0 }, blocks.map((lines) => h("span", { class: kinds[lines[0]] }, lines))),
  );
}
