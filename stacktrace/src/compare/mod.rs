//! Decides whether two failures are the same bug.
//!
//! The two failures often come from different compilers, machines or commits. The caller knows which frames belong to
//! the program and how their lines correspond, and uses that knowledge to reduce each trace to a [`Failure`].

mod comparison;
mod failure;
mod stacks;

pub use comparison::{Comparison, Match};
pub use failure::{Call, Failure};

use crate::FaultKind;

/// Compares a failure that was found with the one that was expected.
pub fn compare(expected: &Failure, found: &Failure) -> Comparison {
    use FaultKind::{BadAccess, Hang, StackOverflow};
    let stacks = match (&expected.fault, &found.fault) {
        (Hang, Hang) => return stacks::compare_hangs(expected, found),
        (BadAccess | StackOverflow, StackOverflow) => return stacks::compare_recursions(expected, found),
        _ => stacks::compare(expected, found),
    };
    match compare_kinds(&expected.fault, &found.fault) {
        Match::Unrelated => Comparison::unrelated(found.to_string()),
        Match::Similar if stacks.level == Match::Same => {
            Comparison::similar(format!("{found}, in place of {}", expected.kind))
        }
        Match::Similar | Match::Same => stacks,
    }
}

fn compare_kinds(expected: &FaultKind, found: &FaultKind) -> Match {
    use FaultKind::*;
    match (expected, found) {
        // A hang never matches a crash.
        (Hang, _) | (_, Hang) => Match::Unrelated,
        _ if expected == found => Match::Same,
        (Unknown, _) => Match::Same,
        (UnclassifiedMemory, BadAccess | Checked(_)) | (Checked(_), UnclassifiedMemory) => Match::Same,
        // How a bad access fails depends on the build, and on whether a sanitizer is enabled.
        (BadAccess | Checked(_), BadAccess | Checked(_) | UnclassifiedMemory) => Match::Similar,
        // The C library aborts on some of the memory errors that a sanitizer reports by name.
        (Abort, Checked(_)) | (Checked(_), Abort) => Match::Similar,
        _ => Match::Unrelated,
    }
}

/// Returns a message without its numbers and quoted values, which vary with the input.
pub fn message_pattern(message: &str) -> String {
    let (mut pattern, mut quote, mut previous) = (String::new(), None, ' ');
    for character in crate::fault::without_bound(message).chars() {
        match (quote, character) {
            (Some(open), _) => quote = (character != open).then_some(open),
            (None, '\'' | '"' | '`') if !previous.is_alphanumeric() => quote = Some(character),
            (None, _) => pattern.push(character),
        }
        previous = character;
    }
    let words = pattern.split(|character: char| !character.is_alphanumeric() && character != '_');
    let words = words.filter(|word| word.starts_with(|first: char| !first.is_ascii_digit()));
    words.collect::<Vec<_>>().join(" ")
}
