//! Tests verification with `--test` in JavaScript and TypeScript projects.

use std::fs;
use std::os::unix::fs::symlink;

use inquest_tests::in_repository;

use super::{Case, assert_explains, path_with, write};

pub(super) const SHOP: &str =
    "const tax = require('tax');\nexports.price = (item) => item.price.net * tax;\n";
pub(super) const CHECK: (&str, &str) = ("check.js", "require('shop').price({ price: { net: 1 } });\n");
const IGNORE: (&str, &str) = (".gitignore", "node_modules\n");

fn install_tax(case: &Case) {
    write(case.repo.path(), &[("node_modules/tax/index.js", "module.exports = 2;\n")]);
}

#[test]
fn a_workspaces_link_resolves_to_the_commit_under_test() {
    let files = [
        ("package.json", r#"{"workspaces": ["packages/*"]}"#),
        ("packages/shop/package.json", r#"{"name": "shop"}"#),
        ("packages/shop/index.js", SHOP),
        IGNORE,
    ];
    let case = Case::new(&files).broken_by("packages/shop/index.js", "item.price", "item.cost");
    assert_explains(case.suspects("node check.js", &[CHECK]), "Node cannot find `tax`; run `npm install`");
    install_tax(&case);
    symlink("../packages/shop", case.repo.path().join("node_modules/shop")).unwrap();
    for backend in ["", "landlock"] {
        let log = case.verified_by(case.suspects("node check.js", &[CHECK]).env("INQUEST_SANDBOX", backend));
        assert!(log.contains("TypeError"), "{log}");
    }
    let test = format!("require('node:test')('price', () => {{ {} }});", CHECK.1);
    let log = case.verified_by(case.suspects("node --test shop.test.js", &[("shop.test.js", &test)]));
    assert!(log.contains("at exports.price (") && log.contains("packages/shop/index.js:2"), "{log}");
}

#[test]
fn typescript_is_built_by_each_package_manager() {
    let tools = in_repository("target/tools/node/node_modules");
    for lockfile in ["package-lock.json", "pnpm-lock.yaml", "yarn.lock"] {
        let package = r#"{"name": "shop", "main": "dist/index.js",
            "scripts": {"build": "tsc --lib es5 --noCheck --outDir dist src/index.ts"}}"#;
        let source = "export const price = (item: any): number => item.price.net;\n";
        let files = [("package.json", package), ("src/index.ts", source), (lockfile, ""), IGNORE];
        let case = Case::new(&files).broken_by("src/index.ts", "item.price", "item.cost");
        let modules = case.repo.path().join("node_modules");
        fs::create_dir_all(modules.join(".bin")).unwrap();
        let typescript = tools.join("typescript");
        inquest_tests::tool("cp", ["-R"]).arg(typescript).arg(&modules).text();
        symlink("../typescript/bin/tsc", modules.join(".bin/tsc")).unwrap();
        case.verified_by(
            case.suspects("node check.js", &[CHECK]).env("PATH", path_with(&tools.join(".bin"))),
        );
    }
}

#[test]
fn a_failing_bundler_neither_stops_a_test_of_the_source_nor_leaves_an_old_bundle_to_blame() {
    let package = r#"{"name": "shop", "main": "lib/shop.js", "scripts": {"build": "no-such-bundler"}}"#;
    let files = [("package.json", package), ("src/shop.js", SHOP), ("lib/shop.js", SHOP), IGNORE];
    let case = Case::new(&files).broken_by("src/shop.js", "item.price", "item.cost");
    case.repo.edit("Release", "lib/shop.js", "item.price", "item.cost");
    install_tax(&case);
    let direct = CHECK.1.replace("'shop'", "process.cwd() + '/src/shop.js'");
    case.verified_by(case.suspects("node check.js", &[("check.js", &direct)]));
    assert_explains(case.suspects("node check.js", &[CHECK]), "`no-such-bundler` is not installed");
}
