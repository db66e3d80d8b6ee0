//! Tests of project discovery.

use std::collections::BTreeSet;

use inquest_manifest::{BuildSystem, Tree, discover, parse, render};

/// A tree in which every file has the same text.
struct Files(BTreeSet<String>, &'static str);

impl Tree for Files {
    fn paths(&self) -> &BTreeSet<String> {
        &self.0
    }

    fn read(&self, path: &str) -> Option<String> {
        self.has(path).then(|| self.1.to_owned())
    }
}

fn files(paths: &str, text: &'static str) -> Files {
    Files(paths.split(' ').map(str::to_owned).collect(), text)
}

#[test]
fn projects_are_found_by_their_files_and_the_shallowest_comes_first() {
    for (paths, expected) in [
        ("Makefile src/a.c", "make"),
        ("Makefile CMakeLists.txt src/CMakeLists.txt src/a.c", "CMake, make, CMake src"),
        ("configure.ac meson.build a.cc", "Meson, autotools"),
        ("Makefile pyproject.toml docs/Makefile", "Python"),
        ("package.json yarn.lock node_modules/a/package.json", "Yarn, npm"),
        ("web/package.json web/pnpm-lock.yaml api/go.mod", "Go api, pnpm web, npm web"),
        ("a.go", "Go"),
        ("Makefile a.c tools/generate.py", "make, Python"),
        ("pom.xml build.gradle.kts tests/Cargo.toml", "Maven, Gradle"),
        ("README", ""),
    ] {
        let found = discover(&files(paths, ""), "");
        let names = found.iter().map(|it| format!("{} {}", it.system, it.directory).trim().to_owned());
        assert_eq!(names.collect::<Vec<_>>().join(", "), expected, "{paths}");
    }
    assert_eq!(discover(&files("Cargo.toml api/go.mod apis/pom.xml", ""), "api").len(), 1);
}

#[test]
fn a_discovered_manifest_is_read_back_as_it_was_written() {
    for marker in ["CMakeLists.txt", "configure.py", "app/package.json", "setup.py", "Makefile"] {
        let tree = files(&format!("{marker} a.c"), r#"{"scripts": {"build": "tsc"}}"#);
        let manifest = discover(&tree, "")[0].manifest(&tree, "shop");
        assert!(manifest.build.is_empty() || BuildSystem::is_default_build(&manifest.build));
        assert_eq!(parse(&render(&manifest)), Ok(manifest));
    }
}

#[test]
fn a_reported_path_is_found_by_its_longest_suffix() {
    let tree = files("main.c src/main.c tools/main.c", "");
    assert_eq!(tree.find_reported("/build/shop/src/main.c"), Some("src/main.c"));
    assert_eq!(tree.find_reported("/build/shop/main.c"), Some("main.c"));
    assert_eq!(tree.find_reported("/build/shop/domain.c"), None);
}
