//! Reads a commit's Python package metadata, and writes the files that installing the package would create.

use std::collections::BTreeMap;

use inquest_manifest::{Tree, is_inside, join};
use regex::Regex;
use toml::{Table, Value};

use super::distribution::{Distribution, normalized};
use crate::workspace::quote;
use crate::{Error, Source, Workspace};

/// The subdirectory of the scratch directory for the files that an installer would create.
pub(super) const SITE: &str = "python/site";
/// The `pyproject.toml` keys that name a generated version file, for each build back end.
const VERSION_FILE_KEYS: [&str; 5] = [
    "tool.setuptools_scm.write_to",
    "tool.setuptools_scm.version_file",
    "tool.hatch.build.hooks.vcs.version-file",
    "tool.pdm.version.write_to",
    "tool.versioningit.write.file",
];
/// The `pyproject.toml` keys that name the directories containing packages.
const ROOT_KEYS: [&str; 5] = [
    "tool.setuptools.packages.find.where",
    "tool.setuptools.package-dir.",
    "tool.pdm.build.package-dir",
    "tool.maturin.python-source",
    "tool.pytest.ini_options.pythonpath",
];

pub(super) struct Package {
    pub(super) name: Option<String>,
    pub(super) version: Option<String>,
    /// The directories that the package is imported from, relative to the repository's root.
    pub(super) roots: Vec<String>,
    version_files: Vec<String>,
    /// The entry points, by group and then by name.
    entry_points: BTreeMap<String, Table>,
}

impl Package {
    pub(super) fn read(source: &Source, directory: &str) -> Self {
        let read = |name: &str| source.read(&join(directory, name));
        let settings = settings(read("pyproject.toml"));
        let setup = [read("setup.cfg"), read("setup.py")].map(Option::unwrap_or_default).join("\n");
        let in_setup =
            |pattern: &Regex| pattern.captures_iter(&setup).map(|it| it[1].to_owned()).collect::<Vec<_>>();
        let paths = |found: Vec<String>| {
            let plain = found
                .into_iter()
                .map(|path| path.trim_start_matches("./").trim_end_matches(['/', '.']).to_owned());
            plain.filter(|path| is_inside(path)).map(|path| join(directory, &path)).collect::<Vec<_>>()
        };

        let mut roots = strings(&settings, &ROOT_KEYS);
        let included =
            lookup(&settings, "tool.poetry.packages").and_then(Value::as_array).into_iter().flatten();
        roots.extend(included.flat_map(|package| strings(package, &["from"])));
        roots.extend(in_setup(regex!(r#"package_dir\s*=\s*(?:\{\s*["']{2}\s*:\s*["']|=\s*)([\w./-]+)"#)));
        for conventional in ["src", "lib"] {
            let conventional_path = join(directory, conventional);
            let is_package = source.has(&join(&conventional_path, "__init__.py"));
            if !is_package && source.below(&conventional_path).any(|path| path.ends_with(".py")) {
                roots.push(conventional.to_owned());
            }
        }
        roots.push(String::new());

        let mut version_files = strings(&settings, &VERSION_FILE_KEYS);
        version_files
            .extend(in_setup(regex!(r#"(?:write_to|version_file)["']?\s*[:=]\s*["']?([\w./-]+\.py)"#)));
        let mut entry_points = BTreeMap::new();
        for (group, key) in
            [("console_scripts", "project.scripts"), ("console_scripts", "tool.poetry.scripts")]
        {
            entry_points.extend(
                lookup(&settings, key).and_then(Value::as_table).map(|it| (group.into(), it.clone())),
            );
        }
        for key in ["project.entry-points", "tool.poetry.plugins"] {
            let groups = lookup(&settings, key).and_then(Value::as_table).into_iter().flatten();
            entry_points
                .extend(groups.filter_map(|(group, it)| Some((group.clone(), it.as_table()?.clone()))));
        }
        let versions = strings(&settings, &["project.version", "tool.poetry.version"]).into_iter();
        let mut versions = versions.chain(in_setup(regex!(r#"\bversion\s*=\s*["']?(\d[\w.+]*)"#)));
        Self {
            name: declared_name(read),
            version: versions.find(|version| regex!(r"^\d[\w.+!]*$").is_match(version)),
            roots: paths(roots),
            version_files: paths(version_files),
            entry_points,
        }
    }

    /// Writes the version files, metadata and scripts. It needs neither a build back end, which the user's environment
    /// rarely has, nor git history, which a snapshot never has.
    pub(super) fn install(
        &self,
        workspace: &mut Workspace,
        version: &str,
        installed: Option<&Distribution>,
    ) -> Result<(), Error> {
        let numbers = version.split('.').map_while(|part| part.parse::<u64>().ok());
        let tuple: String = numbers.map(|number| format!("{number}, ")).collect();
        let module = format!(
            "__version__ = version = {version:?}\n__version_tuple__ = version_tuple = ({tuple})\n\
             __commit_id__ = commit_id = None\n"
        );
        for path in &self.version_files {
            if !workspace.source.has(path) && workspace.source.resolve(path).is_none() {
                workspace.source.write(path, if path.ends_with(".py") { &module } else { version })?;
            }
        }
        let Some(name) = &self.name else { return Ok(()) };
        let directory = format!("{SITE}/{}-{version}.dist-info", normalized(name));
        let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {name}\n");
        // Some packages read their author and address at import.
        let author = "Author: Unknown\nAuthor-email: Unknown <unknown@example.invalid>\n";
        workspace.write(&format!("{directory}/METADATA"), &(metadata + author))?;
        let mut listed = String::new();
        for (group, entries) in &self.entry_points {
            listed += &format!("[{group}]\n");
            listed
                .extend(entries.iter().filter_map(|(name, it)| Some(format!("{name} = {}\n", it.as_str()?))));
        }
        let inherited = installed.and_then(|it| it.entry_points.as_ref()).filter(|_| listed.is_empty());
        workspace.write(&format!("{directory}/entry_points.txt"), inherited.unwrap_or(&listed))?;
        for (script, target) in self.entry_points.get("console_scripts").into_iter().flatten() {
            let target = target.as_str().and_then(|it| regex!(r"^([\w.]+)\s*:\s*([\w.]+)").captures(it));
            if let Some(target) = target.filter(|_| regex!(r"^\w[\w.-]*$").is_match(script)) {
                let (module, function) = (&target[1], &target[2]);
                let code = format!(
                    "#!/usr/bin/env python3\nimport sys, importlib\nsys.exit(importlib.import_module({module:?}).{function}())\n"
                );
                let path = workspace.write(&format!("python/scripts/{script}.script"), &code)?;
                workspace.write_tool(script, &format!("exec python3 {} \"$@\"", quote(path)))?;
            }
        }
        Ok(())
    }
}

/// Reads the distribution's name from the build files in a project's directory.
pub(super) fn declared_name(read: impl Fn(&str) -> Option<String>) -> Option<String> {
    let keys =
        ["project.name", "tool.poetry.name", "tool.flit.metadata.dist-name", "tool.flit.metadata.module"];
    let in_file = |file, pattern: &Regex| Some(pattern.captures(&read(file)?)?[1].to_owned());
    let name = strings(&settings(read("pyproject.toml")), &keys)
        .into_iter()
        .next()
        .or_else(|| in_file("setup.cfg", regex!(r"(?m)^name\s*=\s*([\w.-]+)")))
        .or_else(|| in_file("setup.py", regex!(r#"\b(?:name|NAME)\s*=\s*["']([\w.-]+)["']"#)));
    name.filter(|name| regex!(r"^\w[\w.-]*$").is_match(name))
}

/// Parses a TOML file. A missing or malformed file counts as empty.
pub(crate) fn settings(text: Option<String>) -> Value {
    text.and_then(|text| text.parse::<Table>().ok()).unwrap_or_default().into()
}

pub(crate) fn lookup<'a>(settings: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('.').try_fold(settings, |table, part| table.get(part))
}

/// The values of these keys, each of which may be a string or a list of strings.
pub(crate) fn strings(settings: &Value, keys: &[&str]) -> Vec<String> {
    let values = keys.iter().filter_map(|key| lookup(settings, key));
    let values = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    values.filter_map(|value| Some(value.as_str()?.to_owned())).collect()
}
