//! Downloads crates with `cargo vendor`, which runs no build scripts.

use inquest_manifest::{Tree, join, split};
use toml::{Table, Value};

use crate::context::BuildContext;
use crate::download::{Download, OUTPUT, is_restricted, package_manager, refuse};
use crate::source::read_text;
use crate::{Error, Workspace};

/// Returns the `source` table of Cargo's configuration that points to the downloaded crates. It also writes their
/// lockfile into the commit.
pub(crate) fn fetch(workspace: &mut Workspace, context: &BuildContext) -> Result<Option<Value>, Error> {
    let Some(cargo) = context.projects.first().and_then(|_| package_manager(workspace, "cargo")) else {
        return Ok(None);
    };
    let (source, top) = (&workspace.source, context.project_directory());
    // Cargo checks that a package's source files exist but does not read them, so empty files suffice.
    let files = source.paths().iter().filter_map(|path| match split(path).1 {
        "Cargo.toml" | "Cargo.lock" => Some((format!("source/{path}"), source.read(path)?)),
        name => name.ends_with(".rs").then(|| (format!("source/{path}"), String::new())),
    });
    let mut download =
        Download::new(cargo, "vendor --respect-source-config vendor --manifest-path", files.collect());
    download.args.push(format!("source/{}", join(top, "Cargo.toml")));
    let parsed =
        download.files.iter().map(|(path, text)| (path, text.parse::<Table>().unwrap_or_default().into()));
    if is_restricted(workspace) && { parsed }
        .any(|(path, file)| has_non_registry_source(split(path).0, &file))
    {
        return Ok(refuse(workspace, "a dependency comes from git or from outside the project"));
    }
    let Some(entry) = download.fetch(workspace, context.cancel)? else { return Ok(None) };
    let lockfile = join(top, "Cargo.lock");
    if let Some(text) = read_text(&entry.join("source").join(&lockfile)) {
        workspace.source.write(&lockfile, text)?;
    }
    let settings = read_text(&entry.join(OUTPUT)).and_then(|text| text.parse::<Table>().ok());
    let mut sources = settings.and_then(|mut settings| settings.remove("source"));
    let vendor = entry.join("vendor");
    if let Some(directory) =
        sources.as_mut().and_then(|it| it.get_mut("vendored-sources")?.get_mut("directory"))
    {
        *directory = vendor.to_string_lossy().into_owned().into();
    }
    Ok(sources.filter(|_| workspace.allow_read(vendor)))
}

/// Whether a manifest or lockfile in `directory` names a git repository, which Cargo may reach without the proxy, or a
/// path outside the project.
fn has_non_registry_source(directory: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let ups = text.split('/').filter(|part| *part == "..").count();
            text.starts_with("git+") || text.contains("file:/") || ups > directory.matches('/').count()
        }
        Value::Array(values) => values.iter().any(|value| has_non_registry_source(directory, value)),
        Value::Table(table) => table.iter().any(|(key, value)| match (&**key, value.as_str()) {
            ("metadata" | "include" | "exclude", _) => false,
            ("git" | "registry-index", Some(url)) => url.contains(':'),
            ("path" | "workspace", Some(path)) if path.starts_with('/') => true,
            _ => has_non_registry_source(directory, value),
        }),
        _ => false,
    }
}
