//! Restoring minified JavaScript stacks with source maps.

use std::{fs, path::Path, process::Command};

use inquest_mappings::needs;
use inquest_stacktrace::{Frame, Trace, file_name, parse};
use tempfile::TempDir;

use crate::{mapped, shown};

/// Calls through every kind of function, with text before the calls that is longer in UTF-8 than in UTF-16.
const CART: &str = r#"import { each } from "each";
class EmptyCart extends Error {
  constructor(message) { super(message); this.name = this.constructor.name; }
}
export class Cart {
  constructor(items) { this.sum = this.total(items); }
  total(items) { const note = "é😀é😀é😀é😀", first = () => 1; return each(items, (item) => rules.price(item, note, first)); }
}
const rules = {
  price(item, note) { return new Tax().rate + discount(item, note); },
};
class Tax { get rate() { return round(); } }
const round = () => { return check(); };
function discount(item) { return item; }
function check() {
  if (process.argv[2] === "call") { const handlers = JSON.parse("{}"); handlers.paid(handlers); }
  throw new EmptyCart("no items");
}
"#;
const MAIN: &str = "import { Cart } from './cart.mjs';\nError.stackTraceLimit = 50;\n\
                    function checkout() { return new Cart([1]); }\n\
                    try { checkout(); } catch (error) { console.error(error.stack); }\n";
const EACH: &str = "export function each(list, visit) { for (const item of list) visit(item); }\n";

pub(crate) struct Project(TempDir);

impl Project {
    pub(crate) fn shop() -> Self {
        let package = r#"{"type": "module", "main": "index.js"}"#;
        Self::of(&[
            ("src/main.mjs", MAIN),
            ("src/cart.mjs", CART),
            ("node_modules/each/index.js", EACH),
            ("node_modules/each/package.json", package),
        ])
    }

    fn of(files: &[(&str, &str)]) -> Self {
        let project = Self(TempDir::new().unwrap());
        for (name, content) in files {
            fs::create_dir_all(project.path().join(name).parent().unwrap()).unwrap();
            fs::write(project.path().join(name), content).unwrap();
        }
        project
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    /// Bundles the project into `dist/main.js`.
    pub(crate) fn bundle(&self, options: &str) {
        let esbuild =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/tools/node/node_modules/.bin/esbuild");
        let mut esbuild = Command::new(esbuild);
        esbuild.args(["--bundle", "--minify", "--outfile=dist/main.js"]).args(options.split(' '));
        let output =
            esbuild.current_dir(self.path()).output().expect("`scripts/install-tools test` installs esbuild");
        assert!(output.status.success(), "{output:?}");
    }

    fn run(&self, arguments: &[&str]) -> Trace {
        let output = Command::new("node").args(arguments).current_dir(self.path()).output().unwrap();
        let mut trace = parse(&String::from_utf8_lossy(&output.stderr)).unwrap();
        trace.frames.retain(|frame| !frame.file.starts_with("node:"));
        trace
    }
}

/// Formats frames for comparison. It removes the `Object.` that V8 puts before a plain object's method, and the
/// `Object.<anonymous>` that V8 uses for a script's top level.
fn locations(trace: &Trace) -> Vec<String> {
    let location = |frame: &Frame| {
        let function = frame.function.trim_start_matches("Object.").trim_start_matches("<anonymous>");
        format!("{} {}:{:?}", function.split(" [as").next().unwrap(), file_name(&frame.file), frame.line)
    };
    trace.frames.iter().map(location).collect()
}

#[test]
fn a_minified_stack_becomes_the_one_that_node_prints_for_the_source() {
    let shop = Project::shop();
    let original = shop.run(&["src/main.mjs"]);
    assert_eq!(original.frames.len(), 10, "{original:?}");
    for options in
        ["--sourcemap", "--sourcemap=inline", "--sourcemap=external", "--sourcemap --sources-content=false"]
    {
        let _ = fs::remove_dir_all(shop.path().join("dist"));
        shop.bundle(&format!("src/main.mjs --format=cjs {options}"));
        let mut minified = shop.run(&["dist/main.js"]);
        assert!(!locations(&minified).join(" ").contains("Cart"), "{minified:?}");
        // The text parser does not accept such a short word as a class, but an SDK would send it.
        minified.kind = "t".into();
        for given in ["dist", "dist/main.js"] {
            let trace = mapped(&minified, &shop.path().join(given));
            assert_eq!(locations(&trace), locations(&original), "{options}");
            assert_eq!(trace.kind, "EmptyCart", "{options}");
            let libraries = trace.frames.iter().filter(|frame| frame.in_app == Some(false));
            assert_eq!(Vec::from_iter(libraries.map(|frame| &frame.file)), ["node_modules/each/index.js"]);
        }
    }
}

#[test]
fn a_message_names_its_variable_and_a_frame_its_source_line() {
    let shop = Project::shop();
    shop.bundle("src/main.mjs --sourcemap");
    let trace = mapped(&shop.run(&["dist/main.js", "call"]), &shop.path().join("dist"));
    assert_eq!(trace.message, "handlers.paid is not a function");
    assert_eq!(shown(&trace.frames[..1]), ["check (src/cart.mjs:16)"]);
    let context = trace.context.of_frame(0, 0).unwrap();
    assert_eq!(
        (&*context.source, &**context.before.last().unwrap()),
        (CART.lines().nth(15).unwrap(), "function check() {")
    );
}

#[test]
fn typescript_and_a_cause_are_mapped_and_the_wrappers_of_the_bundler_are_left_out() {
    let main = "interface Page { head?: { title: string } }\n\
                abstract class View<T> {\n  protected read = (page: Page): string => page.head!.title;\n}\n\
                class Home extends View<Page> {\n  render(): string {\n    try { return this.read({}); }\n\
                catch (cause) { throw new Error('cannot render', { cause }); }\n  }\n}\n\
                exports.start = (function () { new Home().render(); }) as () => void;\nexports.start();\n";
    let project = Project::of(&[("main.js", "require('./view.ts');\n"), ("view.ts", main)]);
    project.bundle("main.js --sourcemap");
    let trace = mapped(&project.run(&["dist/main.js"]), &project.path().join("dist"));
    assert_eq!(
        shown(&trace.frames)[..5],
        [
            "View.read (view.ts:3)",
            "Home.render (view.ts:7)",
            "exports.start (view.ts:11)",
            "?? (view.ts:12)",
            "?? (main.js:1)"
        ]
    );
    assert!(trace.frames.iter().all(|frame| !frame.file.contains("dist")), "{trace:?}");
    assert_eq!(shown(&trace.related[0].frames[..1]), ["Home.render (view.ts:8)"]);
}

#[test]
fn a_map_without_sources_or_script_names_functions_as_they_are_called() {
    let shop = Project::shop();
    shop.bundle("src/main.mjs --sourcemap --sources-content=false");
    let minified = shop.run(&["dist/main.js"]);
    fs::remove_file(shop.path().join("dist/main.js")).unwrap();
    let trace = mapped(&minified, &shop.path().join("dist/main.js.map"));
    let functions: Vec<_> = trace.frames.iter().map(|frame| frame.function.as_str()).collect();
    assert_eq!(functions[..4], ["check", "round", "rate", "price"]);
}

#[test]
fn only_a_programs_own_scripts_need_maps() {
    let needs_of = |location: &str| {
        let trace = parse(&format!("Error: no\n    at f ({location})\n")).unwrap();
        needs(&trace).first().map(|need| need.is_evident)
    };
    assert_eq!(needs_of("https://shop.test/main.js?v=2:1:5"), Some(true));
    assert_eq!(needs_of("/app/dist/main.js:1:5000"), Some(true));
    assert_eq!(needs_of("/app/dist/main.js:12:5"), Some(false));
    for location in [
        "/app/node_modules/each/index.js:1:5",
        "node:internal/main:1:5",
        "/app/src/main.ts:1:5",
        "src/main.js:1:5",
    ] {
        assert_eq!(needs_of(location), None, "{location}");
    }
}
