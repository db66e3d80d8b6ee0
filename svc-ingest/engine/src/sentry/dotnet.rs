//! Extracts a method's name from a signature that Sentry's .NET SDK sends, such as
//! `async Task<(int, string)> Cart.Total(int id)`.

/// Returns the type and the method, without modifiers, return type and parameters. Returns `None` if the signature has
/// no parameter list.
pub(super) fn method_name(signature: &str) -> Option<&str> {
    let (mut depth, mut start, mut previous) = (0usize, 0, ' ');
    for (at, character) in signature.char_indices() {
        match character {
            // Parameters directly follow a name. Any other parenthesis starts a tuple in the return type.
            '(' if depth == 0 && previous != ' ' => return Some(&signature[start..at]),
            '(' if depth == 0 && signature[start..at].contains('.') && is_last_group(&signature[at..]) => {
                return Some(signature[start..at].trim_end());
            }
            '(' | '<' | '[' => depth += 1,
            ')' | '>' | ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 && previous == ' ' => start = at,
            _ => {}
        }
        // Compiler-generated names, such as `<Main>$`, start with an angle bracket.
        if character == '<' && depth == 1 && previous == ' ' {
            start = at;
        }
        previous = character;
    }
    None
}

/// Whether no further parentheses follow these. Mono puts a space before the parameters, so only this tells them apart
/// from a tuple.
fn is_last_group(rest: &str) -> bool {
    rest.split_once(')').is_some_and(|(_, after)| !after.contains('('))
}
