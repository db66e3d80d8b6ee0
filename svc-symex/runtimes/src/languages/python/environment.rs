//! Sets up the host's Python interpreter and packages, and compiles a commit's extension modules.
//!
//! The commit's own packages come first on the import path.

use std::collections::BTreeSet;
use std::path::PathBuf;

use inquest_manifest::{Tree, join};

use super::download;
use super::installed::Interpreter;
use super::package::{Package, SITE};
use crate::context::BuildContext;
use crate::{Error, Workspace};

pub(crate) fn set_up(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    crate::image::add_extra_files(workspace.host.image(), &workspace.source)?;
    let interpreter = Interpreter::find(&workspace.host);
    let mut directories: Vec<_> = context.all_projects.iter().map(|project| &*project.directory).collect();
    directories.sort_by_key(|directory| *directory != context.project_directory());
    // Skip unnamed projects, such as a script directory with a requirements file, whose files could shadow other
    // modules.
    let packages = directories.iter().map(|it| Package::read(&workspace.source, it)).enumerate();
    let packages: Vec<_> =
        packages.filter(|(index, it)| *index == 0 || it.name.is_some()).map(|it| it.1).collect();

    // Also import from the clone's directories that the shell's Python uses, mapped to this commit.
    let mut roots: Vec<String> = packages.iter().flat_map(|package| package.roots.clone()).collect();
    roots.extend(interpreter.iter().flat_map(|interpreter| interpreter.roots_in_clone(&workspace.host)));
    // An image starts its application in that directory, so Python imports from it.
    let origin = workspace.host.clone_origin();
    if workspace.host.image().is_some() && !workspace.source.has(&join(origin, "__init__.py")) {
        roots.push(origin.to_owned());
    }
    let mut seen = BTreeSet::new();
    roots.retain(|root| workspace.source.resolve(root).is_some() && seen.insert(root.clone()));
    let paths: Vec<PathBuf> = roots.iter().filter_map(|root| workspace.source.resolve(root)).collect();
    workspace.extend("PYTHONPATH", paths.into_iter().chain([workspace.scratch().join(SITE)]));

    for package in &packages {
        let installed =
            interpreter.as_ref().zip(package.name.as_ref()).and_then(|(it, name)| it.distribution(name));
        let version = package.version.clone().or_else(|| Some(installed.as_ref()?.version.clone()));
        let version = version.unwrap_or_else(|| "0.0.0".to_owned());
        package.install(workspace, &version, installed.as_ref())?;
        // Without this, a commit that lacks a module would get the installed copy's.
        for module in installed.iter().flat_map(|installed| &installed.modules) {
            if !roots.iter().any(|root| has_module(workspace, root, module)) {
                let message = format!("this commit has no module named {module:?}");
                workspace.write(
                    &format!("{SITE}/{module}.py"),
                    &format!("raise ModuleNotFoundError({message:?})\n"),
                )?;
            }
        }
    }
    if let Some(interpreter) = interpreter {
        let names: Vec<_> = packages.iter().filter_map(|package| package.name.as_deref()).collect();
        let downloaded = download::fetch(workspace, context, &interpreter, &names)?;
        let downloaded = downloaded.filter(|site| workspace.allow_read(site));
        workspace.extend("PYTHONPATH", &downloaded);
        downloaded.into_iter().for_each(|site| workspace.add_to_path(site.join("bin")));
        interpreter.set_up(workspace, &names)?;
    }
    workspace.inherit(&["DJANGO_SETTINGS_MODULE", "PYTHONHASHSEED", "PYTHONWARNINGS"]);
    workspace.set("PYTHONFAULTHANDLER", "1");
    workspace.set("PYTHONUNBUFFERED", "1");
    workspace.set("PYTEST_ADDOPTS", "--tb=native --color=no");
    Ok(())
}

/// Compiles extension modules. Many packages work without them, so a failure is tolerated.
pub(crate) fn build(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    let directory = context.project_directory();
    let text = |name| workspace.source.read(&join(directory, name)).unwrap_or_default();
    let (setup, settings) = (text("setup.py"), text("pyproject.toml"));
    let script = if regex!(r"ext_modules|cffi_modules|rust_extensions").is_match(&setup) {
        "python3 setup.py build_ext --inplace"
    } else if settings.contains("ext-modules") {
        "python3 -c 'import setuptools; setuptools.setup()' build_ext --inplace"
    } else {
        return Ok(());
    };
    let built =
        workspace.run(directory, &format!("SETUPTOOLS_SCM_PRETEND_VERSION=0.0.0 {script}"), context.cancel);
    workspace.tolerate(built).map(drop)
}

fn has_module(workspace: &Workspace, root: &str, module: &str) -> bool {
    let path = join(root, module);
    workspace.source.has(&format!("{path}.py")) || workspace.source.below(&path).next().is_some()
}
