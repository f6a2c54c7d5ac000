// Sends requests to the server that `flow ui` runs, and listens for its events. A cookie authorises both.

/** The server answered a request with an error. A request that got no answer throws something else. */
export class ServerError extends Error {}

/** The message about the user's last action, the state of the connection to the server, and what to call when anything changes. */
export const pageState = {
  /** @type {{ text: string, isError: boolean } | null} */
  message: null,
  /** @type {"live" | "lost" | "refused"} */
  link: "live",
  onChange: () => {},
};

/**
 * Fetches JSON from a path below `/api/`. Parameters that are null are left out.
 * @template T
 * @param {string} path
 * @param {Record<string, string | number | null>} [query]
 * @param {RequestInit} [init]
 * @returns {Promise<T>}
 */
export async function request(path, query = {}, init = {}) {
  const parameters = Object.entries(query).filter(([, value]) => value !== null);
  const response = await fetch(`/api/${path}?${new URLSearchParams(parameters.map(([name, value]) => [name, String(value)]))}`, init);
  if (response.status === 401) pageState.link = "refused";
  if (response.ok) return response.json();
  throw new ServerError((await response.json().catch(() => null))?.error ?? response.statusText);
}

/**
 * Asks the server to answer, stop, resume or cancel, and shows its reply as the page's message.
 * @param {string} run
 * @param {Action} action
 */
export async function sendAction(run, action) {
  const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(action) };
  /** @param {string} text @param {boolean} isError */
  const showMessage = (text, isError) => {
    pageState.message = { text, isError };
    pageState.onChange();
  };
  showMessage("Working…", false);
  try {
    showMessage(/** @type {{ message: string }} */ (await request(`runs/${run}/actions`, {}, init)).message, false);
  } catch (error) {
    showMessage(error instanceof ServerError ? error.message : "The server did not answer.", true);
  }
}

/** @type {EventSource | null} */
let stream = null;
let retryTimer = 0;

/**
 * Listens for changes to any run, and to the output of the given run's calls.
 * A hidden tab closes its stream, since a browser has only a few connections to share among its tabs.
 * @param {string | null} run
 */
export function listen(run) {
  const url = `/api/events${run ? `?run=${encodeURIComponent(run)}` : ""}`;
  if (stream?.url === location.origin + url && !document.hidden) return;
  stream?.close();
  stream = null;
  clearTimeout(retryTimer);
  if (document.hidden) return;
  stream = new EventSource(url);
  stream.onmessage = () => {
    pageState.link = "live";
    pageState.onChange();
  };
  stream.onerror = () => {
    if (pageState.link === "live") pageState.link = "lost";
    pageState.onChange();
    // The browser reconnects by itself, unless the server answered with an error.
    if (stream?.readyState === EventSource.CLOSED) {
      stream = null;
      retryTimer = setTimeout(() => listen(run), 2000);
    }
  };
}
