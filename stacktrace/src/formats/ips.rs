//! Translates the JSON of Apple's `.ips` files into the text form of the report, which `apple` reads.
//!
//! A pasted report is often truncated or surrounded by other text, so each field is found and parsed separately.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::apple::FROM_JSON;
use crate::text::{field, pattern, push_line};
use crate::{MAX_FRAMES, MAX_THREADS};

/// JSON keys that show that a text contains frames. Every frame has the first key. The second key repeats the last
/// exception's stack as text.
const FRAME_KEYS: [&str; 2] = ["\"imageOffset\"", "\"asiBacktraces\""];
/// The maximum length of an image's name. Each frame repeats the name, so a long one would inflate the text.
const MAX_IMAGE_NAME_BYTES: usize = 128;

static THREADS: LazyLock<Regex> = LazyLock::new(|| pattern(r#""threads"[ \n]*:[ \n]*\["#));

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exception {
    r#type: String,
    signal: String,
    subtype: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Thread {
    triggered: bool,
    name: String,
    frames: Vec<Frame>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Frame {
    image_index: usize,
    image_offset: u64,
    symbol: Option<String>,
    source_file: Option<String>,
    source_line: u32,
    inline: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Image {
    base: u64,
    size: u64,
    uuid: String,
    name: Option<String>,
    path: Option<String>,
}

/// The text on both sides of a report's thread list, up to the thread lists of the adjacent reports.
struct Fields<'t> {
    before: &'t str,
    after: &'t str,
    /// Whether this is the only report in the text. If so, a field may be on either side.
    is_alone: bool,
}

pub(crate) fn holds_frames(text: &str) -> bool {
    FRAME_KEYS.iter().any(|key| text.contains(key))
}

/// Returns the lines with each report's thread list replaced by the report's text form, or `None` if there is no
/// report. `plain` is the text that `lines` was split from.
pub(crate) fn translate(plain: &str, lines: &[&str]) -> Option<String> {
    let text = holds_frames(plain).then(|| lines.join("\n"))?;
    let lists: Vec<_> = THREADS.find_iter(&text).collect();
    let mut translated = String::new();
    let mut copy = |text: &str| text.lines().for_each(|line| push_line(&mut translated, line));
    let mut copied = 0;
    for (index, list) in lists.iter().enumerate() {
        let limit = lists.get(index + 1).map_or(text.len(), |next| next.start());
        let (mut threads, length) = read_items::<Thread>(&text[list.end()..limit]);
        let (before, after) = (&text[copied..list.start()], &text[list.end() + length..limit]);
        // The text may end inside a thread's frames.
        if let Some((start, frames)) =
            after.split_once("\"frames\"").filter(|_| !after.trim_start().starts_with(']'))
        {
            let frames = read_items(frames.trim_start_matches([' ', ':', '[', '\n'])).0;
            threads.push(Thread { triggered: start.contains("\"triggered\""), frames, ..Thread::default() });
        }
        copy(before);
        copy(&report(&Fields { before, after, is_alone: lists.len() == 1 }, &threads).join("\n"));
        copied = list.end() + length;
    }
    copy(&text[copied..]);
    Some(translated)
}

/// Parses the complete items that follow a list's opening bracket. Also returns the number of bytes used.
fn read_items<T: DeserializeOwned>(text: &str) -> (Vec<T>, usize) {
    let (mut items, mut rest) = (Vec::new(), text);
    loop {
        let item = rest.trim_start().trim_start_matches(',');
        let mut stream = serde_json::Deserializer::from_str(item).into_iter();
        let Some(Ok(value)) = stream.next() else { return (items, text.len() - rest.len()) };
        items.push(value);
        rest = &item[stream.byte_offset()..];
    }
}

impl<'t> Fields<'t> {
    /// Returns the value of a field that usually comes before the threads.
    fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let key = format!("\"{key}\"");
        let (_, rest) = self
            .before
            .rsplit_once(&key)
            .or_else(|| self.after.split_once(&key).filter(|_| self.is_alone))?;
        serde_json::Deserializer::from_str(rest.trim_start().strip_prefix(':')?).into_iter().next()?.ok()
    }

    fn images(&self) -> Vec<Image> {
        let key = "\"usedImages\"";
        let found =
            self.after.split_once(key).or_else(|| self.before.rsplit_once(key).filter(|_| self.is_alone));
        found
            .map(|(_, rest)| read_items(rest.trim_start_matches([' ', ':', '[', '\n'])).0)
            .unwrap_or_default()
    }
}

fn report(fields: &Fields, threads: &[Thread]) -> Vec<String> {
    let Exception { r#type, signal, subtype, message } = fields.get("exception").unwrap_or_default();
    let mut lines = vec![
        FROM_JSON.to_owned(),
        format!("Process: {}", fields.get::<String>("procName").unwrap_or_default()),
        format!("Exception Type: {type} ({signal})"),
        format!("Exception Subtype: {subtype}"),
        format!("Exception Message: {message}"),
    ];
    let detail =
        |key: &str, name: &str| fields.get::<serde_json::Value>(key).map(|object| object[name].clone());
    lines.extend(
        detail("termination", "code")
            .and_then(|code| code.as_u64())
            .map(|code| format!("Termination Reason: {code:#x}")),
    );
    let reason = detail("exceptionReason", "composed_message");
    lines.extend(
        reason
            .as_ref()
            .and_then(|reason| reason.as_str())
            .map(|reason| format!("Exception Reason: {reason}")),
    );
    let information: HashMap<String, Vec<String>> = fields.get("asi").unwrap_or_default();
    // Use the longest text. The C library's own entry only says that `abort` was called.
    if let Some(text) = information.values().flatten().max_by_key(|text| (text.len(), *text)) {
        lines.extend([
            "Application Specific Information:".to_owned(),
            text.lines().next().unwrap_or_default().to_owned(),
        ]);
    }
    let images = fields.images();
    let stack = |heading: String, frames: &[Frame]| {
        let frames = frames
            .iter()
            .take(MAX_FRAMES)
            .enumerate()
            .map(|(number, frame)| frame_line(number, frame, &images));
        [heading].into_iter().chain(frames).collect::<Vec<_>>()
    };
    if let Some(frames) = fields.get::<Vec<Frame>>("lastExceptionBacktrace") {
        lines.extend(stack("Last Exception Backtrace:".to_owned(), &frames));
    }
    let faulting = fields.get::<usize>("faultingThread");
    for (number, thread) in threads.iter().enumerate().take(MAX_THREADS) {
        let mark = if thread.triggered || faulting == Some(number) { " Crashed" } else { "" };
        lines.extend(stack(format!("Thread {number}{mark}:: {}", thread.name), &thread.frames));
    }
    lines.push("Binary Images:".to_owned());
    lines.extend(images.iter().map(|Image { base, size, uuid, name, path }| {
        let last = base.saturating_add(size.saturating_sub(1));
        format!(
            "{base:#x} - {last:#x} image <{uuid}> {}",
            path.as_deref().or(name.as_deref()).unwrap_or_default()
        )
    }));
    // JSON escapes can reintroduce the control characters that preprocessing removed.
    lines.iter().map(|line| line.replace(char::is_control, " ")).collect()
}

fn frame_line(number: usize, frame: &Frame, images: &[Image]) -> String {
    let image = images.get(frame.image_index);
    let name = image.and_then(|image| image.name.as_deref()).unwrap_or("???");
    let name = &name[..name.floor_char_boundary(MAX_IMAGE_NAME_BYTES)];
    let base = image.map_or(0, |image| image.base);
    let address = base.saturating_add(frame.image_offset);
    let symbol = frame.symbol.as_deref().map_or_else(|| format!("{base:#x}"), field);
    let location =
        frame.source_file.as_ref().map(|file| format!(" ({file}:{})", frame.source_line)).unwrap_or_default();
    let inlined = if frame.inline { " [inlined]" } else { "" };
    format!("{number} {name} {address:#018x} {symbol} + {}{location}{inlined}", frame.image_offset)
}
