// A small virtual DOM: `h` describes elements, and `patch` makes the page match the description.
// Text only ever becomes text nodes, so nothing that an agent wrote is read as markup.

const SVG_TAGS = new Set(["svg", "path"]);

/**
 * The description that each element was last updated to match.
 * @type {WeakMap<Node, VirtualNode>}
 */
const lastDrawn = new WeakMap();

/**
 * Describes an element.
 * @param {string} selector A tag, with its classes after dots, such as `span.badge.warn`.
 * @param {Props} props
 * @param {...Content} content
 * @returns {VirtualNode}
 */
export function h(selector, props, ...content) {
  const [tag, ...classes] = selector.split(".");
  if (props.class) classes.push(String(props.class));
  return { tag, props: { ...props, class: classes.join(" ") || null }, children: flatten(content, []) };
}

/**
 * Adds nested content to a flat list, leaving out whatever draws nothing.
 * @param {Content} content
 * @param {(VirtualNode | string)[]} into
 */
function flatten(content, into) {
  if (Array.isArray(content)) content.forEach((part) => flatten(part, into));
  else if (typeof content === "number") into.push(String(content));
  else if (content) into.push(content);
  return into;
}

/**
 * Makes the children of an element match their descriptions.
 * It changes only what differs, so that focus, scrolling, selection and half-typed answers outlive an update.
 * @param {Element} parent
 * @param {(VirtualNode | string)[]} virtualNodes
 */
export function patch(parent, virtualNodes) {
  /**
   * An existing node is reused for a description with the same tag, and the same key or else the same first class.
   * @param {VirtualNode | string | undefined} virtualNode
   */
  const matchKey = (virtualNode) => (typeof virtualNode === "object" ? `${virtualNode.tag} ${virtualNode.props.key ?? virtualNode.props.class?.toString().split(" ")[0]}` : "");
  /** @type {Map<string, ChildNode[]>} */
  const reusable = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const name = matchKey(lastDrawn.get(node));
    reusable.get(name)?.push(node) ?? reusable.set(name, [node]);
  }
  const nodes = virtualNodes.map((virtualNode) => update(reusable.get(matchKey(virtualNode))?.pop(), virtualNode));
  reusable.forEach((unused) => unused.forEach((node) => node.remove()));
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Makes a node match its description, and creates the node if there is none to reuse.
 * @param {ChildNode | undefined} node
 * @param {VirtualNode | string} virtualNode
 * @returns {ChildNode}
 */
function update(node, virtualNode) {
  if (typeof virtualNode === "string") {
    node ??= document.createTextNode(virtualNode);
    if (node.nodeValue !== virtualNode) node.nodeValue = virtualNode;
    return node;
  }
  const { tag, props } = virtualNode;
  node ??= SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const element = /** @type {HTMLElement} */ (node);
  const oldProps = lastDrawn.get(element)?.props ?? {};
  for (const name in { ...oldProps, ...props }) {
    const value = props[name];
    if (value === oldProps[name] || name === "key") continue;
    if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (name === "style") Object.assign(element.style, value);
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  lastDrawn.set(element, virtualNode);
  // An element marked `data-follows` stays scrolled to its end as it grows, unless the user has scrolled up.
  const wasAtEnd = props["data-follows"] && element.scrollTop + element.clientHeight >= element.scrollHeight - 8;
  patch(element, virtualNode.children);
  if (wasAtEnd) requestAnimationFrame(() => (element.scrollTop = element.scrollHeight));
  return element;
}
