// Chooses the view for the URL, and draws it again whenever the server says that something has changed.

import { openConcerns } from "./concerns.js";
import { patch } from "./dom.js";
import { applyTheme, frame } from "./frame.js";
import { harnesses } from "./harnesses.js";
import { pressKey } from "./keys.js";
import { arrive, navigate, pageState, urlWith } from "./page_state.js";
import { emptyNote, tickClocks } from "./parts.js";
import { run } from "./run.js";
import { runList } from "./run_list.js";
import { listen, request, ServerError } from "./server.js";
import { start } from "./start.js";
import { worth } from "./worth.js";

/** A hidden tab has no stream of events, so it looks this often for the count in its title. */
const HIDDEN_REFRESH_MILLISECONDS = 30_000;
const MAX_PAUSE_MILLISECONDS = 2000;

const app = /** @type {HTMLElement} */ (document.getElementById("app"));

/** @type {View} */
let view = { title: "", render: () => emptyNote("Loading…") };
/** The URL for which `view` was loaded. */
let urlOfView = "";
/** Why the view is out of date, if its last refresh failed. */
let refreshProblem = "";
/** @type {Surroundings | null} */
let surroundings = null;
let isLoading = false;
let isStale = false;

/** @returns {Promise<View>} */
function loadView() {
  const [, section, id, name = "", ...rest] = location.pathname.split("/");
  const query = new URLSearchParams(location.search);
  switch (section) {
    case "runs":
      return run(id, name, rest.join("/"), query);
    case "harnesses":
      return harnesses();
    case "start":
      return start(query);
    case "worth":
      return worth(query);
    default:
      return runList(query);
  }
}

/** Loads the view at the present URL. The data of another URL is never left standing in its place. */
async function load() {
  const url = location.href;
  const [loaded, around] = await Promise.allSettled([loadView(), request("surroundings")]);
  if (url !== location.href) return;
  if (around.status === "fulfilled") surroundings = /** @type {Surroundings} */ (around.value);
  refreshProblem = "";
  if (loaded.status === "fulfilled") {
    view = loaded.value;
    urlOfView = url;
  } else if (loaded.reason instanceof ServerError || url !== urlOfView) {
    const why = loaded.reason instanceof ServerError ? loaded.reason.message : "the server did not answer";
    view = { title: "Not loaded", render: () => emptyNote(`This view could not be loaded: ${why}`) };
    urlOfView = "";
  } else {
    refreshProblem = "The last refresh failed, so this page is out of date.";
  }
  draw();
  if (pageState.scrollTarget !== null) scrollTo(0, pageState.scrollTarget);
  pageState.scrollTarget = null;
}

/**
 * Only one load runs at a time.
 * Each is followed by a pause as long as it took, so that a busy run cannot swamp the page.
 */
async function refresh() {
  listen(location.pathname.match(/^\/runs\/([^/]+)/)?.[1] ?? null);
  isStale = true;
  if (isLoading) return;
  isLoading = true;
  try {
    while (isStale) {
      isStale = false;
      const startedAt = performance.now();
      await load();
      const pause = Math.min(performance.now() - startedAt, MAX_PAUSE_MILLISECONDS);
      if (urlOfView === location.href) await new Promise((done) => setTimeout(done, pause));
    }
  } finally {
    isLoading = false;
  }
}

/** Draws the whole page from the data that was last loaded. */
function draw() {
  const concerns = openConcerns(surroundings?.concerns ?? []);
  const count = concerns.length > 0 ? `(${concerns.length}) ` : "";
  document.title = `${count}${view.title}${view.title && " · "}flow`;
  applyTheme();
  if (pageState.message) pageState.message.isShownInForm = false;
  const content = view.render(concerns);
  patch(app, frame({ view, content, surroundings, concernCount: concerns.length, refreshProblem }));
}

/**
 * Follows a plain click on a link within the cockpit, without loading the page again.
 * @param {MouseEvent} event
 */
function followLink(event) {
  const link = event.target instanceof Element && event.target.closest("a");
  if (!link || link.origin !== location.origin || link.target) return;
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigate(link.href);
}

function everySecond() {
  if (pageState.link !== "live" || document.hidden) return;
  tickClocks();
  if (refreshProblem) refresh();
}

// server.js has read the token, so it is taken out of the address bar and the history.
history.replaceState(history.state, "", urlWith({ token: "" }));
history.scrollRestoration = "manual";
pageState.draw = draw;
pageState.refresh = refresh;
addEventListener("click", followLink);
addEventListener("keydown", pressKey);
addEventListener("popstate", () => arrive(history.state?.scrollY ?? 0));
document.addEventListener("visibilitychange", refresh);
setInterval(everySecond, 1000);
setInterval(() => document.hidden && refresh(), HIDDEN_REFRESH_MILLISECONDS);
draw();
refresh();
