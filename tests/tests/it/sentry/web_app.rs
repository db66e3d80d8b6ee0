//! A small program that esbuild minifies, and that reports its one bug with Sentry's SDK for Node.

use std::{fs, path::Path};

use inquest_tests::{Repo, tool};

use super::Pipeline;

pub(super) const SIGNATURE: &str = "TypeError in cart.unitPrice";
pub(super) const STACK: [&str; 4] =
    ["unitPrice cart.ts:2", "each index.js:1", "Cart.total cart.ts:5", "checkout main.ts:7"];

const MAIN: &str = r#"import * as Sentry from "@sentry/node";
import { Cart } from "./cart";
const [dsn, release, dist] = process.argv.slice(2);
// The integration for contexts looks for signs of a cloud.
Sentry.init({ dsn, release, dist, integrations: (all) => all.filter(({ name }) => name !== "Context") });
function checkout() {
  return new Cart().total([{}]);
}
try { checkout(); } catch (error) { console.error(error); Sentry.captureException(error); }
Sentry.close(60_000);
"#;
const CART: &str = r#"import { each } from "each";
function unitPrice(item: any): number { return item.price.cents; }
export class Cart {
  total(items: object[]) {
    return each(items, unitPrice);
  }
}
"#;
const EACH: &str = "export function each(list, visit) { for (const item of list) visit(item); }\n";
/// A build script that runs the bundler named by its argument, with Sentry's plug-in for that bundler.
const WITH_PLUGIN: &str = r#"const bundler = process.argv[2];
const release = { name: `web@${bundler}`, setCommits: { auto: true }, deploy: { env: "production" } };
const options = { telemetry: false, release, errorHandler: (error) => { console.error(error); process.exit(1); } };
if (bundler === "esbuild") require("esbuild").build({
  entryPoints: ["src/main.ts"], outfile: "dist/main.js", bundle: true, minify: true, sourcemap: true,
  platform: "node", external: ["@sentry/node"], plugins: [require("@sentry/esbuild-plugin").sentryEsbuildPlugin(options)],
});
else import(require.resolve("vite")).then((vite) => vite.build({
  build: {
    ssr: "src/main.ts", minify: true, sourcemap: true,
    rollupOptions: { external: ["@sentry/node"], output: { format: "cjs", entryFileNames: "main.js" } },
  },
  ssr: { noExternal: ["each"] }, plugins: [require("@sentry/vite-plugin").sentryVitePlugin(options)],
}));
"#;

pub(super) struct WebApp(pub(super) Repo);

impl WebApp {
    pub(super) fn new() -> Self {
        let repo = Repo::init();
        let files = [
            ("src/main.ts", MAIN),
            ("src/cart.ts", CART),
            ("node_modules/each/index.js", EACH),
            ("node_modules/each/package.json", r#"{"main": "index.js"}"#),
            ("build.cjs", WITH_PLUGIN),
            (".gitignore", "dist\n"),
        ];
        repo.commit("Add the cart", &files);
        Self(repo)
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    /// Builds `dist/main.js` and its source map. Each `number` gives different minified names and positions.
    pub(super) fn build(&self, number: usize) {
        let padding =
            (0..7 * number).map(|it| format!("function pad{it}() {{}} globalThis.pad = [pad{it}, pad{it}];"));
        fs::write(self.path().join("padding.js"), String::from_iter(padding)).unwrap();
        let options = "src/main.ts --bundle --minify --sourcemap --platform=node --external:@sentry/node \
                       --inject:./padding.js --outfile=dist/main.js";
        tool("target/tools/node/node_modules/.bin/esbuild", options.split(' ')).dir(self.path()).text();
    }

    /// Runs the built program, and returns its standard error. `arguments` are the DSN, the release and the dist.
    pub(super) fn crash(&self, pipeline: &Pipeline, arguments: &[&str]) -> String {
        let call = pipeline.node(self.path(), &self.path().join("dist/main.js"));
        arguments.iter().fold(call, |call, argument| call.arg(argument)).fails_with(0)
    }
}
