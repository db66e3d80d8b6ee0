//! Parses the parts that native frames have in common: frame numbers, addresses, modules and C++ names.

use std::fmt;

use super::location::without_remark;
use crate::text::field;
use crate::{Frame, MAX_FIELD_BYTES, MAX_LINE_BYTES, MAX_MODULES, Module};

/// The words that may follow a C++ function's parameters.
pub(crate) const QUALIFIERS: [&str; 4] = ["const", "volatile", "&&", "&"];

/// The number of digits of the `assembly.ll` line that KLEE appends to a frame's number.
pub(crate) const KLEE_ASSEMBLY_DIGITS: usize = 8;

/// Splits `#3  rest` into the number and the rest.
pub(crate) fn split_frame_number(line: &str) -> Option<(u32, &str)> {
    let line = line.trim_start().strip_prefix('#')?;
    let (number, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    // A longer number is KLEE's concatenation of a frame number and a line number.
    let number = number.parse().ok().filter(|_| number.len() <= KLEE_ASSEMBLY_DIGITS)?;
    Some((number, without_remark(rest.trim_start())))
}

/// Splits `0x4f2 in rest` into the address and the rest.
pub(crate) fn split_address(text: &str) -> (Option<u64>, &str) {
    let (first, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    match parse_hex(first) {
        Some(address) => {
            let rest = rest.trim_start();
            (Some(address), if rest == "in" { "" } else { rest.strip_prefix("in ").unwrap_or(rest) })
        }
        None => (None, text),
    }
}

/// Parses a hexadecimal number that starts with `0x`.
pub(crate) fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

/// Returns the id in a trailing `(BuildId: 7649c26b)`, or an empty string.
pub(crate) fn build_id(text: &str) -> &str {
    let id =
        text.strip_suffix(')').and_then(|text| text.rsplit_once("(BuildId:")).map_or("", |(_, id)| id.trim());
    if id.bytes().all(|byte| byte.is_ascii_hexdigit()) { id } else { "" }
}

/// Adds a frame's module to `modules` if the frame has an offset, so that symbols can be found for it.
pub(crate) fn record_module(modules: &mut Vec<Module>, frame: &Frame, build_id: &str) {
    let Some(offset) = frame.offset.filter(|_| !frame.module.is_empty()) else { return };
    let known = modules.iter().position(|module| module.path == frame.module);
    if known.is_none() && modules.len() < MAX_MODULES {
        let base = frame.address.and_then(|address| address.checked_sub(offset));
        modules.push(Module { path: frame.module.clone(), base, ..Module::default() });
    }
    let module = modules.iter_mut().skip(known.unwrap_or(0)).find(|module| module.path == frame.module);
    if let Some(module) = module.filter(|module| module.build_id.is_empty()) {
        module.build_id = field(build_id).to_ascii_lowercase();
    }
}

/// Returns the offset of the `(` that matches the `)` at the end of `text`.
pub(crate) fn opening_parenthesis(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.strip_suffix(')')?;
    text.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    })
}

/// Returns the offsets of the spaces that are outside all brackets and not part of an operator's name.
pub(crate) fn outer_spaces(text: &str) -> impl Iterator<Item = usize> {
    let mut depth = 0usize;
    let mut in_operator = false;
    text.bytes().enumerate().filter_map(move |(index, byte)| {
        let follows_operator = text.as_bytes()[..index].ends_with(b"operator");
        in_operator = (in_operator || follows_operator) && b"<>=- ".contains(&byte);
        match byte {
            _ if in_operator => {}
            b'(' | b'<' | b'[' | b'{' => depth += 1,
            b')' | b'>' | b']' | b'}' => depth = depth.saturating_sub(1),
            b' ' if depth == 0 => return Some(index),
            _ => {}
        }
        None
    })
}

/// Returns a function's name without its return type, parameters and qualifiers. A placeholder such as `??` becomes
/// empty.
pub fn function_name(declaration: &str) -> String {
    let mut name = declaration.trim().trim_start_matches('*');
    name = name.split_once(" [clone ").map_or(name, |(name, _)| name);
    if matches!(name, "??" | "<null>" | "<unknown>") {
        return String::new();
    }
    if !name.ends_with(')') && !name.contains(") ") {
        return field(name);
    }
    while let Some(rest) = QUALIFIERS.iter().find_map(|word| name.strip_suffix(word)?.strip_suffix(' ')) {
        name = rest;
    }
    if let Some(open) = opening_parenthesis(name).filter(|open| !name[..*open].ends_with("operator")) {
        name = name[..open].trim_end();
    }
    let in_name = |space: &usize| name[space + 1..].starts_with("const::");
    let operator = name.find("operator ").unwrap_or(name.len());
    let return_type =
        outer_spaces(name).take_while(|space| *space < operator).filter(|at| !in_name(at)).last();
    field(return_type.map_or(name, |space| &name[space..]))
}

/// Returns a signal's full name, given its name or its number on Linux.
pub(crate) fn signal_name(signal: &str) -> String {
    let name = match signal {
        "2" => "SIGINT",
        "3" => "SIGQUIT",
        "4" => "SIGILL",
        "5" => "SIGTRAP",
        "6" => "SIGABRT",
        "7" => "SIGBUS",
        "8" => "SIGFPE",
        "11" => "SIGSEGV",
        _ if signal.starts_with("SIG") => signal,
        _ => return field(&format!("SIG{signal}")),
    };
    field(name)
}

/// Demangles a symbol if necessary, and reduces it as [`function_name`] does.
pub(crate) fn symbol_name(symbol: &str) -> String {
    let demangled = || {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        let mut name = Bounded(String::new());
        cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options).ok()?;
        Some(field(&name.0))
    };
    let is_mangled = symbol.starts_with("_Z") && symbol.len() <= MAX_FIELD_BYTES;
    is_mangled.then(demangled).flatten().unwrap_or_else(|| function_name(symbol))
}

/// A writer that fails once its text is too long. A short mangled name can expand to any length.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() <= MAX_LINE_BYTES { Ok(()) } else { Err(fmt::Error) }
    }
}
