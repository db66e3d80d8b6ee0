// Records what instrumented code does during one run.

const MAX_SITES = 1 << 20;
const MAX_PAIRS = 600;
const MAX_PAIRS_A_SITE = 4;
const MAX_TEXT = 200;

const counts = new Uint8Array(MAX_SITES);
const touched = new Uint32Array(MAX_SITES);
let touchedCount = 0;
/** @type {string[]} */
let pairs = [];
// Save this function, since a test may replace any built-in.
const { stringify } = JSON;

/** @param {number} site */
function hit(site) {
  const count = counts[site];
  if (count === 0) touched[touchedCount++] = site;
  if (count < 255) counts[site] = count + 1;
}

/**
 * Records a hit of site, site + 1 or site + 2 if the left operand is less, equal or greater.
 * @param {number} site
 * @param {unknown} left
 * @param {unknown} right
 */
function compare(site, left, right) {
  const areNumbers = typeof left === "number" && typeof right === "number";
  const outcome = site + (left === right ? 1 : areNumbers && left > right ? 2 : 0);
  hit(outcome);
  if (probe.isRecording && counts[outcome] <= MAX_PAIRS_A_SITE && pairs.length < MAX_PAIRS) {
    if (typeof left === typeof right && isPlain(left) && isPlain(right)) {
      pairs.push(`[${site},${json(left)},${json(right)}]`);
    }
  }
}

/** @param {unknown} value */
function isPlain(value) {
  return typeof value === "string" ? value.length <= MAX_TEXT : Number.isFinite(value);
}

/**
 * Writes JSON. Unpaired surrogates are replaced, since the reader rejects them.
 * @param {unknown} value
 */
function json(value) {
  return stringify(typeof value === "string" ? Buffer.from(value).toString() : value);
}

/** Returns the recording as members of a JSON object, and resets it. */
function take() {
  let hits = "";
  for (let position = 0; position < touchedCount; position++) {
    const site = touched[position];
    hits += `${position ? "," : ""}[${site},${counts[site]}]`;
    counts[site] = 0;
  }
  const members = `"hits":[${hits}],"comparisons":[${pairs.join(",")}]`;
  touchedCount = 0;
  pairs = [];
  return members;
}

const probe = { isRecording: false, hit, compare, take, json };
Object.defineProperty(globalThis, "__inquest", { value: probe });
module.exports = probe;
