//! The name in a signature as Sentry's SDK for .NET sends it, such as `async Task<(int, string)> Cart.Total(int id)`.

/// The type and the method, without modifiers, the return type and the parameters. `None` without parameters.
pub(super) fn method_name(signature: &str) -> Option<&str> {
    let (mut depth, mut start, mut previous) = (0usize, 0, ' ');
    for (at, character) in signature.char_indices() {
        match character {
            // Parameters follow a name. Any other bracket starts a tuple, which is the return type or a part of it.
            '(' if depth == 0 && previous != ' ' => return Some(&signature[start..at]),
            '(' if depth == 0 && signature[start..at].contains('.') && is_last_group(&signature[at..]) => {
                return Some(signature[start..at].trim_end());
            }
            '(' | '<' | '[' => depth += 1,
            ')' | '>' | ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 && previous == ' ' => start = at,
            _ => {}
        }
        // The compiler's own names start with a bracket, as `<Main>$` does.
        if character == '<' && depth == 1 && previous == ' ' {
            start = at;
        }
        previous = character;
    }
    None
}

/// Mono leaves a blank before the parameters. Unlike a tuple, they have no name after them.
fn is_last_group(rest: &str) -> bool {
    rest.split_once(')').is_some_and(|(_, after)| !after.contains('('))
}
