// The page that lists harnesses.

import { h } from "./dom.js";
import { badge, clipped, dayAndTime, runUrl, table } from "./parts.js";
import { request } from "./server.js";

/** @returns {Promise<View>} */
export async function harnesses() {
  /** @type {HarnessCard[]} */
  const all = await request("harnesses");
  const rows = all.map(({ last_failure: failure, ...harness }) => ({
    key: harness.name,
    cells: [
      h("strong", {}, clipped(harness.name, "name")),
      badge(harness.health),
      harness.cap === null ? harness.slots : `${harness.slots} of ${harness.cap}`,
      harness.calls,
      harness.failed,
      harness.cost,
      harness.unpriced,
      [
        harness.cool_downs.map(({ model, until, message }) =>
          h("div", {}, `${model ?? "It"} cools down until ${dayAndTime(until)}: ${message}`),
        ),
        harness.note && h("div.faint", {}, harness.note),
        failure &&
          h(
            "a.clipped",
            { href: runUrl({ id: failure.run }, `calls/${failure.call}`), title: failure.message },
            `${dayAndTime(failure.at)}: ${failure.message}`,
          ),
      ],
    ],
  }));
  const about = h(
    "span.faint",
    {},
    "Over this project's latest 20 runs, without mocked ones. flow doctor checks versions and logins.",
  );
  const headings = ["Harness", "Health", "#Slots", "#Calls", "#Failed", "#Cost", "#Unpriced", "Latest trouble"];
  return {
    title: "Harnesses",
    render: () => [h("div.title", {}, h("h1", {}, "Harnesses"), about), table(headings, rows)],
  };
}
