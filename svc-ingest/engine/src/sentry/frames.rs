//! An event's frames and images, named as the runtime's own text would name them, so that one bug gets one
//! bucket by either road.

use inquest_stacktrace::{Format, Frame, MAX_FIELD_BYTES, MAX_FRAMES, Module, Unwound};
use serde_json::Value;

use crate::{
    json::{first_text, items, number, text},
    scrub::cut,
};

pub(super) struct Reader {
    pub(super) format: Format,
    pub(super) modules: Vec<Module>,
    /// The modules' positions in the order of their addresses.
    by_address: Vec<usize>,
}

/// Innermost first. SDKs list them the other way round.
pub(super) fn listed_frames(holder: &Value) -> impl Iterator<Item = &Value> {
    items(&holder["stacktrace"]["frames"]).iter().rev().filter(|frame| frame.is_object()).take(MAX_FRAMES)
}

impl Reader {
    pub(super) fn of(event: &Value) -> Self {
        let is_rust = text(&event["sdk"]["name"]).starts_with("sentry.rust");
        let images = items(&event["debug_meta"]["images"]).iter();
        let modules: Vec<_> = images.filter(|image| !image["image_addr"].is_null()).map(module).collect();
        let mut by_address: Vec<_> = (0..modules.len()).collect();
        by_address.sort_by_key(|position| modules[*position].base);
        let format = if is_rust { Format::Rust } else { Format::of_platform(&text(&event["platform"])) };
        Self { format, modules, by_address }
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
            Format::Dotnet if let Some((signature, _)) = name.split_once('(') => {
                signature.trim_end().rsplit(' ').next().unwrap_or_default().to_owned()
            }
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
            self.place(&mut read, address, &text(&frame["addr_mode"]));
        }
        read
    }

    /// `mode` is `abs`, or `rel:N` for an offset in the Nth image.
    fn place(&self, frame: &mut Frame, address: u64, mode: &str) {
        let module = match mode.strip_prefix("rel:") {
            Some(position) => {
                position.parse().ok().and_then(|it: usize| self.modules.get(it)).zip(Some(address))
            }
            None => {
                frame.address = Some(address);
                let after = self.by_address.partition_point(|it| self.modules[*it].base <= Some(address));
                let module = after.checked_sub(1).map(|before| &self.modules[self.by_address[before]]);
                module.and_then(|module| {
                    let offset = address - module.base?;
                    module.size.is_none_or(|size| offset < size).then_some((module, offset))
                })
            }
        };
        if let Some((module, offset)) = module {
            (frame.module, frame.offset) = (module.path.clone(), Some(offset));
        }
    }
}

fn module(image: &Value) -> Module {
    Module {
        path: cut(&first_text(image, &["code_file", "name", "debug_file"]), MAX_FIELD_BYTES),
        build_id: text(&image["code_id"]).to_ascii_lowercase(),
        debug_id: first_text(image, &["debug_id", "id", "uuid"]),
        base: number(&image["image_addr"]),
        size: number(&image["image_size"]).filter(|size| *size > 0),
        ..Module::default()
    }
}
