//! Lists the versions that a report mentions. `ownership` decides whether they are versions of this repository.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use inquest_stacktrace::{
    Ecosystem, Frame, PackagePath, Trace, file_name, is_same_package, name_and_version,
};
use regex::Regex;

use super::{Report, pattern};

/// Longer lines are not searched for a version.
const MAX_LINE_BYTES: usize = 200;
const VERSION: &str = r"v?[0-9]+(?:\.[0-9]+)+[0-9A-Za-z.+-]*|[0-9a-f]{7,64}";

/// Matches `Version: 1.2.3 (45)`, `release=shop@1.2.3` or `Git commit: 3f2a91c`, but not `OS Version: 14.1`.
static KEY_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let key = r"(?:(?:app|application|product|program|build|git)[ _.-]?)?(?:version|release|revision|commit|build|build[ _-]?id|sha)";
    pattern(&format!(r"^(?i:{key}) *[:=] *(?:([@0-9A-Za-z_./-]+)@)?({VERSION})(?: +\(.*\))?$"))
});
/// Matches `shop 1.2.3`, `shop version 1.2.3` or `Package: shop 1.2.3`, alone on a line.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"^(?:Package: )?([A-Za-z][0-9A-Za-z_.-]*)(?:,? (?i:version))?[ :/@]+({VERSION})(?: +\(.*\))?$"
    ))
});
/// Matches a frame with the suffix that Logback and Log4j add: `~[shop.jar:1.2.3]` or `~[classes/:1.2.3]`.
static JVM_FRAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"at ([^ (]+)\([^()]*\) ~?\[[^\]:]*:([0-9][0-9A-Za-z.+-]*)\]"));

/// A version that a report mentions.
pub(super) struct Hint<'a> {
    pub(super) version: String,
    /// The name of the package that has this version, or empty if the report does not say.
    pub(super) package: String,
    pub(super) source: Source<'a>,
    /// A clause that tells the user where the report mentions the version.
    pub(super) evidence: String,
    /// Whether the version is expected to have a tag. Most build ids are hashes of a binary, and have no tag.
    pub(super) is_certain: bool,
}

pub(super) enum Source<'a> {
    /// A line of the report's text. It describes the program that these frames belong to.
    Line(&'a [Frame]),
    /// An executable or a library that contains these frames.
    Module(Vec<&'a Frame>),
    Jar(&'a Frame),
    Path(PackagePath, &'a Frame),
}

/// Lists a report's versions. Versions that come from a frame are first, innermost first, because the frame shows which
/// package they belong to.
pub(super) fn of_report<'a>(report: Report<'a>, repository_name: &str) -> Vec<Hint<'a>> {
    let frames = report.trace.map_or(&[][..], |trace| &trace.frames);
    let jvm_versions: HashMap<&str, &str> =
        JVM_FRAME.captures_iter(report.text).map(|found| found.extract().1.into()).collect();
    let mut seen = HashSet::new();
    let of_frames = frames.iter().filter_map(|frame| of_path(frame).or_else(|| of_jar(frame, &jvm_versions)));
    let mut hints: Vec<Hint> =
        of_frames.filter(|hint| seen.insert((hint.package.clone(), hint.version.clone()))).collect();
    hints.extend(report.trace.into_iter().flat_map(of_modules));
    hints.extend(of_lines(report.text, frames, repository_name));
    hints
}

fn of_path(frame: &Frame) -> Option<Hint<'_>> {
    let path = PackagePath::of(&frame.file).filter(|path| !path.version.is_empty())?;
    let PackagePath { name, version, file, ecosystem } = &path;
    let container = if *ecosystem == Ecosystem::Directory { "the directory of" } else { "the package" };
    let evidence = format!("the trace has {file} in {container} {name} {version}");
    Some(Hint {
        version: version.clone(),
        package: name.clone(),
        evidence,
        is_certain: true,
        source: Source::Path(path, frame),
    })
}

fn of_jar<'a>(frame: &'a Frame, versions: &HashMap<&str, &str>) -> Option<Hint<'a>> {
    let jar = frame.module.strip_suffix(".jar").unwrap_or_default();
    let (package, version) =
        name_and_version(jar).or_else(|| Some((jar, *versions.get(&*frame.function)?)))?;
    let evidence = format!("the trace has {} in {}", frame.file, format!("{package} {version}").trim_start());
    Some(Hint {
        version: version.into(),
        package: package.into(),
        evidence,
        is_certain: true,
        source: Source::Jar(frame),
    })
}

fn of_modules(trace: &Trace) -> Vec<Hint<'_>> {
    let mut hints = Vec::new();
    for (index, module) in trace.modules.iter().enumerate() {
        let name = file_name(&module.path);
        let frames: Vec<&Frame> =
            trace.frames.iter().filter(|frame| file_name(&frame.module) == name).collect();
        // The first module is the executable, which counts even if all frames are in libraries.
        if frames.is_empty() && index > 0 {
            continue;
        }
        for (what, version, is_certain) in
            [("version", &module.version, true), ("build id", &module.build_id, false)]
        {
            hints.extend((!version.is_empty()).then(|| Hint {
                version: version.clone(),
                package: name.split('.').next().unwrap_or(name).to_owned(),
                evidence: format!("the report gives {name} the {what} {version}"),
                is_certain,
                source: Source::Module(frames.clone()),
            }));
        }
    }
    hints
}

fn of_lines<'a>(text: &str, frames: &'a [Frame], repository_name: &str) -> Vec<Hint<'a>> {
    let (mut hints, mut seen) = (Vec::new(), HashSet::new());
    for line in text.lines().map(str::trim).filter(|line| line.len() <= MAX_LINE_BYTES) {
        let Some(found) = KEY_VALUE.captures(line).or_else(|| NAMED.captures(line)) else { continue };
        let (package, version) = (found.get(1).map_or("", |name| name.as_str()), &found[2]);
        let is_own = KEY_VALUE.is_match(line) || is_same_package(package, repository_name);
        if is_own && seen.insert(version.trim_start_matches('v').to_owned()) {
            let evidence =
                format!("the report says \"{}\"", line.split_whitespace().collect::<Vec<_>>().join(" "));
            let is_certain = version.contains('.');
            hints.push(Hint {
                version: version.into(),
                package: package.into(),
                evidence,
                is_certain,
                source: Source::Line(frames),
            });
        }
    }
    // If a log mentions several releases, it is unknown which of them failed.
    if hints.iter().filter(|hint| hint.is_certain).count() > 1 {
        return Vec::new();
    }
    // Put commit ids first, because they are more exact than version numbers.
    hints.sort_by_key(|hint| hint.is_certain);
    hints
}
