//! Infers from a report how the failing package was built: its features, and whether overflow checks were on.

use std::collections::BTreeSet;

use inquest_manifest::Tree;
use inquest_source::Language;
use inquest_symex_calls::TargetFailure;
use inquest_symex_syntax::{File, rust_gates};

use super::header::{Header, Placement};
use super::package::{Package, Target};
use crate::Source;

/// Returns the header with default features, and a minimal header for hosts that cannot build their dependencies.
pub(super) fn headers(
    source: &Source,
    package: &Package,
    target: &Target,
    target_failure: &TargetFailure,
    placement: Placement,
) -> [Header; 2] {
    let (needed, defaults) =
        (features(source, package, target, target_failure), package.enabled_by("default"));
    let light: BTreeSet<&str> =
        package.dependency_free_default_features().chain(needed.iter().map(String::as_str)).collect();
    let minimal = Header {
        placement,
        features: light.into_iter().map(str::to_owned).collect(),
        has_default_features: false,
        has_checks: has_checks(source, target_failure),
    };
    let features = needed.into_iter().filter(|it| !defaults.contains(&&**it)).collect();
    [Header { features, has_default_features: true, ..minimal.clone() }, minimal]
}

/// The features that the report's code needs.
fn features(
    source: &Source,
    package: &Package,
    target: &Target,
    target_failure: &TargetFailure,
) -> Vec<String> {
    let gates_of = |path: &str| {
        source
            .read(path)
            .and_then(|text| File::parse(Language::Rust, text))
            .as_ref()
            .map(rust_gates)
            .unwrap_or_default()
    };
    let mut needed = BTreeSet::from_iter(target.features.clone());
    for (frame, module) in target_failure
        .production_frames()
        .filter_map(|(frame, _)| Some((frame, target.module_of(&frame.file)?)))
    {
        let around = gates_of(&frame.file)
            .into_iter()
            .filter(|it| frame.line.is_some_and(|line| it.lines.contains(&line)));
        needed.extend(around.map(|it| it.feature));
        for (depth, name) in module.iter().enumerate() {
            let parent = source
                .paths()
                .iter()
                .find(|path| target.module_of(path).is_some_and(|it| it == module[..depth]));
            let declarations = parent.map(|path| gates_of(path)).unwrap_or_default().into_iter();
            needed.extend(declarations.filter(|it| it.module.as_deref() == Some(name)).map(|it| it.feature));
        }
    }
    needed.into_iter().filter(|it| package.has_feature(it) && regex!(r"^[\w+-]+$").is_match(it)).collect()
}

/// Infers whether the reported build had overflow checks. A build without them usually has no line numbers in its
/// trace, or reports a number that has wrapped around. Disabling the checks hides no other kind of panic.
fn has_checks(source: &Source, target_failure: &TargetFailure) -> bool {
    const WRAPPED: [u128; 2] = [u32::MAX as u128, u64::MAX as u128];
    let message = &target_failure.exception().message;
    let asserts = target_failure.production_frames().any(|(frame, _)| {
        let text = source.read(&frame.file).unwrap_or_default();
        frame
            .line
            .and_then(|line| text.lines().nth(line.checked_sub(1)? as usize))
            .is_some_and(|it| it.contains("debug_assert"))
    });
    let mut numbers = regex!(r"\d+").find_iter(message).filter_map(|it| it.as_str().parse::<u128>().ok());
    let has_wrapped =
        numbers.any(|number| WRAPPED.iter().any(|most| number <= *most && number > most - (most >> 8)));
    // Frames of the standard library may have line numbers in any build.
    let is_standard = |function: &str| regex!(r"^<?(std|core|alloc|__rustc)::|^rust_").is_match(function);
    let own = || {
        target_failure.report.frames.iter().filter(|it| !it.function.is_empty() && !is_standard(&it.function))
    };
    let has_lines = own().count() < 2 || own().filter(|it| it.line.is_some()).count() > 1;
    message.ends_with("with overflow") || asserts || (has_lines && !has_wrapped)
}
