// A small virtual DOM: `h` describes elements, and `patch` makes the page match the description.
// Text only ever becomes text nodes, so nothing that an agent wrote is read as markup.

const SVG_TAGS = new Set(["svg", "path"]);
const FIELD_TAGS = new Set(["input", "select", "textarea"]);

/**
 * The description that each element was last updated to match.
 * @type {WeakMap<Node, VirtualNode>}
 */
const lastDrawn = new WeakMap();

/** Calls the `onnear` listener of an element when that comes close to the visible part of the page. */
const nearness = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) Reflect.get(target, "onnear")?.();
    }
  },
  { rootMargin: "600px" },
);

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
  if (Array.isArray(content)) {
    for (const part of content) flatten(part, into);
  } else if (typeof content === "number") {
    into.push(String(content));
  } else if (content) {
    into.push(content);
  }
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
  const matchKey = (virtualNode) =>
    typeof virtualNode === "object"
      ? `${virtualNode.tag} ${virtualNode.props.key ?? virtualNode.props.class?.toString().split(" ")[0]}`
      : "";
  /** @type {Map<string, ChildNode[]>} */
  const reusable = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const name = matchKey(lastDrawn.get(node));
    reusable.get(name)?.push(node) ?? reusable.set(name, [node]);
  }
  const nodes = virtualNodes.map((virtualNode) => update(reusable.get(matchKey(virtualNode))?.pop(), virtualNode));
  for (const unused of [...reusable.values()].flat()) unused.remove();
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
  // A view keeps the description of a large part that has not changed, which makes this quick.
  if (node && lastDrawn.get(node) === virtualNode) return node;
  const { tag, props } = virtualNode;
  const isField = FIELD_TAGS.has(tag);
  node ??= SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const element = /** @type {HTMLElement} */ (node);
  const oldProps = lastDrawn.get(element)?.props ?? {};
  for (const name in { ...oldProps, ...props }) {
    const value = props[name];
    if (value === oldProps[name] || name === "key" || (name === "value" && isField)) continue;
    if (name === "onnear" && value) nearness.observe(element);
    if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (name === "style") Object.assign(element.style, value);
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  lastDrawn.set(element, virtualNode);
  // An element marked `data-follows` stays scrolled to its end as it grows, unless the user has scrolled up.
  const wasAtEnd = props["data-follows"] && element.scrollTop + element.clientHeight >= element.scrollHeight - 8;
  patch(element, virtualNode.children);
  // A field's attribute gives only its first value, and a select takes a value only once it has its options.
  if (isField && Reflect.get(element, "value") !== props.value) Reflect.set(element, "value", props.value);
  if (wasAtEnd) requestAnimationFrame(() => element.scrollTo(0, element.scrollHeight));
  return element;
}
