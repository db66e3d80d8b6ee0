// Asks V8 which lines of the project have run.
"use strict";

const fs = require("node:fs");
const inspector = require("node:inspector");
const { SourceMap } = require("node:module");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");

/** @typedef {{ offset: number, place: string }} Point The start of a line of a script, and its file and line with a tab between. */

/** A line with only these has no code of its own. */
const EMPTY_LINE = /^\s*(\/\/|\/\*|\*|[{}()[\];,\s]*$|\} else \{$)/;

const root = `${process.env.INQUEST_SPECTRA_ROOT}${path.sep}`;
const session = new inspector.Session();
/** @type {Map<string, Point[]>} */
const scripts = new Map();

session.connect();
// The debugger gives the texts of scripts. Turning it off again would drop the counters of blocks.
ask("Debugger.enable");
ask("Debugger.setSkipAllPauses", { skip: true });
ask("Profiler.enable");
ask("Profiler.startPreciseCoverage", { callCount: true, detailed: true });

/**
 * A session of the same thread answers at once.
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
 * The path of a file of the project, and none for a dependency.
 * @param {string} url
 */
function ownPath(url) {
  const file = url.startsWith("file://") ? fileURLToPath(url) : url;
  return file.startsWith(root) && !file.slice(root.length).includes("node_modules") ? file : undefined;
}

/**
 * The source map that a script names, with the place that its paths start from.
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
 * A test runner may have transformed the file, so the text is the one that V8 has.
 * @param {string} id
 * @param {string} file
 * @returns {Point[]}
 */
function pointsOf(id, file) {
  /** @type {string} */
  const text = ask("Debugger.getScriptSource", { scriptId: id })?.scriptSource ?? "";
  // Istanbul has moved the lines, as under `jest --coverage`.
  if (/\bfunction cov_\w+\(\)/.test(text)) return [];
  const mapped = sourceMapOf(text, file);
  let start = 0;
  return text.split("\n").flatMap((code, line) => {
    const column = code.search(/\S/);
    const offset = start + column;
    start += code.length + 1;
    if (EMPTY_LINE.test(code)) return [];
    if (mapped === undefined) return [{ offset, place: `${file}\t${line + 1}` }];
    // The first mapping of a line may come after its first character, and an earlier line's must not stand in.
    const entry = [column, code.length]
      .map((at) => mapped.map.findEntry(line, at))
      .find((it) => "generatedLine" in it && it.generatedLine === line);
    if (entry === undefined || !("originalSource" in entry)) return [];
    const source = ownPath(new URL(entry.originalSource, mapped.base).href);
    return source === undefined ? [] : [{ offset, place: `${source}\t${entry.originalLine + 1}` }];
  });
}

/**
 * The position of the first point at an offset or after it.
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
 * The lines that have run since the last call. Each is a file, a line and a function, with tabs between.
 * @returns {string[]}
 */
function take() {
  /** @type {inspector.Profiler.ScriptCoverage[]} */
  const all = ask("Profiler.takePreciseCoverage").result;
  const own = all.filter((script) => ownPath(script.url) !== undefined);
  return own.flatMap(({ scriptId, url, functions }) => {
    const points = scripts.get(scriptId) ?? pointsOf(scriptId, ownPath(url) ?? "");
    scripts.set(scriptId, points);
    // An inner range comes after the one around it, and has the last word.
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
    return points.flatMap(({ place }, at) => (names[at] === undefined ? [] : [`${place}\t${names[at]}`]));
  });
}

/** Forgets what has run since the last call. */
function discard() {
  ask("Profiler.takePreciseCoverage");
}

module.exports = { discard, take };
