//! Mappings that esbuild and ProGuard have written, applied to what their programs really print.

mod artifacts;
mod proguard;
mod robustness;
mod source_maps;

use std::path::Path;

use inquest_mappings::{LocalMappings, apply, needs};
use inquest_stacktrace::{Frame, Trace};

/// Maps a trace as `--symbols PATH` does, and checks that mapping it again changes nothing.
#[track_caller]
fn mapped(trace: &Trace, path: &Path) -> Trace {
    let mut mappings = LocalMappings::default();
    assert!(mappings.add(path).unwrap(), "{} has no mapping", path.display());
    let mut map = |trace: &Trace| {
        let found: Vec<_> = needs(trace).iter().filter_map(|need| mappings.find(need)).collect();
        apply(trace.clone(), &found)
    };
    let once = map(trace);
    assert_eq!(map(&once), once);
    assert_eq!(mappings.take_problems(), [""; 0]);
    once
}

fn shown(frames: &[Frame]) -> Vec<String> {
    frames.iter().map(|frame| format!("{frame}{}", if frame.inlined { " inlined" } else { "" })).collect()
}
