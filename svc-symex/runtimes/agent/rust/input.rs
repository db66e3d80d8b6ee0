//! Reads a test's literals from standard input, for the concolic engine. It is compiled as a module of the test.
//!
//! The input has eight bytes for each number, followed by the text. The program exits on input that no literal could
//! represent.

use std::convert::TryFrom;
use std::io::Read;
use std::process::exit;
use std::sync::OnceLock;

const NUMBER_BYTES: usize = 8;

fn input() -> &'static [u8] {
    static INPUT: OnceLock<Vec<u8>> = OnceLock::new();
    INPUT.get_or_init(|| {
        let mut bytes = Vec::with_capacity(1024);
        let _ = std::io::stdin().read_to_end(&mut bytes);
        bytes
    })
}

/// Reads a number. `_like` is the original literal, from which the compiler infers the type.
pub fn number<T: TryFrom<u64>>(position: usize, _like: T) -> T {
    let bytes = input().get(position * NUMBER_BYTES..(position + 1) * NUMBER_BYTES);
    let number = bytes.and_then(|bytes| <[u8; NUMBER_BYTES]>::try_from(bytes).ok()).map(u64::from_le_bytes);
    number.and_then(|number| T::try_from(number).ok()).unwrap_or_else(|| exit(0))
}

/// Reads the text, which follows `numbers` numbers.
pub fn text(numbers: usize) -> &'static str {
    let bytes = input().get(numbers * NUMBER_BYTES..);
    bytes.and_then(|bytes| std::str::from_utf8(bytes).ok()).unwrap_or_else(|| exit(0))
}
