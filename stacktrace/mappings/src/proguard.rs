//! Reads the mappings of ProGuard and R8, which rename classes and methods, renumber lines and inline calls.

use inquest_native::SymbolId;
use inquest_stacktrace::Frame;
use proguard::{ProguardCache, ProguardMapping, ProguardRecord};

use crate::MappingError;

/// The names with which ProGuard and R8 replace every source file's name.
const FILE_PLACEHOLDER: &str = "SourceFile";
const FILE_PLACEHOLDER_PREFIX: &str = "r8-map-id-";

pub(crate) struct Proguard {
    pub(crate) uuid: Option<SymbolId>,
    /// Whether the mapping has line numbers. Without them, methods that share an obfuscated name cannot be
    /// distinguished.
    pub(crate) has_lines: bool,
    /// Contains a `ProguardCache` at the offset `start`, which aligns it to 8 bytes as required.
    pub(crate) buffer: Vec<u8>,
    pub(crate) start: usize,
}

/// Whether a text starts, after its comments, with a line such as `com.shop.Cart -> a.b:`.
pub(crate) fn matches_start(text: &str) -> bool {
    let first =
        text.split(['\n', '\r']).map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    let names = first.and_then(|line| line.strip_suffix(':')?.split_once(" -> "));
    names.is_some_and(|names| <[&str; 2]>::from(names).iter().all(|it| !it.is_empty() && !it.contains(' ')))
}

pub(crate) fn looks_obfuscated(frame: &Frame) -> bool {
    let class = frame.function.rsplit('.').nth(1).unwrap_or_default();
    let is_short =
        (1..=2).contains(&class.len()) && class.starts_with(|first: char| first.is_ascii_lowercase());
    is_short || has_placeholder(frame)
}

pub(crate) fn has_placeholder(frame: &Frame) -> bool {
    frame.file == FILE_PLACEHOLDER || frame.file.starts_with(FILE_PLACEHOLDER_PREFIX)
}

/// Returns the UUID that Sentry's tools derive from a mapping.
pub(crate) fn uuid_of(bytes: &[u8]) -> Option<SymbolId> {
    SymbolId::of_uuid(&ProguardMapping::new(bytes).uuid().to_string())
}

impl Proguard {
    pub(crate) fn convert(bytes: &[u8]) -> Result<Self, MappingError> {
        let damaged = |cause: String| MappingError::damaged("ProGuard mapping", cause);
        let text = normalize_whitespace(&inquest_text::decode(bytes));
        let mapping = ProguardMapping::new(text.as_bytes());
        // Skipping a malformed method loses only that method's name. Skipping any other line could assign the methods
        // below it to the wrong class.
        let is_method = |line: &str| line.contains('(') && line.contains(" -> ");
        let mut errors = mapping.iter().filter_map(Result::<ProguardRecord, _>::err);
        if let Some(error) = errors.find(|error| !is_method(&String::from_utf8_lossy(error.line()))) {
            return Err(damaged(format!(
                "cannot read the line {:?}",
                String::from_utf8_lossy(error.line()).trim()
            )));
        }
        let mut cache = Vec::new();
        ProguardCache::write(&mapping, &mut cache).map_err(|error| damaged(error.to_string()))?;
        let mut buffer = Vec::<u8>::with_capacity(cache.len() + size_of::<u64>());
        let start = buffer.as_ptr().align_offset(size_of::<u64>());
        buffer.resize(start, 0);
        buffer.extend(cache);
        ProguardCache::parse(&buffer[start..]).map_err(|error| damaged(error.to_string()))?;
        Ok(Self { uuid: uuid_of(bytes), has_lines: mapping.has_line_info(), buffer, start })
    }

    pub(crate) fn size_bytes(&self) -> usize {
        self.buffer.len()
    }
}

/// Undoes an editor's changes to whitespace and line endings. The parser requires exactly four spaces before a member.
fn normalize_whitespace(text: &str) -> String {
    let mut tidy = String::with_capacity(text.len());
    for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
        let is_member = !line.starts_with('#') && !line.ends_with(':');
        tidy.extend([if is_member { "    " } else { "" }, line, "\n"]);
    }
    tidy
}
