//! The facts, other than the line, that distinguish two exceptions raised in the same function.

use inquest_stacktrace::Trace;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::hash::{Hasher, hash_name};
use crate::messages;
use crate::reason::Caught;
use crate::rules::Runtime;

/// The runtimes' built-in errors whose messages quote identifiers rather than data.
const KINDS_THAT_QUOTE_CODE: [&str; 10] = [
    "AttributeError",
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
    "NoMethodError",
    "NullPointerException",
    "java.lang.NullPointerException",
    "ReferenceError",
    "TypeError",
    "UnboundLocalError",
];
/// A message with fewer fixed words is too short to be called unrelated to another.
const MIN_WORDS: u32 = 3;
/// Unrelated messages have at most one in this many of their words in common.
const UNRELATED_SHARE: u32 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RaiseSite {
    /// The text of the blamed line.
    pub(crate) source: Option<u32>,
    /// The identifiers that the message quotes.
    pub(crate) names: Option<u32>,
    /// The directory of the blamed script, because many scripts have names such as `views.py` and `index.js`.
    pub(crate) directory: Option<u32>,
    /// A Bloom filter with one bit for each fixed word of the message.
    words: u128,
    pub(crate) caught: Option<Caught>,
}

impl RaiseSite {
    pub(crate) fn of(runtime: Runtime, trace: &Trace, blamed: &Call) -> RaiseSite {
        let source = trace.context.of_frame(0, blamed.position).and_then(|it| it.source.lines().next());
        let is_script = matches!(runtime, Runtime::Python | Runtime::Node | Runtime::Ruby | Runtime::Php);
        let bit = |word: &&str| 1u128 << (Hasher::default().text(word).finish() % u64::from(u128::BITS));
        RaiseSite {
            source: source.and_then(|line| hash_name(line.trim())),
            names: quoted_names(trace),
            directory: directory(&blamed.frame.file).filter(|_| is_script).and_then(hash_name),
            words: messages::fixed_words(&trace.message).iter().fold(0, |bits, word| bits | bit(word)),
            caught: Caught::of(trace),
        }
    }

    /// Whether the messages have almost no words in common. Different data in the same sentence would not cause that.
    pub(crate) fn has_unrelated_words(&self, other: &RaiseSite) -> bool {
        let (this, that) = (self.words, other.words);
        this.count_ones().min(that.count_ones()) >= MIN_WORDS
            && (this & that).count_ones() * UNRELATED_SHARE <= (this | that).count_ones()
    }

    /// Whether two handlers caught different failures, from different lines.
    pub(crate) fn has_different_cause(&self, other: &RaiseSite) -> bool {
        let both = self.caught.zip(other.caught);
        both.is_some_and(|(this, that)| this.lines_above != that.lines_above && this.message != that.message)
    }
}

fn quoted_names(trace: &Trace) -> Option<u32> {
    let line = trace.message.lines().next().filter(|_| KINDS_THAT_QUOTE_CODE.contains(&&*trace.kind))?;
    let quoted = line.split(['"', '\'', '`']).skip(1).step_by(2);
    hash_name(&quoted.filter(|name| !name.contains(|c: char| c.is_ascii_digit())).collect::<String>())
}

/// The name of a file's directory. A name with a digit is ignored, because it may change with each release. A name in
/// brackets is a route parameter, and is skipped.
fn directory(file: &str) -> Option<&str> {
    let name = file.rsplit(['/', '\\']).skip(1).find(|name| !name.starts_with('['))?;
    (!name.contains(|c: char| c.is_ascii_digit())).then_some(name)
}
