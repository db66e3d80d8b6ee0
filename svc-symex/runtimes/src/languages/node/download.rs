//! Downloads `node_modules` with the package manager that matches the commit's lockfile.

use std::collections::BTreeMap;
use std::path::PathBuf;

use inquest_manifest::{Tree, join};
use serde_json::{Map, Value};

use crate::context::BuildContext;
use crate::download::{Download, Downloads, package_manager, refuse};
use crate::{Error, Workspace};

const DEPENDENCY_KEYS: [&str; 4] =
    ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
const OTHER_KEYS: [&str; 6] = ["name", "version", "private", "workspaces", "overrides", "resolutions"];
/// Each package manager with its lockfile and its arguments.
const MANAGERS: [(&str, &str, &str); 3] = [
    (
        "pnpm",
        "pnpm-lock.yaml",
        "install --ignore-scripts --ignore-pnpmfile --no-frozen-lockfile --package-import-method copy",
    ),
    ("yarn", "yarn.lock", "install --ignore-scripts --ignore-engines --non-interactive"),
    (
        "npm",
        "package-lock.json",
        "install --ignore-scripts --no-audit --no-fund --legacy-peer-deps --prefix .",
    ),
];

/// Returns a directory with the project's layout and its installed `node_modules`. `members` holds the project's
/// `package.json` files by directory.
pub(crate) fn fetch(
    workspace: &mut Workspace,
    context: &BuildContext,
    members: &BTreeMap<String, Value>,
) -> Result<Option<PathBuf>, Error> {
    let has_dependencies =
        members.values().any(|package| DEPENDENCY_KEYS.iter().any(|key| package[key].is_object()));
    if matches!(workspace.host.downloads, Downloads::Off) || !has_dependencies {
        return Ok(None);
    }
    let (source, top) = (&workspace.source, context.project_directory());
    let inside = |directory: &str| directory[top.len()..].trim_start_matches('/').to_owned();
    let mut files = BTreeMap::new();
    for (directory, package) in members {
        let keys = DEPENDENCY_KEYS.iter().chain(&OTHER_KEYS);
        let kept: Map<_, _> =
            keys.filter_map(|key| Some((key.to_string(), package.get(key)?.clone()))).collect();
        files.insert(join(&inside(directory), "package.json"), Value::from(kept).to_string());
    }
    // Yarn 2 and later need the project's own plug-ins and settings, so npm is used instead.
    let usable = MANAGERS.into_iter().find_map(|(manager, lockfile, args)| {
        let text = source.read(&join(top, lockfile)).filter(|text| !text.contains("__metadata:"))?;
        workspace.host.find(manager).map(|_| (manager, args, Some((lockfile, text))))
    });
    let (manager, args, lockfile) = usable.unwrap_or((MANAGERS[2].0, MANAGERS[2].2, None));
    if let Some((name, text)) = lockfile {
        // Escapes in JSON could hide a path from the check below.
        let text = serde_json::from_str::<Value>(&text).map_or(text, |parsed| parsed.to_string());
        files.insert(name.to_owned(), text);
    }
    if manager == "pnpm" {
        let directories: Vec<_> = members.keys().map(|it| inside(it)).filter(|it| !it.is_empty()).collect();
        files.insert("pnpm-workspace.yaml".to_owned(), format!("packages: {}\n", Value::from(directories)));
    }
    if let Some(found) = files.values().find_map(|text| unsafe_source(text)) {
        let reason = format!("a dependency comes from git or from outside the project ({found:?})");
        return Ok(refuse(workspace, &reason));
    }
    let Some(program) = package_manager(workspace, manager) else { return Ok(None) };
    let mut download = Download::new(program, args, files);
    // A published package may also depend on a git repository, whose `prepare` script would then run.
    download
        .variables
        .extend([("npm_config_git", "false".to_owned()), ("GIT_ALLOW_PROTOCOL", "none".to_owned())]);
    download.variables.push(("COREPACK_ENABLE_AUTO_PIN", "0".to_owned()));
    download.fetch(workspace, context.cancel)
}

/// Finds the first dependency whose installation could run code or touch files outside the directory.
fn unsafe_source(text: &str) -> Option<String> {
    // pnpm uses this form when one workspace package depends on another.
    let text = regex!(r"(?m)version: link:(\.\./)*[\w@/-][\w@./-]*$").replace_all(text, "");
    let signs = regex!(
        r#"\b(git\+\w+|git|github|gitlab|bitbucket|exec|patch):\S|git@|gitHosted|\b(file|link|portal):[/~]|[/:"'\s]\.\.[/"'\s]|["'][/~]/?[\w.]+/|\\[xuU]"#
    );
    let start = signs.find(&text)?.start();
    Some(text[start..].chars().take(60).take_while(|letter| *letter != '\n').collect())
}

#[cfg(test)]
mod tests {
    use super::unsafe_source;

    #[test]
    fn git_and_paths_that_leave_the_project_are_refused() {
        for text in
            [r#""a": "github:x/a""#, r#""a":"file:../../a""#, r#""../a":{"#, r#""a":"/etc/a""#, r#""\x2e""#]
        {
            assert!(unsafe_source(text).is_some(), "{text}");
        }
        for text in
            [r#""a":"~1.2.0""#, r#""a":"file:packages/a""#, "  version: link:../a\n", "  simple-git:\n"]
        {
            assert_eq!(unsafe_source(text), None);
        }
    }
}
