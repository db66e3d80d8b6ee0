// Asks V8 which lines of the project have run.
"use strict";

const fs = require("node:fs");
const inspector = require("node:inspector");
const { SourceMap } = require("node:module");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");

/**
 * The start of a script's line. Its site is the source file and line, separated by a tab.
 * @typedef {{ offset: number, site: string }} Point
 */

/** Matches a line that has no code of its own, such as a comment or only brackets. */
const EMPTY_LINE = /^\s*(\/\/|\/\*|\*|[{}()[\];,\s]*$|\} else \{$)/;

const root = `${process.env.INQUEST_SPECTRA_ROOT}${path.sep}`;
const session = new inspector.Session();
/** @type {Map<string, Point[]>} */
const scripts = new Map();

session.connect();
// The debugger provides the scripts' source. It stays on, because disabling it would drop the block counters.
ask("Debugger.enable");
ask("Debugger.setSkipAllPauses", { skip: true });
ask("Profiler.enable");
ask("Profiler.startPreciseCoverage", { callCount: true, detailed: true });

/**
 * Calls the inspector. A session on the same thread responds synchronously.
 * @param {string} method
 * @param {object} [parameters]
 * @returns {any}
 */
function ask(method, parameters) {
  let answer;
  session.post(method, parameters, (_, result) => {
    answer = result;
  });
  return answer;
}

/**
 * Returns the path of one of the project's files, or undefined for a dependency.
 * @param {string} url
 */
function ownPath(url) {
  const file = url.startsWith("file://") ? fileURLToPath(url) : url;
  return file.startsWith(root) && !file.slice(root.length).includes("node_modules") ? file : undefined;
}

/**
 * Returns the source map that a script names, and the URL that its paths are relative to.
 * @param {string} text
 * @param {string} file
 */
function sourceMapOf(text, file) {
  const name = [...text.matchAll(/^\/\/# sourceMappingURL=(\S+)/gm)].at(-1)?.[1];
  if (name === undefined) return undefined;
  const isInline = name.startsWith("data:");
  const base = isInline ? file : path.resolve(path.dirname(file), name);
  try {
    const json = isInline ? Buffer.from(name.slice(name.indexOf(",") + 1), "base64") : fs.readFileSync(base);
    return { map: new SourceMap(JSON.parse(json.toString())), base: pathToFileURL(base) };
  } catch {
    // A package may name a map that it does not ship.
    return undefined;
  }
}

/**
 * Returns a script's points. The text comes from V8, because a test runner may have transformed the file.
 * @param {string} id
 * @param {string} file
 * @returns {Point[]}
 */
function pointsOf(id, file) {
  /** @type {string} */
  const text = ask("Debugger.getScriptSource", { scriptId: id })?.scriptSource ?? "";
  // Istanbul has instrumented the script, as under `jest --coverage`, so its line numbers are wrong.
  if (/\bfunction cov_\w+\(\)/.test(text)) return [];
  const mapped = sourceMapOf(text, file);
  let start = 0;
  return text.split("\n").flatMap((code, line) => {
    const column = code.search(/\S/);
    const offset = start + column;
    start += code.length + 1;
    if (EMPTY_LINE.test(code)) return [];
    if (mapped === undefined) return [{ offset, site: `${file}\t${line + 1}` }];
    // A line's first mapping may come after its first character. A mapping of an earlier line must not be used.
    const entry = [column, code.length]
      .map((at) => mapped.map.findEntry(line, at))
      .find((it) => "generatedLine" in it && it.generatedLine === line);
    if (entry === undefined || !("originalSource" in entry)) return [];
    const source = ownPath(new URL(entry.originalSource, mapped.base).href);
    return source === undefined ? [] : [{ offset, site: `${source}\t${entry.originalLine + 1}` }];
  });
}

/**
 * Returns the index of the first point at or after an offset.
 * @param {Point[]} points
 * @param {number} offset
 */
function positionAt(points, offset) {
  let [low, high] = [0, points.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = points[middle].offset < offset ? [middle + 1, high] : [low, middle];
  }
  return low;
}

/**
 * Returns the lines that have run since the last call. Each is a file, a line and a function, separated by tabs.
 * @returns {string[]}
 */
function take() {
  /** @type {inspector.Profiler.ScriptCoverage[]} */
  const all = ask("Profiler.takePreciseCoverage").result;
  const own = all.filter((script) => ownPath(script.url) !== undefined);
  return own.flatMap(({ scriptId, url, functions }) => {
    const points = scripts.get(scriptId) ?? pointsOf(scriptId, ownPath(url) ?? "");
    scripts.set(scriptId, points);
    // An inner range comes after the enclosing range, and overrides it.
    /** @type {(string | undefined)[]} */
    const names = new Array(points.length);
    for (const { functionName, ranges } of functions) {
      for (const { startOffset, endOffset, count } of ranges) {
        names.fill(
          count > 0 ? functionName : undefined,
          positionAt(points, startOffset),
          positionAt(points, endOffset),
        );
      }
    }
    return points.flatMap(({ site }, at) => (names[at] === undefined ? [] : [`${site}\t${names[at]}`]));
  });
}

/** Forgets what has run since the last call. */
function discard() {
  ask("Profiler.takePreciseCoverage");
}

module.exports = { discard, take };
