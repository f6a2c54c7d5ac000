// Talks to `flow ui`. The page's cookie is its credential.

export class Refusal extends Error {}

/** What the page says of its last action, and of its link to the server. */
export const news = {
  /** @type {{ text: string, isError: boolean } | null} */
  message: null,
  /** @type {"live" | "lost" | "refused"} */
  link: "live",
  onChange: () => {},
};

/**
 * @template T
 * @param {string} path
 * @param {Record<string, string | number | null>} [query]
 * @param {RequestInit} [init]
 * @returns {Promise<T>}
 */
export async function ask(path, query = {}, init = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null);
  const response = await fetch(`/api/${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`, init);
  if (response.status === 401) news.link = "refused";
  if (response.ok) return response.json();
  throw new Refusal((await response.json().catch(() => null))?.error ?? response.statusText);
}

/**
 * @param {string} run
 * @param {Action} action
 */
export async function act(run, action) {
  const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(action) };
  /** @param {string} text @param {boolean} isError */
  const tell = (text, isError) => {
    news.message = { text, isError };
    news.onChange();
  };
  tell("Working…", false);
  try {
    tell(/** @type {{ message: string }} */ (await ask(`runs/${run}/actions`, {}, init)).message, false);
  } catch (error) {
    tell(error instanceof Refusal ? error.message : "The server did not answer.", true);
  }
}

/** @type {EventSource | null} */
let stream = null;
let retry = 0;

/**
 * Listens for changes, to one run's output too. A hidden tab lets go, since a browser has few connections to share.
 * @param {string | null} run
 */
export function listen(run) {
  const address = `/api/events${run ? `?run=${encodeURIComponent(run)}` : ""}`;
  if (stream?.url === location.origin + address && !document.hidden) return;
  stream?.close();
  stream = null;
  clearTimeout(retry);
  if (document.hidden) return;
  stream = new EventSource(address);
  stream.onmessage = () => {
    news.link = "live";
    news.onChange();
  };
  stream.onerror = () => {
    if (news.link === "live") news.link = "lost";
    news.onChange();
    // The browser tries again by itself, except after a refusal.
    if (stream?.readyState === EventSource.CLOSED) {
      stream = null;
      retry = setTimeout(() => listen(run), 2000);
    }
  };
}
