//! Finds the projects in a commit's files.

use std::collections::BTreeSet;

use inquest_proto::v1::Manifest;

use crate::{BuildSystem, Runtime};

/// The maximum depth below the root at which projects are discovered.
const MAX_DEPTH: usize = 3;
/// Directories that contain vendored code, examples or tests, and not the repository's own program.
const IGNORED_DIRECTORIES: &[&str] = &[
    "3rdparty",
    "deps",
    "doc",
    "docs",
    "example",
    "examples",
    "external",
    "fixtures",
    "node_modules",
    "subprojects",
    "test",
    "testdata",
    "tests",
    "third_party",
    "vendor",
];

/// A commit's files, by their paths from the repository's root.
pub trait Tree {
    fn paths(&self) -> &BTreeSet<String>;

    /// Returns a file's text, or `None` if the file is missing or very large.
    fn read(&self, path: &str) -> Option<String>;

    fn has(&self, path: &str) -> bool {
        self.paths().contains(path)
    }

    /// The paths of all files below a directory.
    fn below(&self, directory: &str) -> impl Iterator<Item = &str> {
        let prefix = if directory.is_empty() { String::new() } else { format!("{directory}/") };
        let rest = self.paths().range(prefix.clone()..).map(String::as_str);
        rest.take_while(move |path| path.starts_with(&prefix))
    }

    /// Finds the file that corresponds to `reported`, which is a path from a report and thus from another machine. The
    /// file whose path shares the longest suffix wins.
    fn find_reported(&self, reported: &str) -> Option<&str> {
        let shared = |path: &str| {
            path.rsplit('/')
                .zip(reported.rsplit(['/', '\\']))
                .take_while(|(ours, theirs)| ours == theirs)
                .count()
        };
        let matches = self.paths().iter().map(|path| (shared(path), path)).filter(|(shared, _)| *shared > 0);
        matches.min_by_key(|(shared, path)| (std::cmp::Reverse(*shared), path.len())).map(|(_, path)| &**path)
    }
}

/// A directory that one build system can build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    pub system: BuildSystem,
    /// Relative to the repository's root.
    pub directory: String,
}

/// Finds the projects at and below `start`. Shallower projects come first, and projects in the same directory are in
/// the order of [`BuildSystem`].
pub fn discover(tree: &impl Tree, start: &str) -> Vec<Project> {
    let mut found = BTreeSet::new();
    for path in tree.below(start) {
        let (directory, name) = split(path);
        let parts = directory[start.len()..].split('/').filter(|part| !part.is_empty());
        let is_ignored = |part: &str| part.starts_with('.') || IGNORED_DIRECTORIES.contains(&part);
        let depth = parts.clone().count();
        if depth <= MAX_DEPTH && !parts.into_iter().any(is_ignored) {
            let systems = BuildSystem::ALL.into_iter().filter(|system| system.markers().contains(&name));
            found.extend(systems.map(|system| (depth, directory, system)));
        }
    }
    // Go and Python need no build file.
    for system in [BuildSystem::Go, BuildSystem::Python] {
        let is_source = |path: &str| Runtime::of_file(path) == Some(system.runtime());
        if !found.iter().any(|project| project.2 == system) && tree.below(start).any(is_source) {
            found.insert((MAX_DEPTH + 1, start, system));
        }
    }
    let is_buildable = |project: &Project| match project.system.runtime() {
        // A makefile may only build documentation.
        Runtime::Native => tree.below(start).any(is_c_source),
        Runtime::Node => tree.has(&join(&project.directory, "package.json")),
        _ => true,
    };
    let projects =
        found.into_iter().map(|(_, directory, system)| Project { system, directory: directory.into() });
    projects.filter(is_buildable).collect()
}

impl Project {
    /// Whether a build file marks the project, and not just source files.
    pub fn has_build_file(&self, tree: &impl Tree) -> bool {
        self.system.markers().iter().any(|name| tree.has(&join(&self.directory, name)))
    }

    /// Returns the project's build command, or `None` if the project needs no build.
    pub fn build_command(&self, tree: &impl Tree) -> Option<&'static str> {
        let is_needed = self.system.runtime() != Runtime::Node || self.has_script(tree, "build");
        self.system.build_command().filter(|_| is_needed)
    }

    /// Returns the command that runs the project's own tests after a build, if there is such a command.
    pub fn test_command(&self, tree: &impl Tree) -> Option<&'static str> {
        let text = |name: &str| tree.read(&join(&self.directory, name)).unwrap_or_default();
        let has_rule = |rule: &str| {
            let makefiles = BuildSystem::Make.markers().iter().chain(&["Makefile.in"]);
            makefiles.into_iter().any(|name| text(name).lines().any(|line| line.starts_with(rule)))
        };
        Some(match self.system {
            BuildSystem::Cargo => "cargo test",
            BuildSystem::Go => "go test ./...",
            BuildSystem::Maven => "mvn test",
            BuildSystem::Gradle => "gradle test",
            BuildSystem::Python if tree.has(&join(&self.directory, "manage.py")) => "python manage.py test",
            BuildSystem::Python => "python -m pytest",
            BuildSystem::Pnpm | BuildSystem::Yarn | BuildSystem::Npm if !self.has_script(tree, "test") => {
                "node --test"
            }
            BuildSystem::Pnpm => "pnpm test",
            BuildSystem::Yarn => "yarn test",
            BuildSystem::Npm => "npm test",
            BuildSystem::Ruby if tree.below(&join(&self.directory, "spec")).next().is_some() => "rspec",
            BuildSystem::Ruby => "rake test",
            BuildSystem::CMake => "cd build && ctest --output-on-failure",
            BuildSystem::Meson => "meson test -C build --print-errorlogs",
            BuildSystem::Autotools => "make check",
            _ if has_rule("check:") => "make check",
            _ if has_rule("test:") => "make test",
            _ => return None,
        })
    }

    /// Returns a manifest with the discovered directory and commands.
    pub fn manifest(&self, tree: &impl Tree, program: &str) -> Manifest {
        Manifest {
            program: program.to_owned(),
            workdir: self.directory.clone(),
            build: self.build_command(tree).unwrap_or_default().to_owned(),
            test: self.test_command(tree).unwrap_or_default().to_owned(),
            input: Some(crate::default_input()),
            ..Manifest::default()
        }
    }

    fn has_script(&self, tree: &impl Tree, name: &str) -> bool {
        let text = tree.read(&join(&self.directory, "package.json")).unwrap_or_default();
        serde_json::from_str::<serde_json::Value>(&text)
            .is_ok_and(|package| package["scripts"][name].is_string())
    }
}

/// Whether the path names a C or C++ source file.
pub fn is_c_source(path: &str) -> bool {
    Runtime::of_file(path) == Some(Runtime::Native)
}

/// Joins two repository paths. Either path may be empty.
pub fn join(directory: &str, path: &str) -> String {
    if directory.is_empty() || path.is_empty() {
        format!("{directory}{path}")
    } else {
        format!("{directory}/{path}")
    }
}

/// Splits a path into its directory, which is empty at the root, and its last component.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
