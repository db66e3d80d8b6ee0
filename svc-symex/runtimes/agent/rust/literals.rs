//! Supplies the running test's literals.

use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

static LITERALS: Mutex<Vec<&'static [u8]>> = Mutex::new(Vec::new());

/// Sets the literals. They must be `'static`, so they are leaked; an agent is replaced long before that matters.
pub(crate) fn set(literals: impl Iterator<Item = Vec<u8>>) {
    *LITERALS.lock().unwrap_or_else(PoisonError::into_inner) = literals.map(|it| &*it.leak()).collect();
}

pub fn bytes(position: usize) -> &'static [u8] {
    LITERALS.lock().unwrap_or_else(PoisonError::into_inner)[position]
}

pub fn text(position: usize) -> &'static str {
    std::str::from_utf8(bytes(position)).expect("a string is UTF-8")
}

/// Returns a number. `_like` is a literal, from which the compiler infers the same type as for the original.
#[track_caller]
pub fn number<T: FromStr>(position: usize, _like: T) -> T {
    match text(position).parse() {
        Ok(number) => number,
        Err(_) => panic!("the literal is out of its type's range"),
    }
}
