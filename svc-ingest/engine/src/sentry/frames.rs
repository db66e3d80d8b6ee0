//! Reads an event's frames and images. Functions are named as in the runtime's own stack traces, so that a bug gets the
//! same bucket whether it arrives as an event or as text.

use inquest_mappings::PROGUARD_MODULE;
use inquest_stacktrace::{Format, Frame, MAX_FIELD_BYTES, MAX_FRAMES, Module, Unwound};
use serde_json::Value;

use super::dotnet;
use crate::{
    json::{first_text, items, number, text},
    scrub::truncate,
};

pub(super) struct FrameReader {
    pub(super) format: Format,
    pub(super) modules: Vec<Module>,
    /// Indices into `modules` of the modules that have a load address, sorted by that address.
    by_address: Vec<usize>,
    /// All images in the event's order, which is how frames number them.
    images: Vec<Image>,
}

struct Image {
    module: Module,
    /// Whether this is a .NET assembly. There, a frame's address is relative to its method and not to the image.
    is_managed: bool,
}

/// Iterates over the frames, innermost first. SDKs list them outermost first.
pub(super) fn listed_frames(holder: &Value) -> impl Iterator<Item = &Value> {
    items(&holder["stacktrace"]["frames"]).iter().rev().filter(|frame| frame.is_object()).take(MAX_FRAMES)
}

impl FrameReader {
    pub(super) fn of(event: &Value) -> Self {
        let is_rust = text(&event["sdk"]["name"]).starts_with("sentry.rust");
        let listed = items(&event["debug_meta"]["images"]);
        let image = |image: &Value| Image { module: module(image), is_managed: image["type"] == "pe_dotnet" };
        let images: Vec<Image> = listed.iter().map(image).collect();
        let loaded = images.iter().filter(|image| image.module.base.is_some());
        let mut modules: Vec<Module> = loaded.map(|image| image.module.clone()).collect();
        let mut by_address: Vec<_> = (0..modules.len()).collect();
        by_address.sort_by_key(|position| modules[*position].base);
        let others = listed.iter().zip(&images).filter(|(_, image)| image.module.base.is_none());
        modules.extend(others.filter_map(|(listed, image)| match listed["type"].as_str()? {
            "proguard" => Some(Module { path: PROGUARD_MODULE.into(), ..image.module.clone() }),
            "sourcemap" | "wasm" | "elf" | "macho" | "pe" => Some(image.module.clone()),
            _ => None,
        }));
        let format = if is_rust { Format::Rust } else { Format::of_platform(&text(&event["platform"])) };
        Self { format, modules, by_address, images }
    }

    pub(super) fn kind(&self, exception: &Value) -> String {
        let (name, module) = (text(&exception["type"]), text(&exception["module"]));
        let is_qualified = matches!(self.format, Format::Python | Format::Java)
            && !["", "builtins", "__main__"].contains(&module.as_str());
        if is_qualified { format!("{module}.{name}") } else { name }
    }

    pub(super) fn frames(&self, holder: &Value) -> Vec<Frame> {
        listed_frames(holder).map(|frame| self.frame(frame)).collect()
    }

    fn frame(&self, frame: &Value) -> Frame {
        let (name, scope) = (first_text(frame, &["function", "symbol"]), text(&frame["module"]));
        let function = match self.format {
            _ if ["?", "<unknown>", "<redacted>"].contains(&name.as_str()) => String::new(),
            Format::Dotnet if let Some(method) = dotnet::method_name(&name) => method.to_owned(),
            Format::Java | Format::Dotnet | Format::Go if !scope.is_empty() && !name.is_empty() => {
                format!("{scope}.{name}")
            }
            _ => name,
        };
        let position = |key| number(&frame[key]).and_then(|it| u32::try_from(it).ok()).filter(|it| *it > 0);
        let mut read = Frame {
            function,
            file: first_text(frame, &["abs_path", "filename"]),
            line: position("lineno"),
            column: position("colno"),
            in_app: frame["in_app"].as_bool(),
            unwound: match frame["trust"].as_str() {
                Some("context") => Unwound::Context,
                Some("cfi") => Unwound::CallFrameInfo,
                Some("fp") => Unwound::FramePointer,
                Some("scan" | "cfiscan") => Unwound::Scan,
                _ => Unwound::Unknown,
            },
            ..Frame::default()
        };
        if self.format.is_native() {
            read.module = text(&frame["package"]);
        }
        if let Some(address) = number(&frame["instruction_addr"]) {
            self.resolve_address(&mut read, address, &text(&frame["addr_mode"]));
        }
        read
    }

    /// Sets a frame's module and offset from its address. `mode` is `abs`, or `rel:` followed by the index or debug id
    /// of the image that the address is relative to.
    fn resolve_address(&self, frame: &mut Frame, address: u64, mode: &str) {
        if let Some(name) = mode.strip_prefix("rel:") {
            let by_id = || self.images.iter().find(|image| image.module.debug_id.eq_ignore_ascii_case(name));
            if let Some(image) =
                name.parse().map_or_else(|_| by_id(), |number: usize| self.images.get(number))
            {
                frame.module.clone_from(&image.module.path);
                frame.offset = (!image.is_managed).then_some(address);
            }
            return;
        }
        frame.address = Some(address);
        let after = self.by_address.partition_point(|it| self.modules[*it].base <= Some(address));
        let Some(module) = after.checked_sub(1).map(|before| &self.modules[self.by_address[before]]) else {
            return;
        };
        let offset = address - module.base.unwrap_or(0);
        if module.size.is_none_or(|size| offset < size) {
            (frame.module, frame.offset) = (module.path.clone(), Some(offset));
        }
    }
}

fn module(image: &Value) -> Module {
    Module {
        path: truncate(&first_text(image, &["code_file", "name", "debug_file"]), MAX_FIELD_BYTES),
        build_id: text(&image["code_id"]).to_ascii_lowercase(),
        debug_id: first_text(image, &["debug_id", "id", "uuid"]),
        base: number(&image["image_addr"]),
        size: number(&image["image_size"]).filter(|size| *size > 0),
        ..Module::default()
    }
}
