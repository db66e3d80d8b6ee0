//! What one line of code reads, writes and calls, judged from its tokens alone.

/// Words of C, C++, Java and Python that name no variable.
const KEYWORDS: &str = "False NULL None True and as assert auto bool boolean break case catch char class const \
    continue def default do double elif else enum except extern false final finally float for goto if in inline \
    int is long new not null nullptr or pass private protected public raise register return self short signed \
    size_t sizeof static struct switch this throw true try union unsigned void volatile while with yield";
const BRANCH_WORDS: [&str; 7] = ["if", "elif", "while", "for", "switch", "assert", "?"];
/// Control flow that can be wrong although it names nothing.
const JUMP_WORDS: [&str; 5] = ["return", "break", "continue", "goto", "raise"];
const ASSIGNMENTS: [&str; 9] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^="];
const OPERATORS: [&str; 16] =
    ["+", "-", "/", "%", "++", "--", "+=", "-=", "<", ">", "<=", ">=", "==", "!=", "&&", "||"];
const PAIRS: [&str; 18] = [
    "->", "++", "--", "==", "!=", "<=", ">=", "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
    "::",
];
/// A longer line is generated or minified, and its first tokens stand for it.
const MAX_TOKENS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Statement<'a> {
    pub(super) uses: Vec<Name<'a>>,
    pub(super) sets: Vec<Name<'a>>,
    pub(super) calls: Vec<&'a str>,
    pub(super) branches: bool,
    pub(super) returns: bool,
    pub(super) has_logic: bool,
    /// It compares, counts or calculates.
    pub(super) computes: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Name<'a> {
    pub(super) text: &'a str,
    pub(super) is_field: bool,
}

impl Name<'_> {
    /// By the custom of every language that is read, a name in capitals never changes.
    pub(super) fn is_constant(self) -> bool {
        self.text.len() > 1 && !self.text.contains(char::is_lowercase)
    }
}

impl<'a> Statement<'a> {
    /// A line whose text is not at hand may do anything.
    pub(super) fn unknown() -> Self {
        Self { has_logic: true, computes: true, ..Self::default() }
    }

    /// `code` has no comments and no string contents. `function` is the one that holds the line.
    pub(super) fn parse(code: &'a str, function: &str) -> Self {
        let tokens = tokens(code);
        if is_header(&tokens, short_name(function)) || opens_in_margin(code, &tokens, function) {
            return Self::default();
        }
        let has = |words: &[&str]| tokens.iter().any(|token| words.contains(token));
        let mut statement = Self {
            branches: has(&BRANCH_WORDS) || has(&["&&", "||"]),
            computes: has(&OPERATORS)
                || tokens.iter().any(|token| token.starts_with(|first: char| first.is_ascii_digit())),
            returns: has(&["return"]),
            ..Self::default()
        };
        for (index, &text) in tokens.iter().enumerate().filter(|(_, token)| is_name(token)) {
            let (before, after) = (&tokens[..index], &tokens[index + 1..]);
            let name = Name { text, is_field: matches!(before.last(), Some(&("." | "->"))) };
            match after.first() {
                Some(&"(") => statement.calls.push(text),
                _ if before.last() == Some(&"goto") => {}
                // A name that another follows is a type.
                Some(next) if is_name(next) => {}
                _ => {
                    if is_written(before, after) {
                        statement.sets.push(name);
                    }
                    statement.uses.push(name);
                }
            }
        }
        statement.has_logic = !statement.uses.is_empty() || !statement.calls.is_empty() || has(&JUMP_WORDS);
        statement
    }
}

/// `ledger::Book::post(int)` and `com.example.Book.post` are both `post` in the source.
pub(super) fn short_name(function: &str) -> &str {
    let plain = inquest_stacktrace::short_name(function);
    plain.rsplit(|character| !is_word_character(character)).find(|part| !part.is_empty()).unwrap_or_default()
}

/// Whether the tokens open the definition of `function`, rather than call it.
pub(super) fn is_header(tokens: &[&str], function: &str) -> bool {
    let Some(position) = tokens.windows(2).position(|pair| pair == [function, "("]) else { return false };
    let is_expression = |token: &&str| {
        matches!(*token, "(" | "=" | "." | "->" | "return" | "new" | "&&" | "||")
            || BRANCH_WORDS.contains(token)
    };
    let opens_python = tokens[..position].contains(&"def");
    let follows_type =
        tokens[..position].last().is_some_and(|token| !matches!(*token, "," | "+" | "-" | "!"));
    let stands_alone = position == 0 && matches!(tokens.last(), Some(&(")" | "{")));
    opens_python
        || ((follows_type || stands_alone)
            && !tokens[..position].iter().any(is_expression)
            && !tokens.contains(&";"))
}

/// Whether this is a header whose type is on the line above, or whose name a macro makes.
fn opens_in_margin(code: &str, tokens: &[&str], function: &str) -> bool {
    // A script's top level, which Python calls `<module>`, has statements in the margin.
    function.starts_with(is_word_character)
        && code.starts_with(is_word_character)
        && matches!(tokens, [name, "(", ..] if is_name(name))
        && !tokens.contains(&";")
}

pub(super) fn tokens(code: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = code.trim_start();
    while let Some(first) = rest.chars().next().filter(|_| tokens.len() < MAX_TOKENS) {
        let length = if is_word_character(first) {
            rest.find(|character| !is_word_character(character)).unwrap_or(rest.len())
        } else {
            PAIRS.iter().find(|pair| rest.starts_with(**pair)).map_or(first.len_utf8(), |pair| pair.len())
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}

pub(super) fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && !KEYWORDS.split(' ').any(|keyword| keyword == token)
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Whether the name between these tokens is assigned, stepped, freed or lent to a call by address.
fn is_written(before: &[&str], after: &[&str]) -> bool {
    let mut depth = 0usize;
    let past_subscripts = after.iter().find(|&&token| {
        let inside = depth > 0 || token == "[";
        depth = (depth + usize::from(token == "[")).saturating_sub(usize::from(token == "]"));
        !inside
    });
    let next = past_subscripts.copied().unwrap_or_default();
    if matches!(next, "." | "->") {
        return false;
    }
    let mut path_start = before;
    while let [rest @ .., _, "." | "->"] = path_start {
        path_start = rest;
    }
    ASSIGNMENTS.contains(&next)
        || matches!(next, "++" | "--")
        || matches!(
            path_start,
            [.., "++" | "--" | "for" | "delete"] | [.., "(" | ",", "&"] | [.., "free", "("]
        )
}
