//! Runs Cargo offline, and works around dependencies that were never downloaded.

use std::sync::atomic::AtomicBool;

use inquest_manifest::{Tree, join, split};
use inquest_sandbox::Output;
use toml::{Table, Value};

use crate::{Error, Workspace};

/// The limit on repairs of missing dependencies for one Cargo command.
const MAX_REPAIRS: usize = 32;

/// Runs a Cargo command, and retries for as long as `repair` can work around a missing dependency.
pub(super) fn run_cargo(
    workspace: &mut Workspace,
    directory: &str,
    script: &str,
    cancel: &AtomicBool,
) -> Result<Output, Error> {
    let mut output = workspace.try_run(directory, script, cancel)?;
    for _ in 0..MAX_REPAIRS {
        if output.exit.success() || !repair(workspace, directory, &String::from_utf8_lossy(&output.stdout))? {
            break;
        }
        output = workspace.try_run(directory, script, cancel)?;
    }
    Ok(output)
}

/// Works around a dependency that was never downloaded, by deleting the lockfile or else removing the dependency. Cargo
/// requires every dependency, even those that the test does not compile. Returns whether anything changed.
fn repair(workspace: &mut Workspace, directory: &str, log: &str) -> Result<bool, Error> {
    let missing = regex!(
        r"(?:no matching package named|searched package name:|failed to download|failed to get|for the requirement) `([\w-]+)"
    );
    let Some(missing) = missing.captures(log) else { return Ok(false) };
    // The lockfile is at the workspace's root, and Cargo may have just written it.
    let above = std::iter::successors(Some(directory), |it| (!it.is_empty()).then(|| split(it).0));
    let lockfiles: Vec<String> = above.map(|it| join(it, "Cargo.lock")).collect();
    let has_lockfile = lockfiles.iter().any(|it| workspace.source.has(it));
    lockfiles.iter().try_for_each(|it| workspace.source.remove(it))?;
    if has_lockfile {
        return Ok(true);
    }
    // The missing crate may be an indirect dependency, so also try removing the crates that require it.
    let users = regex!(r"(?:required by package|of package) `([\w-]+) v")
        .captures_iter(log)
        .map(|it| it.extract::<1>().1[0]);
    for name in [&missing[1]].into_iter().chain(users) {
        let mut changed = false;
        for (path, mut manifest) in manifests(workspace) {
            if remove_dependency(&mut manifest, name) {
                workspace.source.write(&path, manifest.to_string())?;
                changed = true;
            }
        }
        if changed {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn manifests(workspace: &Workspace) -> Vec<(String, Table)> {
    let paths = workspace.source.paths().iter().filter(|path| split(path).1 == "Cargo.toml");
    paths.filter_map(|path| Some((path.clone(), workspace.source.read(path)?.parse().ok()?))).collect()
}

/// Removes a development dependency, or an optional dependency that no default feature enables.
fn remove_dependency(manifest: &mut Table, name: &str) -> bool {
    let names = |entry: &Value| {
        entry.as_str().is_some_and(|it| it.trim_start_matches("dep:").split(['/', '?']).next() == Some(name))
    };
    let features = manifest.get("features").cloned().unwrap_or_else(|| Table::new().into());
    let enabled =
        |feature: &str| features.get(feature).and_then(Value::as_array).cloned().unwrap_or_default();
    let mut defaults = enabled("default");
    defaults.extend(defaults.clone().iter().filter_map(Value::as_str).flat_map(enabled));
    let is_removable = !defaults.iter().any(names);
    let remove = |table: &mut Table| {
        let mut take = |section: &str, only_optional: bool| {
            let section = table.get_mut(section).and_then(Value::as_table_mut)?;
            let is_optional = section.get(name)?.get("optional") == Some(&Value::Boolean(true));
            (!only_optional || is_optional && is_removable).then(|| section.remove(name))
        };
        (take("dev-dependencies", false).is_some(), take("dependencies", true).is_some())
    };
    let mut removed = vec![remove(manifest)];
    let targets = manifest.get_mut("target").and_then(Value::as_table_mut).into_iter().flatten();
    removed.extend(targets.filter_map(|(_, target)| target.as_table_mut()).map(remove));
    if removed.iter().any(|(_, optional)| *optional)
        && let Some(features) =
            manifest.entry("features").or_insert(Value::Table(Table::new())).as_table_mut()
    {
        features
            .iter_mut()
            .filter_map(|(_, list)| list.as_array_mut())
            .for_each(|it| it.retain(|it| !names(it)));
        features.entry(name).or_insert(Value::Array(Vec::new()));
    }
    removed.iter().any(|(development, optional)| *development || *optional)
}
