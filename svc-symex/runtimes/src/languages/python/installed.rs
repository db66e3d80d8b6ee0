//! Finds the host's Python interpreter and its installed packages, and makes them available to a workspace.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::distribution::{Distribution, normalized};
use super::package::declared_name;
use crate::source::{entries, read_text};
use crate::system_paths::{is_system, prefix_of};
use crate::workspace::quote;
use crate::{Error, Host, Workspace};

/// Prints an interpreter's settings as JSON.
///
/// It first removes the working directory from `sys.path`, because the clone's files must not run outside the sandbox.
/// It also reads setuptools' import finders, where an editable install may list its directories.
const INSPECT_SCRIPT: &str = "import sys
sys.path[:1] = [entry for entry in sys.path[:1] if entry]
import importlib.util, json
finders = [module for name, module in list(sys.modules.items()) if name.startswith('__editable__')]
editable = [path for module in finders for path in getattr(module, 'MAPPING', {}).values()]
print(json.dumps(dict(executable=sys.executable, prefix=sys.prefix, base=getattr(sys, 'base_prefix', sys.prefix),
                      path=sys.path, editable=editable, version=sys.implementation.cache_tag,
                      has_pip=bool(importlib.util.find_spec('pip')))))";

#[derive(Deserialize)]
pub(crate) struct Interpreter {
    pub(crate) executable: PathBuf,
    /// The version tag, such as `cpython-312`.
    pub(crate) version: String,
    pub(crate) has_pip: bool,
    prefix: PathBuf,
    base: PathBuf,
    path: Vec<PathBuf>,
    editable: Vec<PathBuf>,
}

impl Interpreter {
    pub(crate) fn find(host: &Host) -> Option<Self> {
        let active =
            host.variable("VIRTUAL_ENV").map(|environment| Path::new(environment).join("bin/python"));
        let on_path = host.path().into_iter().flat_map(|it| ["python3", "python"].map(|name| it.join(name)));
        let (listed, others): (Vec<_>, Vec<_>) =
            on_path.partition(|python| host.read_only.iter().any(|directory| python.starts_with(directory)));
        let mut candidates = listed.into_iter().chain(active).chain(others).filter(|python| python.is_file());
        // On a server, `-s` ignores the site-packages of the server's own user.
        let flags = if host.is_shell() { "-Bc" } else { "-Bsc" };
        candidates.find_map(|python| {
            serde_json::from_str(host.ask(&python, &[flags, INSPECT_SCRIPT])?.lines().last()?).ok()
        })
    }

    /// The directories of the clone that the interpreter imports from, through `PYTHONPATH` or an editable install.
    pub(super) fn roots_in_clone(&self, host: &Host) -> Vec<String> {
        let editable = self.editable.iter().filter_map(|path| path.parent());
        let all = self
            .path
            .iter()
            .map(PathBuf::as_path)
            .filter(|path| !self.is_installation(host, path))
            .chain(editable);
        all.filter_map(|path| host.in_clone(&path.canonicalize().ok()?)).collect()
    }

    pub(super) fn distribution(&self, name: &str) -> Option<Distribution> {
        self.path.iter().flat_map(entries).find_map(|(entry, path)| {
            let stem = entry.strip_suffix(".dist-info").or(entry.strip_suffix(".egg-info"))?;
            let (found, rest) = stem.split_once('-')?;
            if normalized(found) != normalized(name) {
                return None;
            }
            let text = |file| read_text(&path.join(file));
            let listed = [text("RECORD"), text("top_level.txt")].map(Option::unwrap_or_default).join("\n");
            let modules = regex!(r"(?m)^([A-Za-z]\w*)(?:/__init__\.py,|\.py,|$)").captures_iter(&listed);
            Some(Distribution {
                version: rest.split('-').next()?.to_owned(),
                modules: modules.map(|found| found[1].to_owned()).collect(),
                entry_points: text("entry_points.txt"),
            })
        })
    }

    /// Makes the interpreter and its packages available to a workspace. `own` lists the repository's packages.
    pub(super) fn set_up(&self, workspace: &mut Workspace, own: &[&str]) -> Result<(), Error> {
        let real = self.executable.canonicalize().unwrap_or_default();
        for prefix in [&self.prefix, &self.base].map(PathBuf::as_path).into_iter().chain(prefix_of(&real)) {
            // The prefix may be the clone's root or the home directory. In that case, allow only its library
            // directories.
            if !workspace.allow_installation(prefix) {
                workspace.allow_read(prefix.join("pyvenv.cfg"));
                self.path
                    .iter()
                    .filter(|it| it.starts_with(prefix.join("lib")))
                    .for_each(|it| _ = workspace.allow_read(it));
            }
        }
        workspace.allow_read(&self.executable);
        if let Some(bin) = self.executable.parent().filter(|bin| {
            (!is_system(bin) || workspace.host.in_clone(bin).is_some())
                && workspace.host.is_safe_to_expose(&self.prefix)
        }) {
            workspace.add_to_path(bin.to_owned());
        }
        // Use a script, because a symbolic link would stop Python from finding its virtual environment.
        for name in ["python", "python3"] {
            workspace.write_tool(name, &format!("exec {} \"$@\"", quote(&self.executable)))?;
        }
        if self.prefix != self.base {
            workspace.set("VIRTUAL_ENV", &self.prefix);
        }
        let host = workspace.host.clone();
        let extra = host.search_list("PYTHONPATH");
        let mut modules = self.editable.clone();
        for directory in self.path.iter().filter_map(|path| path.canonicalize().ok()) {
            let is_listed = extra.contains(&directory);
            if self.is_installation(&host, &directory)
                || directory.is_file()
                || holds_distributions(&directory)
            {
                if !workspace.allow_read(&directory) {
                    continue;
                }
                match directory.ancestors().nth(3) {
                    _ if is_listed => workspace.extend("PYTHONPATH", [&directory]),
                    Some(base) if host.directory("PYTHONUSERBASE", ".local").as_deref() == Some(base) => {
                        workspace.set("PYTHONUSERBASE", base);
                    }
                    _ => {}
                }
            } else {
                modules
                    .extend(entries(directory).into_iter().map(|(_, path)| path).filter(|it| is_module(it)));
            }
        }
        // Another project's directory may contain secrets next to its modules, so only the modules become readable.
        for module in modules.into_iter().rev().flat_map(|path| [path.with_extension("py"), path]) {
            let mut checkouts = module
                .ancestors()
                .skip(1)
                .take(2)
                .filter_map(|directory| declared_name(|file| read_text(&directory.join(file))));
            let is_own = host.in_clone(&module).is_some()
                || checkouts.any(|name| own.iter().any(|own| normalized(own) == normalized(&name)));
            if let Some(name) = module.file_name().and_then(|name| name.to_str()).filter(|_| !is_own)
                && workspace.allow_read(&module)
            {
                workspace.link(&format!("python/others/{name}"), &module)?;
            }
        }
        workspace.extend("PYTHONPATH", [workspace.scratch().join("python/others")]);
        Ok(())
    }

    fn is_installation(&self, host: &Host, directory: &Path) -> bool {
        let mut libraries =
            [&self.prefix, &self.base].into_iter().flat_map(|it| [it.join("lib"), it.join("lib64")]);
        // Many images keep their application in /usr/src.
        (is_system(directory) && host.in_clone(directory).is_none())
            || directory.ends_with("site-packages")
            || libraries.any(|it| directory.starts_with(it))
    }
}

/// Whether the directory holds installed packages, as after `pip install --target`.
fn holds_distributions(directory: &Path) -> bool {
    let found = entries(directory);
    found.iter().any(|(name, _)| name.ends_with(".dist-info"))
        && !found.iter().any(|(name, _)| name.starts_with(".env") || name == ".git")
}

fn is_module(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_file = [".py", ".so", ".egg-info"].iter().any(|ending| name.ends_with(ending));
    !name.starts_with('.') && (is_file || path.join("__init__.py").is_file())
}
