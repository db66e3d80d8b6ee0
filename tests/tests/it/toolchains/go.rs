//! Tests verification with `--test` in Go projects.

use std::path::Path;

use inquest_tests::tool;

use super::{Case, assert_explains, write};

const MODULE: &str = "module example.invalid/shop\n\ngo 1.16\n\nrequire example.invalid/tax v1.0.0\n";
const SHOP: &str = "package shop\n\nimport \"example.invalid/tax\"\n\n\
                    func Price(items []int) int { return items[0] * tax.Rate }\n";
pub(super) const TEST: (&str, &str) = (
    "repro_test.go",
    "package shop\n\nimport \"testing\"\n\nfunc TestRepro(t *testing.T) { Price([]int{1}) }\n",
);

/// Creates a case in which `go.mod` is added only after the culprit, and the project's own test does not compile.
pub(super) fn shop() -> Case {
    let other_test = ("shop_test.go", "package shop\n\nvar stale = NoLongerThere()\n");
    let case = Case::new(&[("shop.go", SHOP), other_test]).broken_by("shop.go", "items[0]", "items[1]");
    case.repo.commit("Become a module", &[("go.mod", MODULE)]);
    case
}

/// Writes the module `tax` in the layout of a module proxy, which is also the layout of the module cache.
pub(super) fn publish_tax(proxy: &Path) {
    let (versions, module) = (proxy.join("example.invalid/tax/@v"), "module example.invalid/tax\n");
    write(
        &versions,
        &[("list", "v1.0.0\n"), ("v1.0.0.mod", module), ("v1.0.0.info", r#"{"Version": "v1.0.0"}"#)],
    );
    let pack = "import zipfile\nwith zipfile.ZipFile('v1.0.0.zip', 'w') as z:\n \
                z.writestr('example.invalid/tax@v1.0.0/tax.go', 'package tax\\nconst Rate = 2\\n')";
    tool("python3", ["-c", pack]).dir(versions).text();
}

#[test]
fn commits_with_and_without_a_module_file_use_the_module_cache() {
    let case = shop();
    let call =
        || case.suspects("go test -run TestRepro .", &[TEST]).env("GOMODCACHE", case.outside("modules"));
    assert_explains(call(), "run `go mod download`");
    publish_tax(&case.outside("modules/cache/download"));
    for backend in ["", "landlock"] {
        assert!(case.verified_by(call().env("INQUEST_SANDBOX", backend)).contains("index out of range"));
    }
    assert_eq!(case.outside("modules").read_dir().unwrap().count(), 1, "the cache is only read");
}

#[test]
fn another_copy_of_a_module_replaces_a_version_that_was_never_downloaded() {
    let case = shop();
    case.repo.edit("Ask for another version", "go.mod", "v1.0.0", "v0.9.0");
    let call =
        || case.suspects("go test -run TestRepro .", &[TEST]).env("GOMODCACHE", case.outside("modules"));
    write(&case.outside("gopath"), &[("src/example.invalid/tax/tax.go", "package tax\nconst Rate = 2\n")]);
    case.verified_by(call().env("GOPATH", case.outside("gopath")));
    publish_tax(&case.outside("modules/cache/download"));
    case.verified_by(call());
}
