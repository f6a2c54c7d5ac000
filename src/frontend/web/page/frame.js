// What surrounds every view: the header, the warning that the page is out of date, and the latest message.

import { h } from "./dom.js";
import { dropMessage } from "./forms.js";
import { listOfKeys } from "./keys.js";
import { pageState } from "./page_state.js";
import { count, dayAndTime, tab } from "./parts.js";

const THEMES = ["auto", "light", "dark"];
const CONNECTION_WARNINGS = {
  live: "",
  lost: "The server is lost, so this page is out of date. It carries on if the connection comes back; a new flow ui prints a new address.",
  refused: "The server does not know this page. Open the address that flow ui printed, with its token.",
};

const theme = () => localStorage.getItem("theme") ?? "auto";

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

function changeTheme() {
  localStorage.setItem("theme", THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  pageState.draw();
}

/** @param {FrameParts} parts */
export function frame({ view, content, surroundings, concernCount, refreshProblem }) {
  const warning = CONNECTION_WARNINGS[pageState.link] || refreshProblem;
  const { message } = pageState;
  const holds = message?.runStatus === undefined || message.runStatus === view.runStatus;
  const isForToast = holds && !message?.isShownInForm;
  return [
    header(view.project ?? surroundings, surroundings?.machine, concernCount),
    h("div.trouble", { role: "alert" }, warning),
    h("main", { tabindex: -1, class: warning && "stale", key: "main" }, content),
    toast(isForToast ? message : null),
    listOfKeys(),
  ];
}

/**
 * @param {ProjectName | null} project That of the run on the page, or else the one in which `flow ui` was started.
 * @param {Machine | undefined} machine
 * @param {number} concernCount
 */
function header(project, machine, concernCount) {
  /** @param {string} href @param {string} label @param {string} key */
  const link = (href, label, key) => tab(href, label, location.pathname === href, key);
  const links = [
    link("/", concernCount > 0 ? `Runs (${concernCount} for you)` : "Runs", "r"),
    link("/start", "Start", "s"),
    link("/worth", "Worth", "w"),
    link("/harnesses", "Harnesses", "h"),
  ];
  const coolDowns = machine?.cool_downs.map(({ harness, model, until }) =>
    h("a.badge.warn", { href: "/harnesses" }, `${model ?? harness} cools until ${dayAndTime(until)}`),
  );
  const slots = machine && `${machine.slots.length} of ${count(machine.cap, "slot")}`;
  return h(
    "header.top",
    {},
    h("a.brand", { href: "/" }, h("img", { src: "/page/icon.svg", alt: "", width: 20, height: 20 }), "flow"),
    h("nav", { "aria-label": "Main" }, links),
    h("span.project", { title: project?.project }, project?.project_name),
    coolDowns,
    h("span.slots", {}, slots, machine?.has_waiting && ", and more are wanted"),
    h("button.quiet", { "data-key": "t", onclick: changeTheme }, `Theme: ${theme()}`),
    h("button.quiet.keys", { "data-key": "?", popovertarget: "keys" }, "Keys"),
  );
}

/** @param {Message | null} message */
function toast(message) {
  const content = message && [message.text, h("button.quiet", { onclick: () => dropMessage(message) }, "Dismiss")];
  return h("div.toast", { role: "status", class: message?.refusedForm && "bad" }, content);
}
