//! Satisfies a string comparison by copying the other string into the input, or by working out the arguments that print
//! it.

use inquest_symex_runner::{BoxArgument, ExprId, Input, Node, Op};

use super::Path;
use super::bits::mask;
use super::constraint::{Allowed, Constraint};
use super::path::{Span, is_string_comparison};
use super::query::Query;
use super::text::spliced;

const MAX_COMPARISONS: usize = 4;

/// Returns the string comparisons and searches that would bring the query closer to its goal if their result were zero.
fn decisive<'p>(path: &'p Path, query: &'p Query) -> impl Iterator<Item = &'p Node> {
    let helps = |comparison: &&ExprId| {
        let mut values = query.concrete_values();
        let before = query.goal_distance(&values);
        values[**comparison as usize] = 0;
        query.steps.iter().filter(|id| id > comparison).for_each(|id| query.compute(*id, &mut values));
        query.goal_distance(&values) < before
    };
    let is_on_strings = |id: &&ExprId| {
        is_string_comparison(query.graph.node(**id).op) || query.graph.node(**id).op == Op::Search
    };
    let comparisons = query.steps.iter().rev().filter(is_on_strings).take(MAX_COMPARISONS);
    comparisons.filter(helps).map(|id| path.trace.node(query.sources[*id as usize]))
}

/// Returns inputs in which a compared string is replaced by the other string of a different length, or in which a
/// searched-for string is inserted. Changing single bytes cannot do this.
pub(super) fn copied(path: &Path, query: &Query) -> Vec<Input> {
    let mut inputs = Vec::new();
    for node in decisive(path, query) {
        for (own, other) in [(node.a, node.b), (node.b, node.a)] {
            let (other, is_binary) = (path.trace.list(other), matches!(node.op, Op::MemCmp | Op::Search));
            let Some((skipped, span)) = path.locate(path.trace.list(own)) else { continue };
            let text = if is_binary { path.text(other) } else { path.string(other) };
            if node.op == Op::Search && own == node.a {
                // A searched-for string is usually followed by a value.
                let [end, start] =
                    [span.range.end, span.range.start].map(|at| Span { range: at..at, ..span });
                inputs.extend([
                    spliced(&path.input, &end, &[&text[..], b"1a"].concat()),
                    spliced(&path.input, &start, &text),
                ]);
            } else if let Some(text) = text.get(skipped..) {
                // The program may have added its own text before and after the input's text.
                let suffix = path.string(&path.trace.list(own)[skipped + span.range.len()..]);
                let text = text.strip_suffix(&suffix[..]).unwrap_or(text);
                inputs.extend((text.len() != span.range.len()).then(|| spliced(&path.input, &span, text)));
            }
        }
    }
    inputs
}

/// Returns the constraints on the arguments of a `snprintf` under which its output equals the string that it is
/// compared with.
pub(super) fn printed(path: &Path, query: &Query) -> Option<Vec<Constraint>> {
    let sides = decisive(path, query).flat_map(|node| [(node.a, node.b), (node.b, node.a)]);
    sides.into_iter().find_map(|(own, other)| {
        let first = path.trace.node(*path.trace.list(own).first()?);
        let call =
            path.trace.calls.get(first.a as usize).filter(|_| first.op == Op::BoxOutput && first.c == 0)?;
        call.function.as_ref().filter(|name| name.contains("printf"))?;
        let mut arguments =
            call.arguments.iter().skip(1).skip_while(|it| !matches!(it, BoxArgument::Buffer { .. }));
        let format = path.string(arguments.next()?.expressions());
        let values = scan(&format, &path.string(path.trace.list(other)))?;
        let constraints = arguments.zip(values).filter_map(|pair| match pair {
            (BoxArgument::Integer(expr) | BoxArgument::Float(expr), Some(value)) => Some(Constraint {
                expr: *expr,
                allowed: Allowed::only(value & mask(path.trace.node(*expr).width)),
            }),
            _ => None,
        });
        Some(constraints.collect::<Vec<_>>()).filter(|constraints| !constraints.is_empty())
    })
}

/// Returns the arguments with which a `printf` format produces `text`. An argument that is not a number is `None`.
fn scan(mut format: &[u8], mut text: &[u8]) -> Option<Vec<Option<u64>>> {
    let mut values = Vec::new();
    while let Some((&byte, rest)) = format.split_first().filter(|_| !text.is_empty()) {
        if byte != b'%' || rest.starts_with(b"%") {
            (format, text) = (&rest[usize::from(byte == b'%')..], text.strip_prefix(&[byte])?);
            continue;
        }
        let (flags, rest) = rest.split_at(rest.iter().position(|it| !b"-+ #.0123456789hljzt".contains(it))?);
        let letter = rest[0].to_ascii_lowercase();
        format = &rest[1..];
        let digits = flags.iter().take_while(|it| **it != b'.').filter(|it| it.is_ascii_digit());
        let width = digits
            .fold(0_usize, |width, digit| width.saturating_mul(10).saturating_add((digit - b'0').into()));
        let end = match format.first() {
            _ if letter == b'c' => 1,
            Some(b'%') if width > 0 => width.min(text.len()),
            next => text.iter().skip(1).position(|it| Some(it) == next).map_or(text.len(), |at| at + 1),
        };
        let field = String::from_utf8_lossy(&text[..end]);
        let integer = |radix| {
            i128::from_str_radix(field.trim().trim_start_matches("0x"), radix).ok().map(|it| it as u64)
        };
        values.push(match letter {
            b'c' => Some(text[0].into()),
            b'd' | b'i' | b'u' => Some(integer(10)?),
            b'x' => Some(integer(16)?),
            b'o' => Some(integer(8)?),
            b'e' | b'f' | b'g' => Some(field.trim().parse::<f64>().ok()?.to_bits()),
            _ => None,
        });
        text = &text[end..];
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_text_gives_its_arguments_back() {
        let values = scan(b"%02X%02x %s=%ld%%, %c%.1f", b"C0de key=-7%, x2.5").unwrap();
        assert_eq!(
            values,
            [Some(0xc0), Some(0xde), None, Some(-7_i64 as u64), Some(0x78), Some(2.5_f64.to_bits())]
        );
        assert_eq!(scan(b"id-%d", b"no-7"), None);
    }
}
