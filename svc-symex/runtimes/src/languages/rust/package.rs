//! Reads a Cargo package: its targets, its features, and the module path of each file.

use inquest_manifest::{Tree, join, split};
use toml::{Table, Value};

use crate::{Error, Source};

const MANIFEST: &str = "Cargo.toml";

pub(super) struct Package {
    pub directory: String,
    pub manifest: Table,
    pub library: Option<Target>,
    pub programs: Vec<Target>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Target {
    pub name: String,
    /// The repository path of the target's root file.
    pub root: String,
    /// The target's `required-features`.
    pub features: Vec<String>,
}

fn manifest_in(source: &Source, directory: &str) -> Option<Table> {
    source.read(&join(directory, MANIFEST))?.parse().ok()
}

fn directories_above(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(split(path).0), |it| (!it.is_empty()).then(|| split(it).0))
}

impl Package {
    /// Finds the innermost package that contains a path.
    pub(super) fn of(source: &Source, path: &str) -> Option<Self> {
        let (directory, manifest) = directories_above(path)
            .find_map(|it| Some((it, manifest_in(source, it).filter(|it| it.contains_key("package"))?)))?;
        let name = manifest["package"].get("name")?.as_str()?;
        let target = |table: Option<&Value>, name: &str, paths: &[String]| {
            let text = |key| table?.get(key)?.as_str();
            let paths = text("path").into_iter().chain(paths.iter().map(String::as_str));
            let features = table.and_then(|it| it.get("required-features")?.as_array()).into_iter().flatten();
            Some(Target {
                name: Some(text("name").unwrap_or(name))
                    .filter(|it| regex!(r"^[\w-]+$").is_match(it))?
                    .to_owned(),
                root: paths
                    .map(|it| join(directory, it.trim_start_matches("./")))
                    .find(|it| source.has(it))?,
                features: features.filter_map(Value::as_str).map(str::to_owned).collect(),
            })
        };
        let library = target(manifest.get("lib"), &name.replace('-', "_"), &["src/lib.rs".to_owned()]);
        let conventional = |name: &str| {
            [format!("src/bin/{name}.rs"), format!("src/bin/{name}/main.rs"), "src/main.rs".to_owned()]
        };
        let declared = manifest.get("bin").and_then(Value::as_array).into_iter().flatten();
        let mut programs: Vec<Target> = declared
            .filter_map(|it| target(Some(it), name, &conventional(it.get("name")?.as_str()?)))
            .collect();
        let inside = join(directory, "src/bin");
        let others =
            source.below(&inside).filter_map(|path| path[inside.len() + 1..].split(['/', '.']).next());
        let found = others.filter_map(|name| target(None, name, &conventional(name)[..2])).chain(target(
            None,
            name,
            &conventional(name)[2..],
        ));
        for program in found {
            programs.extend(Some(program).filter(|new| programs.iter().all(|it| it.root != new.root)));
        }
        Some(Self { directory: directory.to_owned(), library, programs, manifest })
    }

    /// Finds the binary target that a file belongs to. Returns `None` if the file belongs to the library.
    pub(super) fn program_of(&self, source: &Source, path: &str) -> Option<&Target> {
        let declares = |target: &Target| {
            let Some(module) = target.module_of(path) else { return false };
            let text = source.read(&target.root).unwrap_or_default();
            module
                .first()
                .is_none_or(|first| regex!(r"\bmod (\w+)").captures_iter(&text).any(|it| it[1] == **first))
        };
        self.programs.iter().find(|it| it.root == path).or_else(|| {
            self.programs
                .iter()
                .find(|it| declares(it))
                .filter(|_| !self.library.as_ref().is_some_and(declares))
        })
    }

    /// Lists each dependency's name in the code, with the name of its crate.
    pub(super) fn dependencies(&self) -> Vec<(String, String)> {
        let listed = self.manifest.get("dependencies").and_then(Value::as_table).into_iter().flatten();
        listed
            .map(|(key, value)| {
                (
                    key.replace('-', "_"),
                    value.get("package").and_then(Value::as_str).unwrap_or(key).replace('-', "_"),
                )
            })
            .collect()
    }

    pub(super) fn has_feature(&self, name: &str) -> bool {
        let entry = |section: &str| self.manifest.get(section)?.get(name);
        entry("features").is_some() || entry("dependencies").is_some_and(|it| it.get("optional").is_some())
    }

    /// The default features that enable no dependency.
    pub(super) fn dependency_free_default_features(&self) -> impl Iterator<Item = &str> {
        let is_own = |name: &&str| self.manifest.get("features").is_some_and(|it| it.get(name).is_some());
        self.enabled_by("default")
            .into_iter()
            .skip(1)
            .filter(is_own)
            .filter(move |name| self.enabled_by(name).iter().all(|it| is_own(it) || it.ends_with("/std")))
    }

    /// Lists a feature and everything that it enables, transitively.
    pub(super) fn enabled_by<'s>(&'s self, feature: &'s str) -> Vec<&'s str> {
        let (mut features, mut at) = (vec![feature], 0);
        while let Some(feature) = features.get(at) {
            let listed = self
                .manifest
                .get("features")
                .and_then(|it| it.get(feature)?.as_array())
                .into_iter()
                .flatten();
            features.extend(
                listed.filter_map(Value::as_str).filter(|it| !features.contains(it)).collect::<Vec<_>>(),
            );
            at += 1;
        }
        features
    }

    /// Makes the package the only member of its workspace, because Cargo requires the dependencies of every member. For
    /// an integration test, it also removes the development dependencies that the test does not name, which Cargo would
    /// otherwise build.
    pub(super) fn isolate(&self, source: &mut Source, integration_test: Option<&str>) -> Result<(), Error> {
        let (path, mut manifest) = (join(&self.directory, MANIFEST), self.manifest.clone());
        let features = manifest.get("features").map(Value::to_string).unwrap_or_default();
        if let Some((test, listed)) =
            integration_test.zip(manifest.get_mut("dev-dependencies").and_then(Value::as_table_mut))
        {
            listed.retain(|name, _| {
                features.contains(&format!("\"{name}/"))
                    || test.contains(&format!("{}::", name.replace('-', "_")))
            });
            source.write(&path, manifest.to_string())?;
        }
        let root = directories_above(&path)
            .find_map(|it| Some((it, manifest_in(source, it).filter(|it| it.contains_key("workspace"))?)));
        let Some((directory, mut root)) = root else { return Ok(()) };
        let own = self.directory[directory.len()..].trim_start_matches('/');
        if let Some(workspace) = root.get_mut("workspace").and_then(Value::as_table_mut) {
            workspace.remove("default-members");
            workspace
                .insert("members".to_owned(), Vec::from_iter(Some(own).filter(|it| !it.is_empty())).into());
        }
        source.write(&join(directory, MANIFEST), root.to_string())
    }
}

impl Target {
    /// Derives a file's module path from its file path.
    pub(super) fn module_of<'p>(&self, path: &'p str) -> Option<Vec<&'p str>> {
        let inside = match split(&self.root).0 {
            _ if path == self.root => return Some(Vec::new()),
            "" => path,
            directory => path.strip_prefix(directory)?.strip_prefix('/')?,
        };
        Some(inside.strip_suffix(".rs")?.split('/').filter(|part| *part != "mod").collect())
    }
}
