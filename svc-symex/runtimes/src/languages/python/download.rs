//! Downloads wheels with pip. Source-only packages are not installed, since that would run their code.

use std::collections::BTreeSet;
use std::path::PathBuf;

use inquest_manifest::{Tree, join};
use toml::Value;

use super::distribution::normalized;
use super::installed::Interpreter;
use super::package::{lookup, settings, strings};
use crate::context::BuildContext;
use crate::download::{Download, Downloads, package_manager};
use crate::{Error, Source, Workspace};

const DEPENDENCY_KEYS: [&str; 7] = [
    "project.dependencies",
    "project.optional-dependencies.test",
    "project.optional-dependencies.tests",
    "project.optional-dependencies.testing",
    "dependency-groups.test",
    "dependency-groups.tests",
    "tool.flit.metadata.requires",
];

/// Returns the directory to import the packages from. `own` lists the repository's packages, which are not downloaded.
pub(crate) fn fetch(
    workspace: &mut Workspace,
    context: &BuildContext,
    interpreter: &Interpreter,
    own: &[&str],
) -> Result<Option<PathBuf>, Error> {
    if matches!(workspace.host.downloads, Downloads::Off) {
        return Ok(None);
    }
    let (source, directory) = (&workspace.source, context.project_directory());
    let mut wanted = declared(source, directory);
    wanted.extend(context.runs(&["pytest"]).then(|| "pytest".to_owned()));
    let [requirements, constraints] =
        [wanted, locked(source, directory)].map(|lines| plain_requirements(&lines, own));
    if requirements.is_empty() {
        return Ok(None);
    }
    // Add the Python version to the cache key, since compiled packages work with only one version.
    let requirements = format!("# {}\n{requirements}", interpreter.version);
    let files = [("requirements.txt".to_owned(), requirements), ("constraints.txt".to_owned(), constraints)];
    let install = "install --only-binary=:all: --no-input --disable-pip-version-check --target site \
                   -r requirements.txt -c constraints.txt";
    let mut download =
        Download::new(interpreter.executable.clone(), &format!("-m pip {install}"), files.into());
    if !interpreter.has_pip {
        let Some(pip) = package_manager(workspace, "pip3") else { return Ok(None) };
        download.program = pip;
        download.args.splice(..2, ["--python".to_owned(), interpreter.executable.display().to_string()]);
    }
    Ok(download.fetch(workspace, context.cancel)?.map(|entry| entry.join("site")))
}

fn declared(source: &Source, directory: &str) -> Vec<String> {
    let read = |name: &str| source.read(&join(directory, name));
    let project = settings(read("pyproject.toml"));
    let mut lines = strings(&project, &DEPENDENCY_KEYS);
    // Take only names from Poetry and Pipenv. They have their own version syntax, and their lockfiles give the
    // versions.
    let pipfile = settings(read("Pipfile"));
    let tables = [lookup(&project, "tool.poetry.dependencies"), lookup(&pipfile, "packages")];
    let named = tables.into_iter().flatten().filter_map(Value::as_table).flatten();
    let is_published =
        |entry: &Value| ["path", "git", "url", "optional"].iter().all(|key| entry.get(key).is_none());
    lines.extend(
        named.filter(|(name, entry)| *name != "python" && is_published(entry)).map(|it| it.0.clone()),
    );
    let text = |name| read(name).unwrap_or_default();
    if let Some(found) = regex!(r"(?m)^install_requires\s*=(.*(?:\n[ \t]+.*)*)").captures(&text("setup.cfg"))
    {
        lines.extend(found[1].lines().map(str::to_owned));
    }
    let list = regex!(r#"install_requires\s*=\s*\[((?:"[^"]*"|'[^']*'|[^\]])*)"#);
    if let Some(found) = list.captures(&text("setup.py")) {
        lines.extend(
            regex!(r#""([^"]*)"|'([^']*)'"#).captures_iter(&found[1]).map(|it| it.extract::<1>().1[0].into()),
        );
    }
    let (mut pending, mut seen) = (vec![join(directory, "requirements.txt")], BTreeSet::new());
    while let Some(path) = pending.pop() {
        let Some(real) = source.resolve(&path) else { continue };
        for line in source.read(&path).filter(|_| seen.insert(real)).unwrap_or_default().lines() {
            match line.trim().strip_prefix("-r ") {
                Some(other) => pending.push(join(inquest_manifest::split(&path).0, other.trim())),
                None => lines.push(line.to_owned()),
            }
        }
    }
    lines
}

/// Lists the versions that a lockfile pins. A package with several versions, for different platforms, is not pinned.
fn locked(source: &Source, directory: &str) -> Vec<String> {
    let read = |name: &str| source.read(&join(directory, name));
    let lockfile = settings(["uv.lock", "poetry.lock", "pdm.lock"].into_iter().find_map(read));
    let packages = lockfile.get("package").and_then(Value::as_array).into_iter().flatten();
    let pins: Vec<_> =
        packages.filter_map(|it| it.get("name")?.as_str().zip(it.get("version")?.as_str())).collect();
    let is_single = |name: &str| pins.iter().filter(|pin| pin.0 == name).count() == 1;
    let pipenv: serde_json::Value =
        read("Pipfile.lock").and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
    let of_pipenv = pipenv["default"].as_object().into_iter().flatten();
    let of_pipenv =
        of_pipenv.filter_map(|(name, entry)| Some(format!("{name}{}", entry["version"].as_str()?)));
    pins.iter()
        .filter(|pin| is_single(pin.0))
        .map(|(name, version)| format!("{name}=={version}"))
        .chain(of_pipenv)
        .collect()
}

/// Keeps only package names with versions and markers. Options, paths and URLs could make pip run code or read files.
fn plain_requirements(lines: &[String], own: &[&str]) -> String {
    let plain = regex!(
        r#"^([A-Za-z0-9][\w.-]*) *(\[[\w, .-]*\])? *(\(?[<>=!~][\w<>=!~ ,.*+)]*)? *(;[\w<>=!~ ,.()'"]*)?$"#
    );
    let lines = lines.iter().filter_map(|line| Some(regex!(r"\s*(#|\\|--hash)").split(line).next()?.trim()));
    let is_other = |line: &&str| {
        plain.captures(line).is_some_and(|it| own.iter().all(|own| normalized(own) != normalized(&it[1])))
    };
    lines.filter(is_other).collect::<BTreeSet<_>>().into_iter().map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_names_and_versions_reach_pip() {
        let lines = [
            "six==1.16 \\",
            "    --hash=sha256:00",
            "rich[jupyter] >=1, <2 ; python_version < '3.12'  # why",
            "My_Shop",
            "-e .",
            "--index-url http://localhost/",
            "tax @ file:///etc",
            "./vendor/tax",
        ];
        let kept = super::plain_requirements(&lines.map(String::from), &["my-shop"]);
        assert_eq!(kept, "rich[jupyter] >=1, <2 ; python_version < '3.12'\nsix==1.16\n");
    }
}
