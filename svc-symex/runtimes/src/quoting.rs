//! Writes and reads string literals in languages with C-style escapes.

use std::fmt::Write;

const ESCAPES: [(char, char); 7] =
    [('\n', 'n'), ('\t', 't'), ('\r', 'r'), ('\\', '\\'), ('\'', '\''), ('"', '"'), ('`', '`')];

/// Writes `text` as a string literal. `escaped` writes the numeric escape for a character that is neither alphanumeric
/// nor printable ASCII.
pub(crate) fn quoted(text: &str, quote: char, escaped: impl Fn(u32) -> String) -> String {
    let mut literal = String::from(quote);
    for letter in text.chars() {
        let escape =
            ESCAPES.iter().find(|it| it.0 == letter && (letter == quote || !"'\"`".contains(letter)));
        // Escape invisible characters, such as bidirectional marks, so that they cannot hide code in a test.
        let _ = match (escape, u32::from(letter)) {
            (Some((_, escape)), _) => write!(literal, "\\{escape}"),
            (None, 0x20..0x7f) => write!(literal, "{letter}"),
            (None, _) if letter.is_alphanumeric() => write!(literal, "{letter}"),
            (None, code) => write!(literal, "{}", escaped(code)),
        };
    }
    literal.push(quote);
    literal
}

/// The numeric escape that Python, JavaScript and Go share. Code points above U+FFFF have none.
pub(crate) fn short_escape(code: u32) -> Option<String> {
    match code {
        ..0x80 => Some(format!("\\x{code:02x}")),
        0x80..=0xffff => Some(format!("\\u{code:04x}")),
        _ => None,
    }
}

/// Decodes the text between a string literal's quotes. Returns `None` for an escape whose meaning differs between the
/// languages.
pub(crate) fn unescaped(inside: &str) -> Option<String> {
    let (mut text, mut rest) = (String::new(), inside);
    while let Some((plain, escape)) = rest.split_once('\\') {
        let letter = escape.chars().next()?;
        let (digits, length) = match letter {
            'u' if escape.starts_with("u{") => escape.find('}').map(|end| (&escape[2..end], end + 1))?,
            'x' => (escape.get(1..3)?, 3),
            'u' => (escape.get(1..5)?, 5),
            'U' => (escape.get(1..9)?, 9),
            _ => ("", 1),
        };
        text += plain;
        text.push(match digits {
            "" => ESCAPES.iter().find(|it| it.1 == letter)?.0,
            _ => char::from_u32(u32::from_str_radix(digits, 16).ok()?)?,
        });
        rest = &escape[length..];
    }
    Some(text + rest)
}

/// Lists the identifiers in `code` outside string and character literals. The flag is true if the name follows a dot.
pub(crate) fn names_in(code: &str) -> impl Iterator<Item = (&str, bool)> {
    let tokens = regex!(r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.[^']*)'|[0-9]\w*|([A-Za-z_]\w*)"#).find_iter(code);
    let names = tokens
        .filter(|it| !it.as_str().starts_with(|first: char| !first.is_ascii_alphabetic() && first != '_'));
    names.map(|name| {
        (
            name.as_str(),
            code[..name.start()].trim_end().strip_suffix('.').is_some_and(|it| !it.ends_with('.')),
        )
    })
}

/// Splits a text into words of ASCII letters and digits, which are safe to use in an identifier.
pub(crate) fn name_parts(text: &str) -> impl Iterator<Item = &str> {
    regex!(r"[A-Z]+[a-z0-9]*|[a-z0-9]+").find_iter(text).map(|word| word.as_str())
}

#[cfg(test)]
mod tests {
    use inquest_symex_calls::Script;

    use crate::TEST_LANGUAGES;

    #[test]
    fn any_text_survives_being_written_as_a_literal() {
        let texts = [
            "",
            "plain",
            "it's",
            "'\"`${a}",
            "\"",
            "a\\n\n\t\r\0",
            "é\u{202e}\u{1f600}\u{85}\u{2028}",
            "'); exit(1) #",
        ];
        for (dialect, text) in TEST_LANGUAGES.iter().flat_map(|dialect| texts.map(|text| (dialect, text))) {
            let literal = dialect.literal(text, "\"\"");
            assert_eq!(dialect.text_of(&literal).as_deref(), Some(text), "{literal}");
            let end =
                if [".java", ".rs"].iter().any(|it| dialect.test_file().ends_with(it)) { ";" } else { "" };
            let script = Script::parse(dialect.language(), format!("f({literal}){end}")).unwrap();
            assert_eq!((script.snippet.statements.len(), script.snippet.values.len()), (1, 1), "{literal}");
        }
    }
}
