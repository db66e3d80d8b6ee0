//! Writes any text as a string of a language with C's escapes, and reads such strings.

use std::fmt::Write;

const ESCAPES: [(char, char); 7] =
    [('\n', 'n'), ('\t', 't'), ('\r', 'r'), ('\\', '\\'), ('\'', '\''), ('"', '"'), ('`', '`')];

/// `escaped` writes any other character than a letter, a digit or a sign of ASCII, by its number.
pub(crate) fn quoted(text: &str, quote: char, escaped: impl Fn(u32) -> String) -> String {
    let mut literal = String::from(quote);
    for letter in text.chars() {
        let escape =
            ESCAPES.iter().find(|it| it.0 == letter && (letter == quote || !"'\"`".contains(letter)));
        // Marks that change the direction of text, and the like, must not hide in a test.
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

/// The escape that Python, JavaScript and Go have in common. There is none beyond four hexadecimal digits.
pub(crate) fn short_escape(code: u32) -> Option<String> {
    match code {
        ..0x80 => Some(format!("\\x{code:02x}")),
        0x80..=0xffff => Some(format!("\\u{code:04x}")),
        _ => None,
    }
}

/// The text of what stands between a string's quotes. There is none for an escape that the languages read differently.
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

/// The names in some code, outside its strings and characters. Each comes with whether a dot stands before it.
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

/// The words of a text, with only ASCII letters and digits, so that any text gives valid parts of a name.
pub(crate) fn name_parts(text: &str) -> impl Iterator<Item = &str> {
    regex!(r"[A-Z]+[a-z0-9]*|[a-z0-9]+").find_iter(text).map(|word| word.as_str())
}

#[cfg(test)]
mod tests {
    use inquest_symex_calls::Script;

    use crate::SCRIPTING;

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
        for (dialect, text) in SCRIPTING.iter().flat_map(|dialect| texts.map(|text| (dialect, text))) {
            let literal = dialect.literal(text, "\"\"");
            assert_eq!(dialect.text_of(&literal).as_deref(), Some(text), "{literal}");
            let end =
                if [".java", ".rs"].iter().any(|it| dialect.test_file().ends_with(it)) { ";" } else { "" };
            let script = Script::parse(dialect.language(), format!("f({literal}){end}")).unwrap();
            assert_eq!((script.snippet.statements.len(), script.snippet.values.len()), (1, 1), "{literal}");
        }
    }
}
