//! Lists the packages that a commit defines, under the names that stack traces use for them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use inquest_stacktrace::{Ecosystem, file_name};

use crate::{CommitId, Repository};

const MAX_PACKAGES: usize = 256;
/// The most directories that are searched for package declarations. One source file is read in each.
const MAX_DIRECTORIES: usize = 2000;
/// Directories with third-party code, or with code that is not shipped.
const FOREIGN_DIRECTORIES: [&str; 9] = [
    "node_modules",
    "vendor",
    "third_party",
    "testdata",
    "test",
    "tests",
    "examples",
    "docs",
    "site-packages",
];
/// Namespaces to which .NET projects add extension methods.
const SHARED_NAMESPACES: [&str; 2] = ["System", "Microsoft"];

impl Repository {
    /// The commit's packages, each as `RUNTIME:NAME`. Files that cannot be read are skipped.
    pub fn own_packages(&self, commit: CommitId) -> Vec<String> {
        let mut files = self.files(commit).unwrap_or_default();
        files.retain(|path| !path.split('/').any(|directory| FOREIGN_DIRECTORIES.contains(&directory)));
        let declared = self.packages(commit, &files).into_iter().map(|package| match package.ecosystem {
            Ecosystem::Cargo => format!("rust:{}", package.name),
            Ecosystem::Go => format!("go:{}", package.name),
            Ecosystem::Npm | Ecosystem::Directory => format!("node:{}", package.name),
        });
        let mut names: BTreeSet<String> = declared.collect();
        names.extend(python_packages(&files).map(|name| format!("python:{name}")));
        let gems = files.iter().filter_map(|path| file_name(path).strip_suffix(".gemspec"));
        names.extend(gems.map(|name| format!("ruby:{name}")));

        let jvm = self.declarations(commit, &files, &[".java", ".kt", ".scala", ".groovy"], "package ");
        names.extend(common_starts(&jvm).map(|name| format!("java:{name}")));
        let dotnet = self.declarations(commit, &files, &[".cs", ".fs"], "namespace ");
        let roots = dotnet.iter().filter_map(|namespace| namespace.split('.').next());
        names.extend(roots.filter(|it| !SHARED_NAMESPACES.contains(it)).map(|name| format!("dotnet:{name}")));
        names.into_iter().take(MAX_PACKAGES).collect()
    }

    /// The names that follow `keyword` at the start of a line, in the files with these endings.
    fn declarations(
        &self,
        commit: CommitId,
        files: &[String],
        endings: &[&str],
        keyword: &str,
    ) -> Vec<String> {
        let mut directories = HashSet::new();
        let sources = files.iter().filter(|path| {
            endings.iter().any(|ending| path.ends_with(ending))
                && !path.ends_with("module-info.java")
                && directories.insert(directory(path))
        });
        let declared = |path: &String| {
            let bytes = self.read_source(commit, path).ok()??;
            let text = inquest_text::decode(&bytes);
            let rest = text.lines().find_map(|line| line.strip_prefix(keyword))?.trim_start();
            let name = rest.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)).next()?;
            (!name.is_empty()).then(|| name.to_owned())
        };
        sources.take(MAX_DIRECTORIES).filter_map(declared).collect()
    }
}

fn directory(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}

/// The top-level Python packages: directories that have an `__init__.py` while their parent does not.
fn python_packages(files: &[String]) -> impl Iterator<Item = &str> {
    let packages: BTreeSet<&str> =
        files.iter().filter_map(|path| path.strip_suffix("/__init__.py")).collect();
    let outermost: Vec<&str> =
        packages.iter().copied().filter(|it| !packages.contains(directory(it))).collect();
    outermost.into_iter().map(file_name)
}

/// The common prefix of the packages under each domain. A prefix also matches packages that are added later.
fn common_starts(packages: &[String]) -> impl Iterator<Item = String> {
    let mut starts: BTreeMap<Vec<&str>, Vec<&str>> = BTreeMap::new();
    for package in packages {
        let parts: Vec<&str> = package.split('.').collect();
        let domain = inquest_stacktrace::jvm_project(package).split('.').collect();
        let start = starts.entry(domain).or_insert_with(|| parts.clone());
        start.truncate(start.iter().zip(&parts).take_while(|(a, b)| a == b).count());
    }
    starts.into_values().map(|parts| parts.join("."))
}
