// Hooks that let Node import sources written for a bundler. Such sources omit file extensions, import JSON without
// attributes, and mix `require` with `import`.

import fs from "node:fs";

const ENDINGS = ["", ".js", ".mjs", "/index.js", ".json"];
/** Prepended to a file's first line, so that line numbers are unchanged. */
const REQUIRE =
  "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);";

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
  if (!isModule) return next(url, context);
  const mixesKinds = /\brequire\(/.test(text) && !/createRequire|^#!/.test(text);
  return { format: "module", source: (mixesKinds ? REQUIRE : "") + text, shortCircuit: true };
}
