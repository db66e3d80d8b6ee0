//! Downloads Go modules with `go mod download`.

use std::path::PathBuf;

use inquest_manifest::{Tree, join};

use crate::context::BuildContext;
use crate::download::{Download, is_restricted, package_manager};
use crate::{Error, Workspace};

/// Returns the path of a module cache that holds the downloaded modules.
pub(crate) fn fetch(workspace: &mut Workspace, context: &BuildContext) -> Result<Option<PathBuf>, Error> {
    let read = |name| workspace.source.read(&join(context.project_directory(), name)).unwrap_or_default();
    let (module, sums) = (read("go.mod"), read("go.sum"));
    // Drop modules that a local directory replaces: they need no download, and that directory is not copied.
    let local = regex!(r#"([\w./~-]+)(?: v\S+)?\s*=>\s*["`]?[./]"#).captures_iter(&module);
    let local: Vec<_> = local.map(|found| found[1].to_owned()).collect();
    let is_remote = |line: &&str| !line.split_whitespace().any(|word| local.iter().any(|name| name == word));
    let module: String = module.lines().filter(is_remote).map(|line| format!("{line}\n")).collect();
    let Some(go) = module.contains("require").then(|| package_manager(workspace, "go")).flatten() else {
        return Ok(None);
    };
    let files = [("go.mod".to_owned(), module), ("go.sum".to_owned(), sums)];
    let mut download = Download::new(go.clone(), "mod download", files.into());
    download.variables = vec![
        ("GOMODCACHE", format!("{}/modules", Download::DIRECTORY)),
        ("GOFLAGS", "-modcacherw -mod=mod".to_owned()),
        ("GO111MODULE", "on".to_owned()),
        ("GOWORK", "off".to_owned()),
    ];
    if is_restricted(workspace) {
        // Connecting directly to a module's host would bypass the allowed hosts.
        let proxies = std::env::var("GOPROXY").ok().or_else(|| workspace.host.ask(&go, &["env", "GOPROXY"]));
        let proxies =
            proxies.iter().flat_map(|list| list.split([',', '|'])).filter(|proxy| *proxy != "direct");
        download.variables.push(("GOPROXY", proxies.chain(["off"]).collect::<Vec<_>>().join(",")));
        download.variables.extend([("GOVCS", "*:off".to_owned()), ("GONOPROXY", "none".to_owned())]);
    }
    Ok(download.fetch(workspace, context.cancel)?.map(|entry| entry.join("modules")))
}
