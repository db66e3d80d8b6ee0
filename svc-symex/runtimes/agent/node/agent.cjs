// Runs generated tests on request. Each request and each response is a line of JSON on descriptor 3.

const fs = require("node:fs");
const path = require("node:path");
const { inspect } = require("node:util");
const vm = require("node:vm");
const { busyCount, settle, cancelTimers, setTimeout } = require("./leftovers.cjs");
const { loaderFor, withoutImports } = require("./modules.cjs");
const probe = require("./probe.cjs");
const typescript = require("./typescript.cjs");

const CHANNEL = 3;
const MAX_TEXT = 60_000;

/** @typedef {{ source: string, milliseconds: number, lingering: number, comparisons?: boolean }} Request */
/** @typedef {{ end: string, text?: string }} Ending */

// Save these functions, since a test may replace them.
const { readSync, writeSync } = fs;
const { parse } = JSON;
const { setImmediate, clearTimeout } = globalThis;
const { exit, argv } = process;

const testFile = path.join(process.cwd(), "reproducer.test.js");
/** @type {Function[]} */
let tests = [];
/** @type {(ending: Ending) => void} */
let finish = () => {};
/** @type {string[]} The values that a test has recorded. */
let values = [];

/** @param {unknown} value */
function record(value) {
  // Remove stack lines, whose line numbers would make two builds differ.
  const text = inspect(value, { depth: 4, customInspect: false }).replace(/\n\s+at .*/g, "");
  values.push(text.replace(/\s*\n\s*/g, " ").slice(0, MAX_TEXT));
}

/**
 * @param {string} _title
 * @param {Function} body
 */
function test(_title, body) {
  tests.push(body);
}

const { requireModule, importModule } = loaderFor(testFile, test);

class Exit extends Error {}

/**
 * @param {unknown} error
 * @returns {Ending}
 */
function failure(error) {
  if (error instanceof Exit)
    return {
      end: error.message === "0" ? "passed" : "failed",
      text: `it exits with status ${error.message}`,
    };
  let text = "what was thrown cannot be printed";
  try {
    text = inspect(error, { depth: 2, customInspect: false }).slice(0, MAX_TEXT);
  } catch {}
  return { end: /Cannot find module '[./]/.test(text) ? "unloadable" : "failed", text };
}

/**
 * @param {string} source
 * @param {number} lingering The milliseconds for the work that the test leaves behind.
 * @returns {Promise<Ending>}
 */
async function execute(source, lingering) {
  // The wrapper shares the first line, so that line numbers in traces match the file.
  const wrapped = `(async (require, __import, test, it) => {{${withoutImports(source)}\n}})`;
  const before = busyCount();
  tests = [];
  values = [];
  await vm.runInThisContext(wrapped, testFile)(requireModule, importModule, test, test);
  for (const body of tests) await body({ end() {} });
  return { end: (await settle(before, lingering)) ? "passed" : "timed_out" };
}

/**
 * @param {Request} request
 * @returns {Promise<string>}
 */
async function run({ source, milliseconds, lingering, comparisons }) {
  probe.take();
  probe.isRecording = Boolean(comparisons);
  const timer = setTimeout(() => finish({ end: "timed_out" }), milliseconds).unref();
  /** @type {Ending} */
  const { end, text = "" } = await new Promise((resolve) => {
    finish = resolve;
    execute(source, lingering).then(resolve, (error) => resolve(failure(error)));
  });
  clearTimeout(timer);
  cancelTimers();
  // Let the callback that ended this test finish, so that the next test does not count it as pending work.
  await new Promise((resolve) => setImmediate(resolve));
  const output = probe.json(end === "passed" ? values.join("\n") : "");
  return `{"end":"${end}","text":${probe.json(text)},"output":${output},${probe.take()}}\n`;
}

const chunk = Buffer.alloc(1 << 16);

/** Reads the next request, or returns undefined once the channel has closed. Requests never overlap. */
function readRequest() {
  const chunks = [];
  do {
    const length = readSync(CHANNEL, chunk);
    if (length === 0) return undefined;
    chunks.push(Buffer.from(chunk.subarray(0, length)));
  } while (chunks[chunks.length - 1].at(-1) !== 10);
  return parse(Buffer.concat(chunks).toString());
}

async function main() {
  typescript.install(argv[2]);
  // Many libraries expect their bundler or their tests to define `__DEV__`.
  Object.assign(globalThis, { __DEV__: true, __inquestRecord: record });
  process.argv = [argv[0], testFile];
  process.exit = (code) => {
    throw new Exit(String(code ?? 0));
  };
  process.on("uncaughtException", (error) => finish(failure(error)));
  process.on("unhandledRejection", (error) => finish(failure(error)));
  // The event loop is empty, so the promise that the test awaits can never settle.
  process.on("beforeExit", () => setImmediate(() => finish({ end: "timed_out" })));
  for (let request = readRequest(); request; request = readRequest()) {
    const answer = Buffer.from(await run(request));
    for (let written = 0; written < answer.length; ) written += writeSync(CHANNEL, answer, written);
  }
  exit(0);
}

main();
