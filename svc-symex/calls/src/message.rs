//! Compares the message of a test's exception with the reported message.

/// The words of a message's first line. Addresses are omitted, because they differ in every run.
pub(crate) fn words(message: &str) -> Vec<&str> {
    let words =
        message.lines().next().unwrap_or_default().split(|it: char| !it.is_alphanumeric() && it != '_');
    // A class that a test defines has the test's function and `<locals>` in its name.
    let mut words: Vec<&str> = words.filter(|word| !word.is_empty() && !word.starts_with("0x")).collect();
    while let Some(at) = words.iter().position(|word| *word == "locals").filter(|at| *at > 0) {
        words.drain(at - 1..=at);
    }
    words
}

/// The fraction of words that two messages have in common, which is 1 for equivalent messages.
pub(crate) fn similarity(reported: &str, found: &str) -> f64 {
    let (reported, found) = (words(reported), words(found));
    // A runtime may add a suggestion to the message that it prints, and a report may lack the message.
    if reported.is_empty() || reported == found || (found.len() > 3 && reported.starts_with(&found)) {
        return 1.0;
    }
    let common = reported.iter().filter(|word| found.contains(word)).count();
    common.min(found.len()) as f64 / (reported.len().max(found.len()) + 1) as f64
}

/// The words in which two messages differ, as pairs of the found word and the reported word.
pub(crate) fn differences<'m>(reported: &'m str, found: &'m str) -> Vec<(&'m str, &'m str)> {
    let (reported, found) = (words(reported), words(found));
    let missing = reported.iter().filter(|word| !found.contains(word));
    found.iter().filter(|word| !reported.contains(word)).copied().zip(missing.copied()).collect()
}

/// Whether two messages can have the same cause. They may name different data, but not different types: a `None` and a
/// number reach the same line for different reasons.
pub(crate) fn are_compatible(reported: &str, found: &str, is_type: impl Fn(&str) -> bool) -> bool {
    let (ours, theirs) = (words(reported), words(found));
    let has_own_type = |one: &[&str], other: &[&str]| one.iter().any(|it| is_type(it) && !other.contains(it));
    let has_same_form = inquest_stacktrace::message_pattern(reported.lines().next().unwrap_or_default())
        == inquest_stacktrace::message_pattern(found.lines().next().unwrap_or_default());
    let similarity = similarity(reported, found);
    similarity == 1.0
        || ((has_same_form || similarity >= 0.6)
            && !has_own_type(&ours, &theirs)
            && !has_own_type(&theirs, &ours))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_may_differ_in_data_but_not_in_types() {
        let agree =
            |reported, found| are_compatible(reported, found, |word| ["NoneType", "int"].contains(&word));
        assert!(agree("no such table: 'orders'", "no such table: 'a'"));
        assert!(agree(
            "'NoneType' object has no attribute 'id'. Did you mean: 'x'?",
            "'NoneType' object has no attribute 'id'"
        ));
        assert!(agree("main.<locals>.Job is at 0x7f01", "test_job.<locals>.Job is at 0x7e02"));
        assert!(!agree("'NoneType' object has no attribute 'id'", "'int' object has no attribute 'id'"));
        assert!(!agree("list index out of range", "pop from empty list"));
        assert_eq!(differences("no table orders in shop", "no table a in shop"), [("a", "orders")]);
    }
}
