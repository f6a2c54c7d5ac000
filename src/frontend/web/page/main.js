// Chooses the view for the URL, and draws it again whenever the server says that something has changed.

import { h, patch } from "./dom.js";
import { harnesses, runs } from "./lists.js";
import { count, dayAndTime, emptyNote, tickClocks } from "./parts.js";
import { run } from "./run.js";
import { ServerError, listen, pageState, request } from "./server.js";

const THEMES = ["auto", "light", "dark"];
const KEYS = [
  ["Tab, Enter", "move between links and buttons, and use them"],
  ["r, h", "the runs; the harnesses"],
  ["1 to 5", "the views of a run"],
  ["j, k", "the next or the last link in a list"],
  ["a", "the open question"],
  ["t", "change the theme"],
  ["?", "this list"],
];

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const theme = () => localStorage.getItem("theme") ?? "auto";

/** @type {{ title: string, content: Content }} */
let view = { title: "", content: emptyNote("Loading…") };
/**
 * The project and the machine, which the header of every view shows.
 * @type {Surroundings | null}
 */
let surroundings = null;
let [isLoading, isStale] = [false, false];

/** Fetches the data of the view that the URL names, and returns the view's title and content. */
async function load() {
  const [, section, id, name = "", ...rest] = location.pathname.split("/");
  const query = new URLSearchParams(location.search);
  if (section === "runs") return run(id, name, rest.join("/"), query);
  return section === "harnesses" ? harnesses() : runs(query);
}

/**
 * Loads and draws the current view.
 * Only one load runs at a time, and each is followed by a pause as long as it took, so that a busy run cannot swamp the page.
 */
async function refresh() {
  listen(location.pathname.match(/^\/runs\/([^/]+)/)?.[1] ?? null);
  isStale = true;
  if (isLoading) return;
  isLoading = true;
  while (isStale) {
    isStale = false;
    const [startedAt, requestedUrl] = [performance.now(), location.href];
    try {
      const loaded = await Promise.all([load(), /** @type {Promise<Surroundings>} */ (request("surroundings"))]);
      if (requestedUrl === location.href) [view, surroundings] = loaded;
    } catch (error) {
      if (error instanceof ServerError) view = pageState.link === "refused" ? view : { title: "Not found", content: emptyNote(error.message) };
      else if (pageState.link === "live") console.error(error);
    }
    draw();
    if (requestedUrl === location.href) await new Promise((done) => setTimeout(done, performance.now() - startedAt));
  }
  isLoading = false;
}

/** Draws the whole page from the data that was last loaded. */
function draw() {
  document.title = `${view.title}${view.title && " · "}flow`;
  document.documentElement.dataset.theme = theme();
  /** @param {string} href @param {string} name @param {string} key */
  const link = (href, name, key) => h("a", { href, "data-key": key, "aria-current": location.pathname === href && "page" }, name);
  const machine = surroundings?.machine;
  const header = h(
    "header.top",
    {},
    h("a.brand", { href: "/" }, h("img", { src: "/page/icon.svg", alt: "", width: 20, height: 20 }), "flow"),
    h("nav", { "aria-label": "Main" }, link("/", "Runs", "r"), link("/harnesses", "Harnesses", "h")),
    h("span.project", { title: surroundings?.project }, surroundings?.project.split("/").pop()),
    machine?.cool_downs.map(({ harness, model, until }) => h("a.badge.warn", { href: "/harnesses" }, `${model ?? harness} cools until ${dayAndTime(until)}`)),
    machine && h("span.slots", {}, `${machine.slots.length} of ${count(machine.cap, "slot")}`, machine.has_waiting && ", and more are wanted"),
    h("button.quiet", { "data-key": "t", onclick: changeTheme }, `Theme: ${theme()}`),
    h("button.quiet", { "data-key": "?", popovertarget: "keys" }, "Keys"),
  );
  const connectionWarning = {
    live: "",
    lost: "The server is lost, so this page is out of date. It carries on if the connection comes back; a new flow ui prints a new address.",
    refused: "The server does not know this page. Open the address that flow ui printed, with its token.",
  }[pageState.link];
  const { message } = pageState;
  const dismiss = () => ((pageState.message = null), draw());
  patch(app, [
    header,
    h("div.trouble", { role: "alert" }, connectionWarning),
    h("main", { tabindex: -1, class: pageState.link !== "live" && "stale", key: "main" }, view.content),
    h("div.toast", { role: "status", class: message?.isError && "bad" }, message && [message.text, h("button.quiet", { onclick: dismiss }, "Dismiss")]),
    h("dl.card", { id: "keys", popover: true }, KEYS.map(([keys, what]) => [h("dt", {}, keys), h("dd", {}, what)])),
  ]);
}

function changeTheme() {
  localStorage.setItem("theme", THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  draw();
}

/**
 * Follows a plain click on a link within the cockpit, without loading the page again.
 * @param {MouseEvent} event
 */
function followLink(event) {
  const link = event.target instanceof Element && event.target.closest("a");
  if (!link || link.origin !== location.origin || link.hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  pageState.message = null;
  scrollTo(0, 0);
  refresh();
}

/**
 * Handles the keys in `KEYS`. Apart from j and k, a key acts on the element whose `data-key` it matches.
 * @param {KeyboardEvent} event
 */
function pressKey(event) {
  if (event.target instanceof HTMLTextAreaElement) return event.key === "Escape" ? event.target.blur() : undefined;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[event.key];
  const links = [...document.querySelectorAll("main :is(tbody, .graph, .mosaic, .column, .rows) a")];
  const target = step
    ? links[Math.max(0, links.findIndex((link) => link === document.activeElement) + step)]
    : event.key.length === 1 && document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!(target instanceof HTMLElement)) return;
  event.preventDefault();
  // The key `a` only moves the focus to a question, so that no single key can answer one.
  if (step || event.key === "a") target.focus();
  else target.click();
}

// The token has been exchanged for a cookie, so it is taken out of the address bar and the history.
const query = new URLSearchParams(location.search);
query.delete("token");
history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));

pageState.onChange = () => (draw(), refresh());
addEventListener("click", followLink);
addEventListener("keydown", pressKey);
addEventListener("popstate", refresh);
document.addEventListener("visibilitychange", refresh);
setInterval(() => pageState.link === "live" && !document.hidden && tickClocks(), 1000);
draw();
refresh();
