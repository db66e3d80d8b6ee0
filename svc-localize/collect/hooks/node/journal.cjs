// Writes each test's lines to the process's journal.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { threadId } = require("node:worker_threads");
const coverage = require("./coverage.cjs");

/** @typedef {"passed" | "failed" | "skipped"} Outcome */

const directory = process.env.INQUEST_SPECTRA ?? "";
const file = path.join(directory, `journal-node-${process.pid}-${threadId}`);
const crashed = fs.existsSync(path.join(directory, "crashed"))
  ? fs.readFileSync(path.join(directory, "crashed"), "utf8").split("\n")
  : [];
/**
 * The stack of running tests, with the innermost subtest last.
 * @type {{ key: object, name: string, lines: Set<string>, outcomes: Outcome[] }[]}
 */
const open = [];

/** @param {string} name */
function onOneLine(name) {
  return name.replace(/\p{Cc}/gu, " ");
}

function addLines() {
  const running = open.at(-1);
  if (running === undefined) return coverage.discard();
  for (const line of coverage.take()) running.lines.add(line);
}

/**
 * Starts a test. A subtest also covers the lines that led to it.
 * @param {object} key The runner's own object for the test.
 * @param {string} name
 */
function start(key, name) {
  if (open.some((test) => test.key === key)) return;
  addLines();
  open.push({ key, name: onOneLine(name), lines: new Set(open.at(-1)?.lines), outcomes: [] });
}

/**
 * @param {object} key
 * @param {Outcome} [outcome] It is absent if the test ended its process.
 */
function end(key, outcome) {
  const position = open.findIndex((test) => test.key === key);
  if (position < 0) return;
  addLines();
  const [{ name, lines, outcomes }] = open.splice(position, 1);
  open[position - 1]?.outcomes.push(outcome ?? "failed");
  // A test with subtests counts only if it has failed by itself.
  if (outcomes.length === 0 || (outcome === "failed" && !outcomes.includes("failed"))) {
    const records = [
      `start\t${name}`,
      ...Array.from(lines, (line) => `line\t${line}`),
      outcome ? `end\t${outcome}` : "",
    ];
    fs.appendFileSync(file, `${records.join("\n")}\n`);
  }
}

/**
 * Whether a test has ended the process of an earlier run.
 * @param {string} name
 */
function hasCrashed(name) {
  return crashed.includes(onOneLine(name));
}

process.on("exit", () => {
  const running = open.at(-1);
  if (running !== undefined) end(running.key);
  open.length = 0;
});

module.exports = { end, hasCrashed, start };
