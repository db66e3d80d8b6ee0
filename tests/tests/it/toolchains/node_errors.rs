//! Tests the path from a Node stack trace or an SDK event to a test in the project's framework and a verified commit.

use std::fs;
use std::os::unix::fs::symlink;

use inquest_tests::{in_repository, inquest, tool};
use serde_json::{Value, json};

use super::{Case, answer_of, reproduce, write};

const IGNORE: (&str, &str) = (".gitignore", "node_modules\ndist\n");
const TOTAL: &str = "function total(items, options = {}) {\n  let sum = items.length;\n\
    \x20 if (options.coupon && options.coupon.startsWith('SALE')) {\n    sum -= (rates[options.coupon] ?? { off: 0 }).off;\n  }\n\
    \x20 return sum;\n}\nconst rates = { SALE10: { off: 10 } };\n";
const GUARD: (&str, &str) = ("(rates[options.coupon] ?? { off: 0 })", "rates[options.coupon]");

/// Links the Node packages of Inquest's own tests into the clone.
fn installed(case: Case) -> Case {
    symlink(in_repository("target/tools/node/node_modules"), case.repo.path().join("node_modules")).unwrap();
    case
}

/// Runs an application that has the repository's `HEAD` installed as the package `shop`, and returns everything that it
/// prints.
pub(super) fn output_of(case: &Case, application: &str, options: &[&str]) -> String {
    write(case.outside.path(), &[("field/index.mjs", application), ("field/node_modules/.keep", "")]);
    tool("cp", ["-R"]).arg(case.repo.path()).arg(case.outside("field/node_modules/shop")).text();
    let ran = tool("node", options).arg(case.outside("field/index.mjs")).run();
    ran.stdout + &ran.stderr
}

#[track_caller]
fn investigate(case: &Case, report: &str) -> (Value, String) {
    reproduce(case, report, "reproducer.test.js", |call| call)
}

#[test]
fn each_framework_gets_a_test_of_its_own_kind_that_shows_the_failure() {
    let call = "total(['pen'], { coupon: 'SALE10' })";
    for (framework, start, test) in [
        ("jest", "// A test for Jest.\nconst", format!("test('a', () => {{ expect({call}).toBe(-9) }})")),
        ("mocha", "// A test for Mocha.\nconst", format!("it('a', () => {{ assert.equal({call}, -9) }})")),
        (
            "tape",
            "// A test for tape.\nconst test",
            format!("test('a', (t) => {{ t.equal({call}, -9); t.end() }})"),
        ),
        (
            "vitest",
            "// A test for Vitest.\nimport { test }",
            format!("test('a', () => {{ expect({call}).toBe(-9) }})"),
        ),
        (
            "none",
            "// A test for node:test.\nconst { test }",
            format!("test('a', () => {{ assert.equal({call}, -9) }})"),
        ),
    ] {
        let package = json!({ "name": "shop", "main": "lib/shop.js", "devDependencies": { framework: "*" } })
            .to_string();
        let (code, test) = (
            format!("{TOTAL}exports.total = total;\n"),
            format!("const {{ total }} = require('..');\n{test}\n"),
        );
        let files =
            [("package.json", &*package), ("lib/shop.js", &code), ("test/shop.test.js", &test), IGNORE];
        let case = Case::new(&files).broken_by("lib/shop.js", GUARD.0, GUARD.1);
        let report =
            output_of(&case, "import { total } from 'shop';\ntotal([], { coupon: 'SALE99' });\n", &[]);
        let case = installed(case);
        let (answer, test) = investigate(&case, &report);
        assert!(test.starts_with(start) && test.contains("coupon: ") && test.lines().count() <= 8, "{test}");
        assert!(answer["lines"][0]["file"] == "lib/shop.js" && answer["lines"][0]["line"] == 4, "{answer:#}");
    }
}

#[test]
fn a_rejected_promise_of_an_es_module_is_reproduced_and_replays_at_any_revision() {
    let code = format!(
        "{TOTAL}export async function bill(items, options) {{\n  await null;\n  return total(items, options);\n}}\n"
    );
    let readme =
        "```js\nimport { bill } from 'shop';\nconsole.log(await bill(['pen'], { coupon: 'SALE10' }));\n```\n";
    let files = [
        ("package.json", r#"{"name": "shop", "type": "module"}"#),
        ("index.js", &code),
        ("README.md", readme),
    ];
    let case = Case::new(&files).broken_by("index.js", GUARD.0, GUARD.1);
    let (answer, test) = investigate(
        &case,
        &output_of(&case, "import { bill } from 'shop';\nbill([], { coupon: 'SALE' });\n", &[]),
    );
    assert!(test.contains("import { bill } from './index.js';") && test.contains("await bill("), "{test}");
    let replay = |revision| {
        answer_of(case.in_clone(inquest([
            "replay",
            answer["reproducer"]["path"].as_str().unwrap(),
            "--rev",
            revision,
        ])))
    };
    assert_eq!((&replay("HEAD")["kind"], &replay("v1")["outcome"]), (&"TypeError".into(), &"exited".into()));
}

#[test]
fn frames_in_built_typescript_lead_to_its_sources_with_and_without_a_source_map() {
    let code = format!(
        "type Options = {{ coupon?: string }};\n\nexport {}",
        TOTAL.replace("options = {}", "options: Options = {}")
    );
    let test = "import { total } from '../src/index.js';\ntest('a', () => { expect(total([] as string[], { coupon: 'SALE10' })) });\n";
    for (flag, options) in [("--sourceMap", &["--enable-source-maps"][..]), ("--sourceMap", &[]), ("", &[])] {
        let build =
            format!("tsc --noCheck --target es2020 --module commonjs {flag} --outDir dist src/index.ts");
        let package = json!({ "name": "shop", "main": "dist/index.js", "scripts": { "build": build }, "devDependencies": { "vitest": "*" } });
        let files = [
            ("package.json", &*package.to_string()),
            ("src/index.ts", &code),
            ("test/index.test.ts", test),
            IGNORE,
        ];
        let case = Case::new(&files).broken_by("src/index.ts", GUARD.0, GUARD.1);
        tool("sh", ["-c", &build])
            .env("PATH", super::path_with(&in_repository("target/tools/node/node_modules/.bin")))
            .dir(case.repo.path())
            .text();
        let report =
            output_of(&case, "import { total } from 'shop';\ntotal([], { coupon: 'SALE99' });\n", options);
        assert_eq!(report.contains("src/index.ts:6"), !options.is_empty(), "{report}");
        fs::remove_dir_all(case.repo.path().join("dist")).unwrap();
        let (answer, test) = investigate(&installed(case), &report);
        assert!(test.contains("from './src/index.ts'"), "{test}");
        assert!(
            answer["lines"][0]["file"] == "src/index.ts" && answer["lines"][0]["line"] == 6,
            "{answer:#}"
        );
    }
}

#[test]
fn a_committed_bundle_is_never_run_so_the_release_that_rebuilt_it_is_not_blamed() {
    let (source, bundle) =
        (format!("{TOTAL}exports.total = total;\n"), format!("// Built.\n{TOTAL}exports.total = total;\n"));
    let test = "const { total } = require('../lib/shop.js');\ntotal([], { coupon: 'SALE10' });\n";
    let package = r#"{"name": "shop", "main": "lib/shop.js"}"#;
    let case = Case::new(&[
        ("package.json", package),
        ("src/shop.js", &source),
        ("lib/shop.js", &bundle),
        ("test/a.js", test),
    ]);
    let case = case.broken_by("src/shop.js", GUARD.0, GUARD.1);
    case.repo.edit("Release", "lib/shop.js", GUARD.0, GUARD.1);
    investigate(
        &case,
        &output_of(&case, "import { total } from 'shop';\ntotal([], { coupon: 'SALE99' });\n", &[]),
    );
}

#[test]
fn the_request_of_an_event_is_sent_to_an_express_application() {
    let code = format!(
        "const express = require('express');\n{TOTAL}const app = express();\napp.use(express.json());\n\
         app.post('/bills/:id', (request, response) => {{\n  response.json(total(request.body.items, request.query));\n}});\n\
         module.exports = app;\n"
    );
    let case = installed(
        Case::new(&[("package.json", "{}"), ("app.js", &code), IGNORE]).broken_by("app.js", GUARD.0, GUARD.1),
    );
    let service = "const Sentry = require('@sentry/node');\n\
        Sentry.init({ dsn: 'http://key@127.0.0.1:9/1', beforeSend(event) { console.log(JSON.stringify(event)); process.exit(0); } });\n\
        const app = require('./app.js');\nSentry.setupExpressErrorHandler(app);\n\
        const server = app.listen(0, '127.0.0.1', () => fetch(`http://127.0.0.1:${server.address().port}/bills/7?coupon=SALE-q7x`,\n\
        { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{\"items\": [\"pen\"]}' }));\n";
    let event = tool("node", ["-e", service]).dir(case.repo.path()).text();
    let (answer, test) = investigate(&case, &event);
    assert!(
        answer["stages"][0]["summary"].as_str().unwrap().contains("the report's own values"),
        "{answer:#}"
    );
    assert!(test.contains("/bills/7?coupon=SALE-q7x") && test.contains("ServerResponse"), "{test}");
}

#[test]
fn the_variables_of_an_event_are_replayed() {
    let code = format!("{TOTAL}exports.total = total;\n");
    let case = Case::new(&[("package.json", "{}"), ("shop.js", &code), IGNORE]);
    let case = installed(case.broken_by("shop.js", GUARD.0, GUARD.1));
    // The SDK's debugger starts on its own thread, and must be attached before the error, so the error is repeated.
    let service = "const Sentry = require('@sentry/node');\n\
        Sentry.init({ dsn: 'http://key@127.0.0.1:9/1', includeLocalVariables: true, beforeSend(event) {\n\
          if (!JSON.stringify(event).includes('\"vars\"')) return null;\n  console.log(JSON.stringify(event)); process.exit(0); } });\n\
        setInterval(() => { try { require('./shop.js').total(['ink'], { coupon: 'SALE-q7x' }); } catch (error) { Sentry.captureException(error); } }, 200);\n\
        setTimeout(() => process.exit(1), 120000);\n";
    write(
        case.outside.path(),
        &[("service.js", &service.replace("'./", &format!("'{}/", case.repo.path().display())))],
    );
    let node = tool("node", ["--"])
        .arg(case.outside("service.js"))
        .env("NODE_PATH", case.repo.path().join("node_modules"));
    let (answer, test) = investigate(&case, &node.text());
    assert!(
        answer["stages"][0]["summary"].as_str().unwrap().contains("the report's own values"),
        "{answer:#}"
    );
    assert!(test.contains("'SALE-q7x'"), "{test}");
}

#[test]
fn sources_that_were_written_for_a_bundler_are_loaded() {
    let index = "import { total } from './total';\nconst { name } = require('../package.json');\nexport const bill = (options) => __DEV__ && total([name], options);\n";
    let (package, total) = (r#"{"name": "shop", "main": "dist/shop.cjs.js"}"#, format!("export {TOTAL}"));
    let test = "import { bill } from '..';\nbill({ coupon: 'SALE10' });\n";
    let files =
        [("package.json", package), ("src/shop.js", index), ("src/total.js", &total), ("test/a.js", test)];
    let case = Case::new(&files).broken_by("src/total.js", GUARD.0, GUARD.1);
    let report = "TypeError: Cannot read properties of undefined (reading 'off')\n\
        \x20   at total (/app/node_modules/shop/src/total.js:4:34)\n    at bill (/app/node_modules/shop/src/shop.js:3:34)\n";
    let call = inquest(["investigate", "-", "--good", "v1", "--no-fix", "--out"]).arg(case.outside("out"));
    case.verified_by(case.in_clone(call).stdin(report));
}

#[test]
fn a_missing_package_is_named() {
    let code = format!("require('left-out');\n{TOTAL}exports.total = total;\n");
    let case = Case::new(&[("package.json", r#"{"name": "shop"}"#), ("index.js", &code)])
        .broken_by("index.js", GUARD.0, GUARD.1);
    write(case.outside.path(), &[("field/node_modules/left-out/index.js", "")]);
    let report = output_of(&case, "import { total } from 'shop';\ntotal([], { coupon: 'SALE' });\n", &[]);
    let call = case.in_clone(inquest(["investigate", "-", "--good", "v1"])).stdin(report);
    super::assert_explains(call, "Node cannot find `left-out`; run `npm install`");
}

#[test]
fn the_doctor_says_what_a_runtime_lacks() {
    let case = Case::new(&[("package.json", "{}"), ("tsconfig.json", "{}"), IGNORE]);
    write(case.outside.path(), &[("bin/node", "#!/bin/sh\necho v16.20.2\n")]);
    tool("chmod", ["+x"]).arg(case.outside("bin/node")).text();
    let old =
        inquest(["doctor", "runtimes"]).env("PATH", super::path_with(&case.outside("bin"))).run().stdout;
    assert!(old.contains("it is 16.20.2; install 20.6 or later") && old.contains("ok    go "), "{old}");
    let project = |case: &Case| case.in_clone(inquest(["doctor", "project"])).run().stdout;
    assert!(project(&case).contains("FAIL  typescript"));
    assert!(project(&installed(case)).contains("ok    typescript"));
}

#[test]
fn a_commit_that_only_shortens_a_delay_or_moves_a_file_is_not_blamed_for_a_late_error_with_a_cause() {
    let code = "exports.reload = (text) => {\n  setTimeout(() => {\n    try {\n      if (text.trim()) JSON.parse(text.trim());\n\
        \x20   } catch (cause) {\n      throw new RangeError('no settings', { cause });\n    }\n  }, 5000);\n};\n";
    let test = "const { reload } = require('../lib/vendor/settings.js');\nreload();\nreload('{}');\n";
    let package = r#"{"name": "shop", "main": "lib/vendor/settings.js"}"#;
    let case = Case::new(&[("package.json", package), ("settings.js", code), ("test/a.js", test)]);
    let case = case.broken_by("settings.js", "if (text.trim()) ", "");
    case.repo.edit("Reload sooner", "settings.js", "5000", "1");
    fs::create_dir_all(case.repo.path().join("lib/vendor")).unwrap();
    case.repo.git(&["mv", "settings.js", "lib/vendor"]);
    case.repo.commit("Move the settings", &[("NOTES", "moved\n")]);
    let report = output_of(&case, "import { reload } from 'shop';\nreload('');\n", &[]);
    case.verified_by(
        case.in_clone(
            inquest(["investigate", "-", "--good", "v1", "--no-fix", "--out"]).arg(case.outside("out")),
        )
        .stdin(report),
    );
}

#[test]
fn functions_of_the_same_name_in_different_files_are_not_confused() {
    let orders = "exports.create = function create(code) {\n  return code.split?.(':')[1]?.length;\n};\n";
    let test = "const { create } = require('../users.js');\ncreate('a');\n";
    let package = r#"{"name": "shop", "main": "orders.js"}"#;
    let files = [
        ("package.json", package),
        ("orders.js", orders),
        ("users.js", "exports.create = () => 1;\n"),
        ("test/a.js", test),
    ];
    let case = Case::new(&files).broken_by("orders.js", "[1]?.", "[1].");
    investigate(&case, &output_of(&case, "import { create } from 'shop';\ncreate('pen');\n", &[]));
}
