// Sends requests to the server that `flow ui` runs, and listens for its events.

import { pageState } from "./page_state.js";

const RETRY_MILLISECONDS = 1000;

/** The server answered a request with an error. A request that got no answer throws something else. */
export class ServerError extends Error {}

/** The token in the address. It replaces the stored one only once the server has accepted it. */
let untriedToken = new URLSearchParams(location.search).get("token");

/**
 * Only this origin can read the stored token. A cookie would go to every port of the host.
 * @param {string} path A path below `/api/`.
 * @param {RequestInit} init
 */
async function fetchWithToken(path, init) {
  const token = untriedToken ?? localStorage.getItem("token") ?? "";
  const headers = { ...init.headers, authorization: `Bearer ${encodeURIComponent(token)}` };
  const response = await fetch(`/api/${path}`, { ...init, headers });
  if (response.status === 401) pageState.link = "refused";
  else if (token === untriedToken) localStorage.setItem("token", token);
  untriedToken = null;
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new ServerError(body?.error ?? response.statusText);
}

/**
 * Fetches JSON. Parameters that are null are left out.
 * @template T
 * @param {string} path
 * @param {Record<string, string | number | boolean | null>} [parameters]
 * @returns {Promise<T>}
 */
export async function request(path, parameters = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== null) query.set(name, String(value));
  }
  const response = await fetchWithToken(`${path}?${query}`, {});
  return response.json();
}

/**
 * @template T
 * @param {string} path
 * @param {object} body
 * @returns {Promise<T>}
 */
export async function post(path, body) {
  const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetchWithToken(path, init);
  return response.json();
}

/** @type {{ path: string, controller: AbortController } | null} */
let stream = null;

/**
 * Listens for changes to any run, and to the output of the given run's calls.
 * A hidden tab closes its stream, since a browser has only a few connections to share among its tabs.
 * @param {string | null} run
 */
export function listen(run) {
  const path = run ? `events?run=${encodeURIComponent(run)}` : "events";
  if (stream?.path === path && !document.hidden) return;
  stream?.controller.abort();
  stream = document.hidden ? null : { path, controller: new AbortController() };
  if (stream) keepListening(path, stream.controller.signal);
}

/** @param {string} path @param {AbortSignal} signal */
async function keepListening(path, signal) {
  while (!signal.aborted) {
    const error = await readEvents(path, signal).catch((/** @type {unknown} */ error) => error);
    if (signal.aborted) return;
    if (!(error instanceof ServerError && pageState.link === "refused")) pageState.link = "lost";
    pageState.draw();
    await new Promise((done) => setTimeout(done, RETRY_MILLISECONDS));
  }
}

/**
 * Returns when the stream ends. `EventSource` is of no use here, since it cannot send the token in a header.
 * @param {string} path
 * @param {AbortSignal} signal
 */
async function readEvents(path, signal) {
  const response = await fetchWithToken(path, { signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinishedLine = "";
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    const lines = (unfinishedLine + chunk.value).split("\n");
    unfinishedLine = lines.pop() ?? "";
    if (lines.some((line) => line.startsWith("data:"))) {
      pageState.link = "live";
      pageState.refresh();
    }
  }
}
