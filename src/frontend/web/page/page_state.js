// What the parts of the page share: the state of the connection, the latest message, and navigation.

export const pageState = {
  /** @type {Message | null} */
  message: null,
  /** @type {"live" | "lost" | "refused"} */
  link: "live",
  /**
   * How far down to scroll once the view at the present URL has been drawn.
   * @type {number | null}
   */
  scrollTarget: null,
  /** Draws the page again from the data that it has. main.js sets it. */
  draw: () => {},
  /** Fetches the data again, and then draws. main.js sets it. */
  refresh: () => {},
};

/** @type {Map<string, { version: string | null, value: unknown }>} */
const loadedOnThisVisit = new Map();

/**
 * Loads data that is too costly to fetch at every change.
 * It is fetched again when its version changes, and when the user comes back to the view.
 * @template T
 * @param {string} name
 * @param {() => Promise<T>} load
 * @param {string | null} [version] Null keeps whichever version has been loaded.
 * @returns {Promise<T>}
 */
export async function loadOnce(name, load, version = "") {
  const known = loadedOnThisVisit.get(name);
  if (known && (version === null || known.version === version)) return /** @type {T} */ (known.value);
  const value = await load();
  loadedOnThisVisit.set(name, { version, value });
  return value;
}

/** Fetches everything again, even what `loadOnce` has kept. */
export function loadAfresh() {
  loadedOnThisVisit.clear();
  pageState.refresh();
}

/**
 * Shows the view at the present URL.
 * @param {number} scrollTarget
 */
export function arrive(scrollTarget) {
  pageState.message = null;
  pageState.scrollTarget = scrollTarget;
  loadAfresh();
}

/**
 * Goes to another view without loading the page again. Back returns to the same place in this one.
 * @param {string} url
 */
export function navigate(url) {
  history.replaceState({ scrollY }, "");
  history.pushState(null, "", url);
  arrive(0);
}

/**
 * The present URL with some parameters changed. An empty value removes its parameter.
 * @param {Record<string, string>} changes
 */
export function urlWith(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") query.delete(name);
    else query.set(name, value);
  }
  return location.pathname + (query.size ? `?${query}` : "");
}
