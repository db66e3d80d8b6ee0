//! Sets up the host's Go toolchain, its module cache and a persistent build cache, and builds a commit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use inquest_manifest::{Tree, is_inside, join, split};
use inquest_stacktrace::PackagePath;
use url::Url;

use super::download;
use super::syntax::{declared_module, package_of};
use crate::context::BuildContext;
use crate::workspace::quote;
use crate::{Error, Workspace};

const INHERITED: &[&str] = &["CGO_ENABLED", "GO111MODULE", "GODEBUG", "GOEXPERIMENT"];
/// Where Debian installs Go libraries.
const SYSTEM_GOPATH: &str = "/usr/share/gocode";
const MAX_REPLACEMENTS: usize = 32;
/// The module name to use when the real one cannot be determined.
const UNKNOWN_MODULE: &str = "project.invalid/root";

pub(crate) fn set_up(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    let host = workspace.host.clone();
    let asked = host.find("go").filter(|_| host.is_shell());
    let settings = asked.and_then(|go| host.ask(&go, &["env", "GOROOT", "GOMODCACHE", "GOPATH", "GOPROXY"]));
    let mut settings = settings.iter().flat_map(|text| text.lines());
    let [root, modules, gopath, proxies] = [(); 4].map(|()| settings.next().unwrap_or_default());
    if workspace.allow_read(root) {
        workspace.link_tool("go", &Path::new(root).join("bin/go"))?;
    }

    for (variable, name) in [("GOCACHE", "go-build"), ("GOMODCACHE", "go-modules")] {
        let directory = workspace.cache(name)?;
        workspace.set(variable, directory);
    }
    workspace.inherit(INHERITED);
    workspace.set("GOSUMDB", "off");
    workspace.set("GOTOOLCHAIN", "local");

    let directory = context.project_directory();
    let has = |workspace: &Workspace, name| workspace.source.has(&join(directory, name));
    let uses_modules = host.variable("GO111MODULE") != Some("off");
    let mut flags = String::from("-count=1 -vet=off");
    if uses_modules {
        if !has(workspace, "go.mod") && !has(workspace, "go.work") {
            add_module_file(workspace, context)?;
        }
        let is_fixed = has(workspace, "vendor/modules.txt") || has(workspace, "go.work");
        flags += if is_fixed { " -modcacherw" } else { " -modcacherw -mod=mod" };
    } else {
        let own = format!("gopath/src/{}", module_name(workspace, context));
        workspace.link(&own, &workspace.source.root().join(directory))?;
        let others: Vec<_> =
            std::env::split_paths(gopath).filter(|it| workspace.allow_read(it.join("src"))).collect();
        workspace.extend("GOPATH", [workspace.scratch().join("gopath")].into_iter().chain(others));
    }
    let tags = host.variable("GOFLAGS").into_iter().flat_map(str::split_whitespace);
    flags.extend(tags.filter(|flag| flag.starts_with("-tags=")).map(|flag| format!(" {flag}")));
    workspace.set("GOFLAGS", flags);

    // A module cache has the layout of a module proxy. Used as a proxy, it lets Go choose among the cached versions and
    // needs no write access.
    let downloaded = download::fetch(workspace, context)?;
    let caches = downloaded
        .into_iter()
        .chain(host.read_only.clone())
        .chain([modules.into()])
        .map(|it| it.join("cache/download"));
    let local = proxies.split([',', '|']).filter_map(|proxy| Url::parse(proxy).ok()?.to_file_path().ok());
    let directories: Vec<PathBuf> =
        caches.chain(local).filter(|it| it.is_absolute() && workspace.allow_read(it)).collect();
    let urls = directories.iter().filter_map(|directory| Url::from_file_path(directory).ok());
    let urls = urls.map(|url| url.as_str().replace(',', "%2C").replace('|', "%7C"));
    workspace.set("GOPROXY", urls.chain(["off".to_owned()]).collect::<Vec<_>>().join(","));
    Ok(())
}

/// Compiles the packages of the test's files, to distinguish a commit that does not compile from one that fails the
/// test.
pub(crate) fn build(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    let tests = context.files.keys().filter(|path| path.ends_with("_test.go"));
    let packages: BTreeSet<_> = tests.map(|path| split(path).0).collect();
    if packages.is_empty() || context.script.contains("-tags") {
        let built = compile(workspace, context.cancel, context.project_directory(), "go build ./...");
        return workspace.tolerate(built).map(drop);
    }
    let script = format!("go test -c -o {}", quote(workspace.scratch().join("package.test")));
    for package in packages {
        let Err(error) = compile(workspace, context.cancel, package, &script) else { continue };
        let is_other_test = |path: &&String| {
            split(path).0 == package && path.ends_with("_test.go") && !context.files.contains_key(*path)
        };
        let others: Vec<_> = workspace.source.paths().iter().filter(is_other_test).cloned().collect();
        if others.is_empty() || !error.is_caused_by_commit() || !runs_only_own_test(context) {
            return Err(error);
        }
        // Retry without the package's other tests, which may need missing modules or may not compile.
        others.iter().try_for_each(|path| workspace.source.remove(path))?;
        compile(workspace, context.cancel, package, &script)
            .map_err(|again| if again.is_caused_by_commit() { error } else { again })?;
    }
    Ok(())
}

/// Whether the command's `-run` names a test that the test's own files define.
fn runs_only_own_test(context: &BuildContext) -> bool {
    regex!(r#"-run[= ]+["']?\^?(\w+)\$?["']?(?:\s|$)"#).captures(context.script).is_some_and(|name| {
        context.files.values().any(|text| inquest_text::decode(text).contains(&format!("func {}(", &name[1])))
    })
}

/// Runs a Go build command. An old commit may require module versions that were never downloaded, so missing modules
/// are replaced with available versions and the command is retried.
pub(super) fn compile(
    workspace: &mut Workspace,
    cancel: &AtomicBool,
    directory: &str,
    script: &str,
) -> Result<(), Error> {
    let Err(first) = workspace.run(directory, script, cancel) else { return Ok(()) };
    let (mut log, mut replaced) = (first.log().to_owned(), BTreeSet::new());
    let missing = regex!(
        r"(?:providing package|provides package) ([\w./~-]+\w)|([\w./~-]+)@v\S+: (?:reading|module lookup)"
    );
    while let Some(name) =
        missing.captures(&log).and_then(|found| Some(found.get(1).or(found.get(2))?.as_str().to_owned()))
    {
        if replaced.len() == MAX_REPLACEMENTS || !replaced.insert(name.clone()) {
            break;
        }
        let replace = replacement(workspace, &name);
        match workspace.run(directory, &format!("{replace} && {script}"), cancel) {
            Ok(_) => return Ok(()),
            Err(error) if error.is_caused_by_commit() && missing.is_match(error.log()) => {
                log = error.log().to_owned()
            }
            // Report the missing module, which explains the failure better than the errors from its replacement.
            Err(error) if error.is_caused_by_commit() => break,
            Err(error) => return Err(error),
        }
    }
    Err(first)
}

/// Returns a command that switches the dependency containing `package` to another copy: the copy in a `GOPATH`, or else
/// the newest version in the module cache.
fn replacement(workspace: &mut Workspace, package: &str) -> String {
    let host = workspace.host.clone();
    let places = host.search_list("GOPATH").into_iter().chain(host.home().map(|home| home.join("go")));
    let mut sources =
        places.chain(host.read_only.clone()).chain([SYSTEM_GOPATH.into()]).map(|it| it.join("src"));
    let found =
        sources.find(|sources| is_inside(package) && package.contains('/') && sources.join(package).is_dir());
    let module = found.as_ref().and_then(|sources| {
        let is_root = |path: &&Path| path.iter().count() <= 3 || sources.join(path).join("go.mod").is_file();
        let module = Path::new(package).ancestors().find(is_root)?;
        workspace
            .allow_read(sources.join(module))
            .then(|| (module.display().to_string(), sources.join(module)))
    });
    let Some((module, directory)) = module else {
        return format!("go mod edit -droprequire={}", quote(package));
    };
    let (copy, module) = (quote(workspace.scratch().join("go-copies").join(&module)), quote(&module));
    format!(
        "mkdir -p {copy} && cp -RL {}/. {copy} && echo module {module} >{copy}/go.mod && go mod edit -replace={module}={copy}",
        quote(directory)
    )
}

/// Writes a `go.mod` for a commit that predates modules, with the clone's current dependencies.
fn add_module_file(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    let directory = context.project_directory();
    let current = current_module_file(workspace, directory).unwrap_or_default();
    let required = regex!(r"(?m)^(?:require)?[ \t]+([\w./~-]+ v\S+)").captures_iter(&current);
    let required: String = required.map(|found| format!("require {}\n", &found[1])).collect();
    let text = format!("module {}\n\n{required}", module_name(workspace, context));
    workspace.source.write(&join(directory, "go.mod"), text)
}

fn current_module_file(workspace: &Workspace, directory: &str) -> Option<String> {
    workspace.host.read_in_clone(&join(directory, "go.mod"))
}

/// Determines the module path under which a commit's packages import each other.
fn module_name(workspace: &Workspace, context: &BuildContext) -> String {
    let (source, directory) = (&workspace.source, context.project_directory());
    let files: Vec<_> =
        source.below(directory).filter(|it| it.ends_with(".go") && !it.contains("vendor/")).collect();
    let packages: BTreeSet<_> = files.iter().map(|path| &split(path).0[directory.len()..]).collect();
    let declared = source.read(&join(directory, "go.mod")).or_else(|| {
        let current = current_module_file(workspace, directory)?;
        Some(regex!(r"(?m)^(module .*)/v\d+\s*$").replace(&current, "$1").into_owned())
    });
    let declared = declared.and_then(|text| declared_module(&text));
    let reported = || {
        let mut frames =
            context.report?.frames.iter().filter(|frame| source.find_reported(&frame.file).is_some());
        frames.find_map(|frame| {
            // In function names, Go escapes the dots in the last element of the package path.
            let package = regex!(r"^([\w~-]+\.(?:[\w.~-]+/)+[\w%~-]+)\.").captures(&frame.function)?[1]
                .replace("%2e", ".");
            let inside = split(source.find_reported(&frame.file)?).0.get(directory.len()..)?;
            Some(package.strip_suffix(inside)?.trim_end_matches('/').to_owned())
        })
    };
    let imported = || {
        files.iter().filter_map(|path| source.read(path)).find_map(|text| {
            let mut imports =
                regex!(r#"(?m)^(?:import)?[ \t]+(?:[\w.]+ )?"([\w-]+\.[\w./~-]+)""#).captures_iter(&text);
            imports.find_map(|import| {
                let mut own =
                    packages.iter().map(|it| it.trim_start_matches('/')).filter(|it| !it.is_empty());
                own.find_map(|package| Some(import[1].strip_suffix(package)?.strip_suffix('/')?.to_owned()))
            })
        })
    };
    // The report's files may all have been added after this commit.
    let cached = || {
        let own = files.iter().filter(|path| split(path).0 == directory).filter_map(|path| source.read(path));
        let packages: Vec<String> =
            own.filter_map(|text| Some(format!("/{}", package_of(&text)?.as_str()))).collect();
        let mut modules =
            context.report?.frames.iter().filter_map(|frame| PackagePath::of(&frame.file)).map(|it| it.name);
        modules.find(|module| packages.iter().any(|package| module.ends_with(package)))
    };
    declared.or_else(reported).or_else(imported).or_else(cached).unwrap_or_else(|| UNKNOWN_MODULE.to_owned())
}
