//! Downloads jars with Maven.
//!
//! Maven gets a generated POM that lists only the dependencies, because a project's plug-ins and extensions run code.

use std::path::PathBuf;

use super::pom::Dependency;
use crate::context::BuildContext;
use crate::download::{Download, is_restricted, package_manager};
use crate::{Error, Workspace};

/// Returns the path of a local Maven repository that holds the downloaded jars.
pub(crate) fn fetch(
    workspace: &mut Workspace,
    context: &BuildContext,
    dependencies: &[Dependency],
    boms: &[Dependency],
) -> Result<Option<PathBuf>, Error> {
    let list = |dependencies: &[Dependency], extra: &str| -> String {
        let is_plain = |text: &String| regex!(r"^\w[\w.+-]*$").is_match(text);
        let element = |Dependency { group, artifact, version, .. }: &Dependency| {
            let has_version = is_plain(version);
            let version = if has_version { format!("<version>{version}</version>") } else { String::new() };
            (is_plain(group) && is_plain(artifact) && (has_version || extra.is_empty() && !boms.is_empty())).then(|| {
                format!("<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>{version}{extra}</dependency>\n")
            })
        };
        dependencies.iter().filter_map(element).collect()
    };
    let (dependencies, imports) =
        (list(dependencies, ""), list(boms, "<type>pom</type><scope>import</scope>"));
    let Some(maven) = (!dependencies.is_empty()).then(|| package_manager(workspace, "mvn")).flatten() else {
        return Ok(None);
    };
    let project = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>inquest</groupId><artifactId>dependencies</artifactId>\
         <version>1</version><packaging>pom</packaging>\n\
         <dependencyManagement><dependencies>{imports}</dependencies></dependencyManagement>\n\
         <dependencies>{dependencies}</dependencies></project>\n"
    );
    // This goal makes Maven resolve the dependencies. The compiler then finds nothing to compile.
    let goal = "--batch-mode --quiet org.apache.maven.plugins:maven-compiler-plugin:testCompile";
    let mut download = Download::new(maven, goal, [("pom.xml".to_owned(), project)].into());
    let repository = workspace.private_cache("maven-repository")?;
    download.args.push(format!("-Dmaven.repo.local={}", repository.display()));
    if is_restricted(workspace) {
        let proxy = |scheme| {
            let port = Download::PROXY_PORT;
            format!(
                "<proxy><id>{scheme}</id><protocol>{scheme}</protocol><host>127.0.0.1</host><port>{port}</port></proxy>"
            )
        };
        let settings =
            format!("<settings><proxies>{}</proxies></settings>\n", ["http", "https"].map(proxy).concat());
        download.files.insert("settings.xml".to_owned(), settings);
        download.args.extend(["--global-settings", "settings.xml"].map(String::from));
    }
    // Java does not take the home directory from the environment.
    let home = workspace.host.home().or_else(std::env::home_dir);
    download.args.extend(
        home.map(|home| home.join(".m2/settings.xml"))
            .filter(|it| it.is_file())
            .map(|it| format!("--settings={}", it.display())),
    );
    Ok(download.fetch(workspace, context.cancel)?.map(|_| repository))
}
