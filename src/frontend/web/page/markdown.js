// Draws the trees that the server makes of Markdown and of code. Every piece of text stays a text node.

import { h } from "./dom.js";

/** @type {Record<string, string>} */
const TAGS = {
  paragraph: "p",
  quote: "blockquote",
  bullets: "ul",
  item: "li",
  row: "tr",
  cell: "td",
  emphasis: "em",
  strong: "strong",
  struck: "s",
  literal: "code",
  rule: "hr",
};

/**
 * The coloured pieces of one line of code.
 * @param {Span[]} spans
 */
export const coloured = (spans) =>
  spans.map(([token, text]) => (token === "plain" ? text : h(`span.token-${token}`, {}, text)));

/** @param {MarkdownNode[]} nodes */
export const markdown = (nodes) => h("div.markdown", {}, nodes.map(drawNode));

/**
 * @param {MarkdownNode} node
 * @returns {Content}
 */
function drawNode(node) {
  if (typeof node === "string") return node;
  if ("lines" in node)
    return h(
      "pre",
      {},
      node.lines.map((spans) => [coloured(spans), "\n"]),
    );
  const children = node.children.map(drawNode);
  switch (node.kind) {
    case "heading":
      // The page's own headings take the first two levels.
      return h(`h${Math.min(6, 2 + (node.level ?? 1))}`, {}, children);
    case "numbers":
      return h("ol", { start: node.start }, children);
    case "table":
      return h("div.scrolls", { tabindex: 0 }, h("table", {}, children));
    case "head_row":
      return h(
        "tr",
        {},
        node.children.map((cell) => h("th", { scope: "col" }, childrenOf(cell))),
      );
    case "link":
      // A link's words can hide where it leads, so its host is shown after them.
      return [
        h("a", { href: node.url, rel: "noreferrer", target: "_blank", title: node.url }, children),
        h("span.faint", {}, ` (${URL.parse(node.url ?? "")?.host ?? node.url})`),
      ];
    default:
      return h(TAGS[node.kind] ?? "span", {}, children);
  }
}

/** @param {MarkdownNode} node */
const childrenOf = (node) => (typeof node === "object" && "children" in node ? node.children.map(drawNode) : null);
