// Loads the installed packages. They live outside the checkout, where `import` cannot find them,
// but `require` can because it follows NODE_PATH.

import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const require = createRequire(import.meta.url);

/** @returns {typeof import("graphql")} */
export const loadGraphql = () => require("graphql");

/** @returns {typeof import("ajv").Ajv} */
export const loadAjv = () => require("ajv");

/** @returns {import("ajv-formats").FormatsPlugin} */
export const loadAjvFormats = () => require("ajv-formats");

/**
 * Reads a data file directly, because its package's entry point would load far more.
 * @param {string} path The package's name, followed by the file's path in it.
 */
export function readPackageJson(path) {
  const folders = require.resolve.paths(path) ?? [];
  const file = folders.map((folder) => join(folder, path)).find(existsSync);
  if (!file) throw new Error(`${path} is not installed`);
  return JSON.parse(readFileSync(file, "utf8"));
}

/**
 * Puts off slow work until its result is first needed, which keeps start-up quick.
 * @template T
 * @param {() => T} make
 * @returns {() => T}
 */
export function lazy(make) {
  /** @type {T | undefined} */
  let value;
  return () => (value ??= make());
}
