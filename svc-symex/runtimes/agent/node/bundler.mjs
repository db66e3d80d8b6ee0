// Hooks that let Node import sources which were written for a bundler: without endings, and with plain imports of JSON.

import fs from "node:fs";

const ENDINGS = ["", ".js", ".mjs", "/index.js", ".json"];

/** @type {import("node:module").ResolveHook} */
export async function resolve(specifier, context, next) {
  for (const ending of specifier.startsWith(".") ? ENDINGS : []) {
    const url = new URL(specifier + ending, context.parentURL);
    if (fs.statSync(url, { throwIfNoEntry: false })?.isFile()) return next(url.href, context);
  }
  return next(specifier, context);
}

/** @type {import("node:module").LoadHook} */
export async function load(url, context, next) {
  if (!url.startsWith("file:") || url.includes("/node_modules/")) return next(url, context);
  const text = fs.readFileSync(new URL(url), "utf8");
  if (url.endsWith(".json") && !context.importAttributes?.type) {
    return { format: "module", source: `export default ${text}`, shortCircuit: true };
  }
  const isModule = url.endsWith(".js") && /^(import|export)\s/m.test(text);
  return isModule ? { format: "module", source: text, shortCircuit: true } : next(url, context);
}
