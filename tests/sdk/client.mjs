// Calls every tool through the official TypeScript SDK.
// Usage: node client.mjs BINARY, with config.yaml and node_modules beside it.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { inspect, isDeepStrictEqual } from "node:util";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const TIME_LIMIT_MS = 120_000;

const client = new Client({ name: "sdk-test", version: "1" }, { capabilities: { elicitation: {} } });
const called = new Set();
const tally = { passed: 0, failed: 0 };

function expect(what, actual, wanted) {
  const isRight = isDeepStrictEqual(actual, wanted);
  tally[isRight ? "passed" : "failed"] += 1;
  if (!isRight) console.log(`FAILED ${what}: got ${inspect(actual)}, wanted ${inspect(wanted)}`);
}

// The SDK checks each result against its tool's output schema.
function call(name, args, options) {
  called.add(name);
  return client.callTool({ name, arguments: args }, undefined, options);
}

async function gives(name, args, wanted, options) {
  const { isError, content, structuredContent: fields } = await call(name, args, options);
  const what = `${name} ${JSON.stringify(args)}`;
  if (isError) throw new Error(`${what}: ${content[0].text}`);
  if (wanted) {
    expect(what, Object.fromEntries(Object.keys(wanted).map((key) => [key, fields[key]])), wanted);
  }
  return fields;
}

async function refuses(name, args, code) {
  const { isError, content } = await call(name, args);
  expect(`${name} ${JSON.stringify(args)}`, [isError, content[0].text.split(":")[0]], [true, code]);
}

async function jobs(project) {
  const wanted = { stdout: "out\n", stderr: "err\n", exit_code: 3, status: "finished" };
  await gives("exec_once", { command: "echo out; echo err >&2; exit 3" }, wanted);
  await gives("check_command", { command: "forbidden-program" }, { verdict: "deny" });
  await refuses("exec_once", { command: "forbidden-program" }, "denied");

  let reports = 0;
  const onprogress = () => writeFileSync(join(project, "reported"), `${++reports}`);
  const command = "until [ -e reported ]; do sleep 0.05; done";
  await gives("exec_once", { command }, { exit_code: 0 }, { onprogress });
  expect("progress is reported", reports > 0, true);
}

async function sessions(project) {
  const embedded = { backend: "embedded", wezterm_pane_id: null, profile: "free" };
  const { session_id } = await gives("start_session", { env: { WORD: "héllo" } }, embedded);

  const echoed = { stdout: "héllo\n", exit_code: 0, cwd: project };
  const ran = await gives("run_command", { session_id, command: "echo $WORD" }, echoed);
  const reread = { session_id, cursor: ran.start_cursor, max_bytes: Buffer.byteLength("héllo\n") };
  await gives("read_output", reread, { stdout: "héllo\n" });

  const command = "read -r -p 'number? ' n; echo $((n * 7))";
  await gives("run_command", { session_id, command }, { status: "waiting_input" });
  await gives("send_input", { session_id, data: "6", keys: ["Enter"] }, { ok: true });
  const woken = await gives("wait_any", { session_ids: [session_id], wait_for: "^42$", wait_s: 30 });
  expect("wait_any matches", woken.sessions.map((entry) => entry.matched), [true]);
  const { screen } = await gives("read_screen", { session_id });
  expect("the screen has the dialogue", screen.includes("number? 6\n42"), true);

  const listed = await gives("list_sessions", {});
  expect("the session is listed", listed.sessions.map((entry) => entry.session_id), [session_id]);
  await gives("attach_session", { session_id }, { ok: true, session_id });
  await gives("resume_last", {}, { session_id });
  await refuses("focus_ui", { session_id }, "wezterm_unavailable");
  await gives("kill_session", { session_id }, { ok: true });
  await refuses("run_command", { session_id, command: "echo late" }, "session_ended");
}

async function changes(project) {
  const notes = join(project, "notes");
  writeFileSync(notes, "mine\n");
  const { id } = (await gives("exec_once", { profile: "workspace", command: "rm notes" })).changes;
  const { diff } = await gives("read_changes", { id });
  expect("the diff has the deleted line", diff.includes("\n-mine\n"), true);
  await gives("undo", { id }, { ok: true });
  expect("the file is back", readFileSync(notes, "utf8"), "mine\n");
}

async function questions(project) {
  let asked = 0;
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    asked += 1;
    return params.message.includes("wanted-file")
      ? { action: "accept", content: { decision: "once" } }
      : { action: "decline" };
  });
  await gives("exec_once", { profile: "asking", command: "touch wanted-file" }, { exit_code: 0 });
  await refuses("exec_once", { profile: "asking", command: "touch other-file" }, "declined");
  expect("questions asked", asked, 2);
  expect("what ran", readdirSync(project).filter((name) => name.endsWith("-file")), ["wanted-file"]);
}

async function drive(transport, project) {
  await client.connect(transport);
  const { tools } = await client.listTools();
  expect("tools with output schemas", tools.filter((tool) => tool.outputSchema).length, 15);
  await jobs(project);
  await sessions(project);
  await changes(project);
  await questions(project);
  expect("tools called", called, new Set(tools.map((tool) => tool.name)));
}

async function timeLimit() {
  await sleep(TIME_LIMIT_MS, undefined, { ref: false });
  throw new Error(`not done after ${TIME_LIMIT_MS} ms`);
}

if (process.argv.length !== 3) {
  console.error("Usage: node client.mjs BINARY");
  process.exit(2);
}
const binary = resolve(process.argv[2]);
const home = realpathSync(mkdtempSync(join(tmpdir(), "sdk-")));
const project = join(home, "app");
const env = {
  PATH: process.env.PATH,
  LANG: "C.UTF-8",
  HOME: home,
  XDG_RUNTIME_DIR: home,
  STATE_FILE: join(home, "state", "sessions.json"),
  CONFIG: fileURLToPath(new URL("config.yaml", import.meta.url)),
};
try {
  mkdirSync(project);
  execFileSync(binary, ["trust", project], { env, timeout: TIME_LIMIT_MS });
  const transport = new StdioClientTransport({ command: binary, env, cwd: project });
  await Promise.race([drive(transport, project), timeLimit()]);
} finally {
  await client.close();
  execFileSync(binary, ["kill", "--all"], { env, timeout: TIME_LIMIT_MS });
  rmSync(home, { recursive: true, maxRetries: 10 });
}
console.log(`sdk: ${tally.passed} passed, ${tally.failed} failed`);
process.exitCode = tally.failed ? 1 : 0;
