//! Generates text that a black-box function is likely to accept. Most parsers report nothing until a whole field
//! matches, so there is no gradient to follow before that.

use inquest_symex_runner::{BoxArgument, BoxCall, Input, Op};
use inquest_symex_search::FILLER;

use super::Path;
use super::path::Span;
use super::query::Query;
use super::text::spliced;

/// Notations that many libraries parse.
const COMMON_NOTATIONS: [&str; 10] = [
    "2",
    "2::2",
    "2002-02-02",
    "2002-02-02T02:02:02Z",
    "22222222-2222-2222-2222-222222222222",
    "a/a.a",
    "a@a.a",
    "http://a.a/a",
    "YWFh",
    "[2]",
];
/// Many other notations are a fixed number of similar fields, separated by one of these.
const FIELD_SEPARATORS: [&str; 7] = [".", ":", "-", "/", ",", " ", "="];
const MAX_LIKE_FIELDS: usize = 8;
const MAX_REPEATS: usize = 64;

/// Returns inputs in which the text that the goal's black-box call parses matches the call's format or pattern.
pub(super) fn by_format(path: &Path, query: &Query) -> Vec<Input> {
    let Some((call, span)) = parsed_text(path, query) else { return Vec::new() };
    let is_constant = |bytes: &&[u32]| bytes.iter().all(|id| path.trace.node(*id).op == Op::Const);
    let buffers = call.arguments.iter().filter(|it| matches!(it, BoxArgument::Buffer { .. }));
    let mut constants =
        buffers.map(BoxArgument::expressions).filter(is_constant).map(|bytes| path.string(bytes));
    let sample = match call.function.as_deref().unwrap_or("strto") {
        "regexec" => constants.next().map(|pattern| matching_expression(&pattern)),
        "fnmatch" => constants.next().map(|pattern| matching_glob(&pattern)),
        "strptime" => constants.next().map(|format| time_in(&format)),
        name if name.contains("strto") || name.starts_with("ato") => Some(b"2".to_vec()),
        name if name.contains("printf") => None,
        _ => constants.find(|text| text.contains(&b'%')).map(|format| fields_in(&format)),
    };
    sample.map(|sample| spliced(&path.input, &span, &sample)).into_iter().collect()
}

/// Returns inputs with common notations, for a black-box call that has no format or pattern.
pub(super) fn in_common_notations(path: &Path, query: &Query) -> Vec<Input> {
    let text = parsed_text(path, query).filter(|_| by_format(path, query).is_empty());
    let Some((_, span)) = text else { return Vec::new() };
    let lists = (2..=MAX_LIKE_FIELDS).flat_map(|count| {
        ["2", "22", "a"]
            .into_iter()
            .flat_map(move |field| FIELD_SEPARATORS.map(|it| vec![field; count].join(it)))
    });
    let texts = COMMON_NOTATIONS.map(String::from).into_iter().chain(lists);
    texts.map(|text| spliced(&path.input, &span, text.as_bytes())).collect()
}

/// Returns the goal's last black-box call that reads the input, and the text that it reads. For `scanf`, the text is
/// one line.
fn parsed_text<'p>(path: &'p Path, query: &Query) -> Option<(&'p BoxCall, Span)> {
    query.pinned_calls.iter().rev().find_map(|call| {
        let call = &path.trace.calls[*call as usize];
        let (_, span) = path.locate_argument(call)?;
        let read = &path.input.bytes(span.stream)[span.range.clone()];
        let reads_stream = call.function.as_ref().is_some_and(|name| name.contains("scanf"));
        let line = read.iter().position(|byte| reads_stream && *byte == b'\n').unwrap_or(read.len());
        Some((call, Span { range: span.range.start..span.range.start + line, ..span }))
    })
}

/// Generates text for a `scanf` format, with a simple value for each conversion.
fn fields_in(format: &[u8]) -> Vec<u8> {
    let mut sample = Vec::new();
    let mut rest = format.iter().copied();
    while let Some(byte) = rest.next() {
        if byte != b'%' {
            sample.push(byte);
            continue;
        }
        let mut width = 0_usize;
        let letter = rest.find(|byte| {
            width = char::from(*byte)
                .to_digit(10)
                .map_or(width, |digit| (10 * width + digit as usize).min(MAX_REPEATS));
            !byte.is_ascii_digit() && !b"*'hlLjztqm".contains(byte)
        });
        // A field that is directly followed by another must fill its width, or else end with a blank.
        let is_followed = rest.clone().next() == Some(b'%');
        match letter {
            None | Some(b'n') => {}
            Some(b'%') => sample.push(b'%'),
            Some(b'c') => sample.extend(std::iter::repeat_n(FILLER, width.max(1))),
            Some(b'[') => sample.push(member_of_set(&mut rest)),
            Some(letter) => {
                let plain = if letter == b's' { FILLER } else { b'2' };
                sample.extend(std::iter::repeat_n(plain, if is_followed { width.max(1) } else { 1 }));
                sample.extend((is_followed && width == 0).then_some(b' '));
            }
        }
    }
    sample
}

/// Generates a time that matches a `strptime` format.
fn time_in(format: &[u8]) -> Vec<u8> {
    let mut sample = Vec::new();
    let mut rest = format.iter().copied();
    while let Some(byte) = rest.next() {
        let conversion = (byte == b'%').then(|| rest.find(|letter| !b"EO".contains(letter))).flatten();
        sample.extend(match conversion {
            None | Some(b'%') => std::slice::from_ref(&byte),
            Some(b'a' | b'A') => b"Sat",
            Some(b'b' | b'B' | b'h') => b"Feb",
            Some(b'c') => b"Sat Feb 02 02:02:02 2002",
            Some(b'D' | b'x') => b"02/02/02",
            Some(b'F') => b"2002-02-02",
            Some(b'n' | b't') => b" ",
            Some(b'p') => b"PM",
            Some(b'r') => b"02:02:02 PM",
            Some(b'R') => b"02:02",
            Some(b'T' | b'X') => b"02:02:02",
            Some(b'Y' | b'G') => b"2002",
            Some(b'z') => b"+0200",
            Some(_) => b"02",
        });
    }
    sample
}

fn matching_glob(pattern: &[u8]) -> Vec<u8> {
    let mut rest = pattern.iter().copied();
    let next = || match rest.next()? {
        b'*' | b'?' => Some(FILLER),
        b'[' => Some(member_of_set(&mut rest)),
        b'\\' => rest.next(),
        literal => Some(literal),
    };
    std::iter::from_fn(next).collect()
}

/// Generates a string that matches an extended regular expression, taking the first of each set of alternatives.
fn matching_expression(pattern: &[u8]) -> Vec<u8> {
    let mut rest = pattern.iter().copied();
    // For each open group, where its text starts, and where its first alternative ended.
    let mut groups: Vec<(usize, Option<usize>)> = vec![(0, None)];
    let (mut sample, mut last_atom) = (Vec::new(), 0);
    while let Some(byte) = rest.next() {
        let start = sample.len();
        match byte {
            b'^' | b'$' | b'*' | b'+' | b'?' => continue,
            b'(' => groups.push((start, None)),
            b'|' => groups.last_mut().into_iter().for_each(|group| _ = group.1.get_or_insert(start)),
            b')' if groups.len() > 1 => {
                let (first, end) = groups.pop().unwrap_or_default();
                sample.truncate(end.unwrap_or(start));
                last_atom = first;
                continue;
            }
            b'{' => {
                let bounds: String = rest.by_ref().take_while(|byte| *byte != b'}').map(char::from).collect();
                let minimum = bounds.split(',').next().and_then(|it| it.parse().ok()).unwrap_or(1);
                let atom = sample.split_off(last_atom.min(start));
                sample.extend(atom.repeat(usize::min(minimum, MAX_REPEATS / atom.len().max(1))));
                continue;
            }
            b'[' => sample.push(member_of_set(&mut rest)),
            b'.' => sample.push(FILLER),
            b'\\' => sample.extend(rest.next().map(|escaped| match escaped {
                b'w' | b'S' => FILLER,
                b's' | b'W' => b' ',
                literal => literal,
            })),
            literal => sample.push(literal),
        }
        last_atom = start;
    }
    sample.truncate(groups[0].1.unwrap_or(sample.len()));
    sample
}

/// Consumes a character set after its `[`, up to and including its `]`, and returns a byte that the set matches.
fn member_of_set(rest: &mut impl Iterator<Item = u8>) -> u8 {
    let mut set = Vec::new();
    for byte in rest {
        let is_in_class =
            set.iter().filter(|it| **it == b'[').count() > set.iter().filter(|it| **it == b']').count();
        if byte == b']' && !matches!(set[..], [] | [b'^' | b'!']) && !(is_in_class && set.ends_with(b":")) {
            break;
        }
        set.push(byte);
    }
    let has = |set: &[u8], byte: u8| {
        set.contains(&byte)
            || set.windows(3).any(|range| range[1] == b'-' && (range[0]..=range[2]).contains(&byte))
    };
    match &set[..] {
        [b'^' | b'!', excluded @ ..] => {
            b"a2A_ ".iter().copied().find(|byte| !has(excluded, *byte)).unwrap_or(b'~')
        }
        [b'[', b':', b'd' | b'x', ..] => b'2',
        [b'[', b':', b'u', ..] => b'A',
        [b'[', b':', b's' | b'b', ..] => b' ',
        [b'[', b':', b'p', b'u', ..] => b'.',
        [b'[', b':', ..] | [] => FILLER,
        [first, ..] => *first,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(sample: fn(&[u8]) -> Vec<u8>, given: &str, expected: &str) {
        assert_eq!(String::from_utf8(sample(given.as_bytes())).unwrap(), expected, "{given}");
    }

    #[test]
    fn formats_and_patterns_give_text_that_fits() {
        check(fields_in, "v%d.%lu %5s %[^,],%2c%%%n", "v2.2 a a,aa%");
        check(fields_in, "#%2x%2x%d%d", "#22222 2");
        check(time_in, "%d/%b/%Y:%T %z", "02/Feb/2002:02:02:02 +0200");
        check(matching_glob, "img_[0-9]?*.p\\[g", "img_0aa.p[g");
        check(matching_expression, "^(ab|c){2}[[:upper:]_]{3,5}\\.[^a-z]+$|no", "ababAAA.2");
        check(matching_expression, "x)(y{[", "x)y");
    }
}
