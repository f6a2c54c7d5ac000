// Chooses the view for the address, and draws it again whenever the server says that something has changed.

import { h, patch } from "./dom.js";
import { harnesses, runs } from "./lists.js";
import { count, nothing, tickClocks, when } from "./parts.js";
import { run } from "./run.js";
import { Refusal, ask, listen, news } from "./server.js";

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
let view = { title: "", content: nothing("Loading…") };
/** @type {Surroundings | null} */
let surroundings = null;
let [isLoading, isStale] = [false, false];

async function load() {
  const [, first, id, name = "", ...rest] = location.pathname.split("/");
  const query = new URLSearchParams(location.search);
  if (first === "runs") return run(id, name, rest.join("/"), query);
  return first === "harnesses" ? harnesses() : runs(query);
}

/** One load at a time, and a rest after a slow one, so that a busy run cannot swamp the page. */
async function refresh() {
  listen(location.pathname.match(/^\/runs\/([^/]+)/)?.[1] ?? null);
  isStale = true;
  if (isLoading) return;
  isLoading = true;
  while (isStale) {
    isStale = false;
    const [began, asked] = [performance.now(), location.href];
    try {
      const loaded = await Promise.all([load(), /** @type {Promise<Surroundings>} */ (ask("surroundings"))]);
      if (asked === location.href) [view, surroundings] = loaded;
    } catch (error) {
      if (error instanceof Refusal) view = news.link === "refused" ? view : { title: "Not found", content: nothing(error.message) };
      else if (news.link === "live") console.error(error);
    }
    draw();
    if (asked === location.href) await new Promise((done) => setTimeout(done, performance.now() - began));
  }
  isLoading = false;
}

function draw() {
  document.title = `${view.title}${view.title && " · "}flow`;
  document.documentElement.dataset.theme = theme();
  /** @param {string} href @param {string} name @param {string} key */
  const link = (href, name, key) => h("a", { href, "data-key": key, "aria-current": location.pathname === href && "page" }, name);
  const machine = surroundings?.machine;
  const top = h(
    "header.top",
    {},
    h("a.brand", { href: "/" }, h("img", { src: "/page/icon.svg", alt: "", width: 20, height: 20 }), "flow"),
    h("nav", { "aria-label": "Main" }, link("/", "Runs", "r"), link("/harnesses", "Harnesses", "h")),
    h("span.project", { title: surroundings?.project }, surroundings?.project.split("/").pop()),
    machine?.cool_downs.map(({ harness, model, until }) => h("a.badge.warn", { href: "/harnesses" }, `${model ?? harness} cools until ${when(until)}`)),
    machine && h("span.slots", {}, `${machine.slots.length} of ${count(machine.cap, "slot")}`, machine.has_waiting && ", and more are wanted"),
    h("button.quiet", { "data-key": "t", onclick: changeTheme }, `Theme: ${theme()}`),
    h("button.quiet", { "data-key": "?", popovertarget: "keys" }, "Keys"),
  );
  const trouble = {
    live: "",
    lost: "The server is lost, so this page is out of date. It carries on if the connection comes back; a new flow ui prints a new address.",
    refused: "The server does not know this page. Open the address that flow ui printed, with its token.",
  }[news.link];
  const { message } = news;
  const dismiss = () => ((news.message = null), draw());
  patch(app, [
    top,
    h("div.trouble", { role: "alert" }, trouble),
    h("main", { tabindex: -1, class: news.link !== "live" && "stale", key: "main" }, view.content),
    h("div.toast", { role: "status", class: message?.isError && "bad" }, message && [message.text, h("button.quiet", { onclick: dismiss }, "Dismiss")]),
    h("dl.card", { id: "keys", popover: true }, KEYS.map(([keys, what]) => [h("dt", {}, keys), h("dd", {}, what)])),
  ]);
}

function changeTheme() {
  localStorage.setItem("theme", THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  draw();
}

/** @param {MouseEvent} event */
function followLink(event) {
  const link = event.target instanceof Element && event.target.closest("a");
  if (!link || link.origin !== location.origin || link.hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  news.message = null;
  scrollTo(0, 0);
  refresh();
}

/** @param {KeyboardEvent} event */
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
  // A key never answers a question: it only goes there.
  if (step || event.key === "a") target.focus();
  else target.click();
}

const query = new URLSearchParams(location.search);
query.delete("token");
history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));

news.onChange = () => (draw(), refresh());
addEventListener("click", followLink);
addEventListener("keydown", pressKey);
addEventListener("popstate", refresh);
document.addEventListener("visibilitychange", refresh);
setInterval(() => news.link === "live" && !document.hidden && tickClocks(), 1000);
draw();
refresh();
