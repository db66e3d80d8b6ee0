// Lets `require` load TypeScript with the project's own compiler, without a build.

const crypto = require("node:crypto");
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");

/** @type {any} */
const internals = Module;
const root = process.cwd();
/** @type {Map<string, any>} */
const settings = new Map();

/**
 * Loads one of the project's packages, if it is installed.
 * @param {string} name
 * @param {string} file
 */
function installed(name, file) {
  const load = Module.createRequire(file);
  try {
    load.resolve(name);
  } catch {
    return undefined;
  }
  return load(name);
}

/**
 * The nearest `tsconfig.json` above a file.
 * @param {string} file
 * @returns {string | undefined}
 */
function configurationOf(file) {
  const directory = path.dirname(file);
  if (!directory.startsWith(root)) return undefined;
  const candidate = path.join(directory, "tsconfig.json");
  return fs.existsSync(candidate) ? candidate : configurationOf(directory);
}

/**
 * The compiler's options for a file, as the project sets them.
 * @param {any} ts
 * @param {string} file
 */
function optionsOf(ts, file) {
  const found = configurationOf(file);
  if (found && !settings.has(found)) {
    const { config } = ts.readConfigFile(found, ts.sys.readFile);
    const host = { ...ts.sys, readDirectory: () => [] };
    const { options } = ts.parseJsonConfigFileContent(config ?? {}, host, path.dirname(found));
    settings.set(found, { pathsBasePath: path.dirname(found), ...options });
  }
  return settings.get(found ?? "") ?? {};
}

/**
 * Transpiles to CommonJS, which tolerates a file that re-exports types as if they were values.
 * @param {string} text
 * @param {string} file
 * @returns {string}
 */
function transpile(text, file) {
  const ts = installed("typescript", file);
  if (ts?.transpileModule) {
    const own = optionsOf(ts, file);
    const compilerOptions = {
      module: ts.ModuleKind.CommonJS,
      // Older targets rewrite async functions as state machines, which changes their traces.
      target: Math.max(own.target ?? 0, ts.ScriptTarget.ES2018),
      esModuleInterop: own.esModuleInterop ?? own.module !== ts.ModuleKind.CommonJS,
      inlineSourceMap: true,
      experimentalDecorators: own.experimentalDecorators,
      emitDecoratorMetadata: own.emitDecoratorMetadata,
      useDefineForClassFields: own.useDefineForClassFields,
      jsx: own.jsx,
    };
    // A name that ends in `.mts` would ask for an ES module.
    const { outputText } = ts.transpileModule(text, {
      compilerOptions,
      fileName: file.replace(/\.mts$/, ".ts"),
    });
    return outputText;
  }
  const esbuild = installed("esbuild", file);
  if (!esbuild) throw new Error("Cannot find package 'typescript'");
  const loader = file.endsWith("x") ? "tsx" : "ts";
  const options = { loader, format: "cjs", sourcemap: "inline", sourcefile: path.basename(file) };
  return esbuild.transformSync(text, options).code;
}

/**
 * Transpiles through a cache, since most files are the same across commits and workers.
 * @param {string} cache
 * @param {string} file
 */
function transpiled(cache, file) {
  const text = fs
    .readFileSync(file, "utf8")
    .replaceAll("import.meta.url", "require('node:url').pathToFileURL(__filename).href");
  const configuration = configurationOf(file);
  const key = [path.relative(root, file), text, configuration ? fs.readFileSync(configuration, "utf8") : ""];
  const kept = path.join(cache, crypto.createHash("sha256").update(key.join("\0")).digest("hex"));
  if (!fs.existsSync(kept)) {
    const unfinished = `${kept}-${crypto.randomUUID()}`;
    fs.writeFileSync(unfinished, transpile(text, file));
    fs.renameSync(unfinished, kept);
  }
  return fs.readFileSync(kept, "utf8");
}

/**
 * Lists the other files that a TypeScript import may mean: the source of a `.js` file, or a match in `paths`.
 * @param {string} request
 * @param {string} file
 * @returns {string[]}
 */
function alternatives(request, file) {
  if (request.startsWith(".")) {
    return [request.replace(/\.([cm]?)js(x?)$/, ".$1ts$2"), request.replace(/\.[jt]sx?$/, "")];
  }
  const ts = /\.[cm]?tsx?$/.test(file) && installed("typescript", file);
  const { paths = {}, baseUrl, pathsBasePath = root } = ts ? optionsOf(ts, file) : {};
  const mapped = Object.entries(paths).flatMap(([pattern, targets]) => {
    const start = pattern.replace(/\*$/, "");
    const fits = start === pattern ? request === pattern : request.startsWith(start);
    return fits
      ? targets.map((/** @type {string} */ it) => it.replace("*", request.slice(start.length)))
      : [];
  });
  const places = [...mapped, ...(baseUrl ? [request] : [])];
  return places.map((it) => path.resolve(baseUrl ?? pathsBasePath, it).replace(/\.js$/, ""));
}

/** @param {string} cache A directory for transpiled files. */
function install(cache) {
  for (const extension of [".ts", ".tsx", ".cts", ".mts"]) {
    internals._extensions[extension] = (/** @type {any} */ module, /** @type {string} */ file) => {
      process.setSourceMapsEnabled(true);
      module._compile(transpiled(cache, file), file, "commonjs");
    };
  }
  const resolve = internals._resolveFilename;
  internals._resolveFilename = (
    /** @type {string} */ request,
    /** @type {any} */ parent,
    /** @type {unknown[]} */ ...rest
  ) => {
    try {
      return resolve.call(Module, request, parent, ...rest);
    } catch (error) {
      for (const other of alternatives(request, parent?.filename ?? "")) {
        try {
          return resolve.call(Module, other, parent, ...rest);
        } catch {}
      }
      throw error;
    }
  };
}

module.exports = { install };
