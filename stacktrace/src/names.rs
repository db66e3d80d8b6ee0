//! Finds in a frame's name the word that the source code has.

/// What compilers append to the name of a function's copy or part.
const SUFFIXES: [&str; 8] = ["part", "isra", "constprop", "cold", "lto_priv", "localalias", "llvm", "__uniq"];

/// A function's own name, without its class, package, type arguments or a compiler's suffix. A closure has the
/// name of the function around it.
pub fn short_name(function: &str) -> &str {
    if let Some((_, around)) = function.split_once(">b__").and_then(|(start, _)| start.rsplit_once('<')) {
        return around;
    }
    // The linker adds `@plt` or a symbol's version.
    let function =
        function.split_once('@').map_or(function, |(name, _)| if name.is_empty() { function } else { name });
    let (mut name, mut start, mut depth) = ("", 0, 0usize);
    for (at, character) in function.char_indices().chain([(function.len(), '.')]) {
        if !"(<[{)>]}.: #".contains(character) {
            continue;
        }
        let word = &function[std::mem::replace(&mut start, at + 1)..at];
        if depth == 0 && !is_generated(word) {
            name = word;
        }
        depth = (depth + usize::from("(<[{".contains(character)))
            .saturating_sub(usize::from(")>]}".contains(character)));
    }
    name
}

/// Go calls its closures `func1`, `func2` and so on.
fn is_generated(word: &str) -> bool {
    let number = word.strip_prefix("func").filter(|number| !number.is_empty()).unwrap_or(word);
    number.bytes().all(|byte| byte.is_ascii_digit()) || SUFFIXES.contains(&word) || word == "const"
}
