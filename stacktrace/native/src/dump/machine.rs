//! Describes the processor and the operating system as attributes, which statistics compare across reports.

use std::collections::BTreeMap;

use minidump::{MinidumpLinuxCpuInfo, MinidumpLinuxLsbRelease, MinidumpSystemInfo};

use super::parsed::{Parsed, stream};

const MAX_VALUE_CHARS: usize = 200;

pub(super) fn attributes(parsed: &Parsed, system: &MinidumpSystemInfo) -> BTreeMap<String, String> {
    let mut attributes = BTreeMap::new();
    let mut note = |key: &str, value: &str| {
        let value: String = value.trim().trim_matches('"').chars().take(MAX_VALUE_CHARS).collect();
        if !value.is_empty() && value != "0.0.0" {
            attributes.entry(key.to_owned()).or_insert(value);
        }
    };
    note("host.arch", &system.cpu.to_string());
    note("os.type", &system.os.to_string().replace("mac", "darwin"));
    note("os.version", &system.os_parts().0);

    let cpu_info: MinidumpLinuxCpuInfo = stream(parsed).unwrap_or_default();
    for (key, value) in cpu_info.iter() {
        let name = match key.as_bytes() {
            b"vendor_id" | b"CPU implementer" => "host.cpu.vendor.id",
            b"cpu family" => "host.cpu.family",
            b"model" | b"CPU part" => "host.cpu.model.id",
            b"model name" => "host.cpu.model.name",
            b"stepping" | b"CPU revision" => "host.cpu.stepping",
            b"microcode" => "host.cpu.microcode",
            _ => continue,
        };
        note(name, &value.to_string_lossy());
    }
    if system.raw.processor_level != 0 {
        note("host.cpu.model.name", &system.cpu_info().unwrap_or_default());
    }
    let release: Option<MinidumpLinuxLsbRelease> = stream(parsed);
    for (key, value) in release.iter().flat_map(MinidumpLinuxLsbRelease::iter) {
        if matches!(key.as_bytes(), b"PRETTY_NAME" | b"DISTRIB_DESCRIPTION") {
            note("os.description", &value.to_string_lossy());
        }
    }
    attributes
}
