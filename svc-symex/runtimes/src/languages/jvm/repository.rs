//! Finds the jars of a commit's dependencies among those that Maven and Gradle have downloaded.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;

use inquest_manifest::{Tree, join, split};

use super::pom::{self, Dependency, Element, Pom};
use crate::Source;
use crate::source::{entries, read_text};

/// Where Debian installs Java libraries in Maven's layout.
pub(super) const SYSTEM_REPOSITORY: &str = "/usr/share/maven-repo";
const MAX_JARS: usize = 500;

pub(super) struct Repositories {
    /// Best first.
    pub(super) maven: Vec<PathBuf>,
    pub(super) gradle: Option<PathBuf>,
}

/// The dependencies that a commit's build files declare.
#[derive(Default)]
pub(super) struct Declared {
    pub(super) dependencies: Vec<Dependency>,
    /// Bills of materials: published POMs that supply the versions of dependencies.
    pub(super) boms: Vec<Dependency>,
    /// The group and artifact of each of the commit's own modules, which must never come from a jar.
    own: BTreeSet<(String, String)>,
}

pub(super) fn declared(source: &Source, modules: &[String], repositories: &Repositories) -> Declared {
    let mut declared = Declared::default();
    for module in modules {
        if let Some(pom) = module_pom(source, module, |parent| repositories.pom(parent)) {
            declared.own.extend(pom.property("project.groupId").zip(pom.property("project.artifactId")));
            declared.dependencies.extend(pom.dependencies());
            declared.boms.extend(pom.boms());
        }
        let scripts = ["build.gradle", "build.gradle.kts", "gradle/libs.versions.toml"];
        for text in scripts.iter().filter_map(|name| source.read(&join(module, name))) {
            let named = regex!(r#"["']([\w.-]+):([\w.-]+)(?::([^"':]+))?["']"#).captures_iter(&text);
            declared.dependencies.extend(named.map(|found| Dependency {
                group: found[1].to_owned(),
                artifact: found[2].to_owned(),
                version: found.get(3).map_or("", |version| version.as_str()).to_owned(),
                is_transitive: true,
            }));
        }
    }
    let mut seen = declared.own.clone();
    for list in [&mut declared.dependencies, &mut declared.boms] {
        list.retain(|it| seen.insert((it.group.clone(), it.artifact.clone())));
    }
    declared
}

/// Resolves dependencies to jars. As in Maven, the version nearest to the project wins. If that version was never
/// downloaded, the newest available version is used.
pub(super) fn jars(declared: Declared, repositories: &Repositories) -> Vec<PathBuf> {
    let (mut pending, mut seen, mut jars) = (VecDeque::from(declared.dependencies), declared.own, Vec::new());
    while let Some(dependency) = pending.pop_front().filter(|_| jars.len() < MAX_JARS) {
        if seen.insert((dependency.group.clone(), dependency.artifact.clone())) {
            jars.extend(repositories.file(&dependency, "jar"));
            let pom =
                repositories.pom(&dependency).map(|root| Pom::new(root, |parent| repositories.pom(parent)));
            pending.extend(pom.iter().flat_map(Pom::dependencies).filter(|it| it.is_transitive));
        }
    }
    jars
}

/// Reads a module's POM. Its parents are searched for in the directories above it, and then with `load`.
pub(super) fn module_pom(
    source: &Source,
    module: &str,
    load: impl Fn(&Dependency) -> Option<Element>,
) -> Option<Pom> {
    let read = |directory: &str| pom::parse(&source.read(&join(directory, "pom.xml"))?);
    Some(Pom::new(read(module)?, |parent| {
        let mut above =
            std::iter::successors(Some(module), |it| (!it.is_empty()).then(|| split(it).0)).skip(1);
        let is_parent = |pom: &Element| pom.text("artifactId") == Some(&parent.artifact);
        above.find_map(|directory| read(directory).filter(is_parent)).or_else(|| load(parent))
    }))
}

impl Repositories {
    fn pom(&self, dependency: &Dependency) -> Option<Element> {
        pom::parse(&read_text(&self.file(dependency, "pom")?)?)
    }

    pub(super) fn file(
        &self,
        Dependency { group, artifact, version, .. }: &Dependency,
        extension: &str,
    ) -> Option<PathBuf> {
        let is_name = regex!(r"^[\w-]+(\.[\w-]+)*$");
        if !is_name.is_match(group) || !is_name.is_match(artifact) {
            return None;
        }
        let in_maven = self.maven.iter().map(|repository| repository.join(group.replace('.', "/")));
        let versions = in_maven
            .chain(self.gradle.as_ref().map(|cache| cache.join(group)))
            .flat_map(|it| entries(it.join(artifact)));
        let files = versions.filter_map(|(found, directory)| {
            let name = format!("{artifact}-{found}.{extension}");
            // Gradle stores each file in a subdirectory named after its hash.
            let places = [directory.clone()].into_iter().chain(entries(directory).into_iter().map(|it| it.1));
            let file = places.map(|place| place.join(&name)).find(|file| file.is_file())?;
            let numbers: Vec<u64> = found.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
            Some(((found == *version, numbers), file))
        });
        files.max().map(|(_, file)| file)
    }
}
