// Loads a generated test's imports, whether they are CommonJS or ES modules at this commit.

const fs = require("node:fs");
const Module = require("node:module");
const { pathToFileURL } = require("node:url");
const { types } = require("node:util");

/** The frameworks whose `test` function the agent replaces. */
const FRAMEWORKS = ["node:test", "tape", "vitest"];

/**
 * @param {string} testFile
 * @param {Function} test Takes the place of a framework's function of that name.
 */
function loaderFor(testFile, test) {
  const own = Module.createRequire(testFile);
  /** @type {Map<string, Promise<any>>} */
  const imported = new Map();
  let hasHooks = false;

  /** @param {string} name */
  function requireModule(name) {
    return FRAMEWORKS.includes(name) ? Object.assign(test, { test, it: test }) : own(name);
  }

  /** @param {string} name */
  async function load(name) {
    const file = FRAMEWORKS.includes(name) || Module.isBuiltin(name) ? "" : own.resolve(name);
    const isModule = /\.m?js$/.test(file) && /^(import|export)\s/m.test(fs.readFileSync(file, "utf8"));
    if (isModule && !hasHooks && Module.register) {
      Module.register("./bundler.mjs", pathToFileURL(__filename));
      hasHooks = true;
    }
    const loaded = isModule ? await import(pathToFileURL(file).href) : requireModule(name);
    const hasDefault = types.isModuleNamespaceObject(loaded) || loaded?.__esModule;
    return hasDefault ? loaded : Object.create(Object(loaded), { default: { value: loaded } });
  }

  /** @param {string} name */
  function importModule(name) {
    if (!imported.has(name)) imported.set(name, load(name));
    return imported.get(name);
  }

  return { requireModule, importModule };
}

/**
 * Turns each `import` into a declaration on the same line, so that a test can run repeatedly as a function.
 * @param {string} source
 */
function withoutImports(source) {
  return source.replace(/^import (.+) from (['"].+['"]);?$/gm, (_, names, module) => {
    const isWhole = names.startsWith("* as ");
    const named = names.startsWith("{") ? names.replaceAll(" as ", ": ") : `{ default: ${names} }`;
    return `const ${isWhole ? names.slice(5) : named} = await __import(${module});`;
  });
}

module.exports = { loaderFor, withoutImports };
