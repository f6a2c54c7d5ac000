// Builds the page from plain values. Text only ever becomes text nodes, so nothing that an agent wrote is markup.

const SVG_TAGS = new Set(["svg", "path"]);

/** @type {WeakMap<Node, Sketch>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag, and its classes after dots.
 * @param {Props} props
 * @param {...Content} content
 * @returns {Sketch}
 */
export function h(selector, props, ...content) {
  const [tag, ...classes] = selector.split(".");
  if (props.class) classes.push(String(props.class));
  return { tag, props: { ...props, class: classes.join(" ") || null }, children: flatten(content, []) };
}

/**
 * @param {Content} content
 * @param {(Sketch | string)[]} into
 */
function flatten(content, into) {
  if (Array.isArray(content)) content.forEach((part) => flatten(part, into));
  else if (typeof content === "number") into.push(String(content));
  else if (content) into.push(content);
  return into;
}

/**
 * Changes only what differs, so that focus, scrolling, selection and half-typed answers outlive an update.
 * @param {Element} parent
 * @param {(Sketch | string)[]} sketches
 */
export function patch(parent, sketches) {
  /** @param {Sketch | string | undefined} sketch */
  const kind = (sketch) => (typeof sketch === "object" ? `${sketch.tag} ${sketch.props.key ?? sketch.props.class?.toString().split(" ")[0]}` : "");
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const name = kind(drawn.get(node));
    spare.get(name)?.push(node) ?? spare.set(name, [node]);
  }
  const nodes = sketches.map((sketch) => update(spare.get(kind(sketch))?.pop(), sketch));
  spare.forEach((unused) => unused.forEach((node) => node.remove()));
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {ChildNode | undefined} node
 * @param {Sketch | string} sketch
 * @returns {ChildNode}
 */
function update(node, sketch) {
  if (typeof sketch === "string") {
    node ??= document.createTextNode(sketch);
    if (node.nodeValue !== sketch) node.nodeValue = sketch;
    return node;
  }
  const { tag, props } = sketch;
  node ??= SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const element = /** @type {HTMLElement} */ (node);
  const before = drawn.get(element)?.props ?? {};
  for (const name in { ...before, ...props }) {
    const value = props[name];
    if (value === before[name] || name === "key") continue;
    if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (name === "style") Object.assign(element.style, value);
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  drawn.set(element, sketch);
  const wasAtEnd = props["data-follows"] && element.scrollTop + element.clientHeight >= element.scrollHeight - 8;
  patch(element, sketch.children);
  if (wasAtEnd) requestAnimationFrame(() => (element.scrollTop = element.scrollHeight));
  return element;
}
