// Calls every tool of `flow mcp` through the official SDK. Its argument is the path of flow.

import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command: process.argv[2], args: ["mcp"], env: process.env }));
assert.match(client.getInstructions(), /never answer one yourself/);

const { tools } = await client.listTools();
const namesWith = (/** @type {string} */ hint) =>
  tools.filter((tool) => tool.annotations[hint]).map(({ name }) => name);
assert.deepEqual(namesWith("readOnlyHint").sort(), [
  "get_diff",
  "get_run",
  "list_runs",
  "list_workflows",
  "validate_workflow",
  "wait_for_run",
]);
assert.deepEqual(namesWith("destructiveHint").sort(), ["answer_question", "continue_run", "start_run", "stop_run"]);

/** @type {Set<string>} */
const called = new Set();

/**
 * @param {string} name
 * @param {Record<string, unknown>} [args]
 * @returns {Promise<Record<string, any>>}
 */
async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  assert.equal(result.isError, false, JSON.stringify(result));
  called.add(name);
  return result.structuredContent;
}

const [own] = (await call("list_workflows")).workflows;
assert.equal(own.inputs[0].name, "goal");
const workflow = own.workflow;
assert.equal((await call("validate_workflow", { workflow })).is_valid, true);

const { run } = await call("start_run", { workflow, inputs: { goal: "a parser" } });
const [question] = (await call("wait_for_run", { run })).questions;
assert.equal(question.text, "Build a parser?");
await call("tell_run", { run, text: "Keep it small." });
await call("answer_question", { run, question_id: question.question_id, answer: "yes" });
assert.equal((await call("wait_for_run", { run })).status, "succeeded");
await call("continue_run", { run, text: "Add a changelog." });
assert.equal((await call("wait_for_run", { run })).status, "succeeded");
assert.match((await call("get_diff", { run })).diff, /a parser.*Keep it small.*Add a changelog/s);

const second = (await call("start_run", { workflow, inputs: { goal: "a lexer" } })).run;
await call("wait_for_run", { run: second });
await call("stop_run", { run: second });
assert.equal((await call("get_run", { run: second })).status, "stopped");
assert.deepEqual(
  (await call("list_runs")).runs.map((listed) => listed.run),
  [second, run],
);

await client.close();
console.log(`called ${called.size} of ${tools.length} tools`);
