//! Keys of the store. Each starts with its program's partition, so that a partition can be moved whole.

use inquest_proto::names::{ProgramName, Programs};

/// Fixed for good: it is part of every stored key and of the subjects of reports.
const PARTITIONS: u8 = 64;
/// Holds what belongs to a replica and not to a program.
const LOCAL: u8 = 0xff;
/// Ends each text, which makes no text a prefix of another. UTF-8 never holds this byte.
const END: u8 = 0xff;

/// The partition that holds a program's state.
pub(crate) fn partition(program: &ProgramName) -> u8 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(program.project().id().as_bytes());
    hasher.update(&[END]);
    hasher.update(program.id().as_bytes());
    (hasher.finalize() % u32::from(PARTITIONS)) as u8
}

/// The key of a record, or the start that several keys share.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub(super) Vec<u8>);

impl Key {
    /// The start of a program's keys in a table.
    pub fn new(program: &ProgramName, table: &str) -> Self {
        Self(vec![partition(program)]).text(table).text(program.project().id()).text(program.id())
    }

    pub(crate) fn local(table: &str) -> Self {
        Self(vec![LOCAL]).text(table)
    }

    pub(super) fn of_table(table: &str) -> impl Iterator<Item = Self> {
        (0..PARTITIONS).map(|partition| Self(vec![partition]).text(table))
    }

    pub(super) fn of_programs(programs: &Programs, table: &str) -> Vec<Self> {
        match programs {
            Programs::One(program) => vec![Self::new(program, table)],
            Programs::All(project) => Self::of_table(table).map(|key| key.text(project.id())).collect(),
        }
    }

    /// The first key after all that start with this one.
    pub(super) fn successor(&self) -> Option<Vec<u8>> {
        let mut next = self.0[..=self.0.iter().rposition(|byte| *byte < u8::MAX)?].to_vec();
        *next.last_mut()? += 1;
        Some(next)
    }

    #[must_use]
    pub fn text(mut self, part: &str) -> Self {
        self.0.extend_from_slice(part.as_bytes());
        self.0.push(END);
        self
    }

    /// Numbers sort in their natural order.
    #[must_use]
    pub fn number(mut self, part: u64) -> Self {
        self.0.extend_from_slice(&part.to_be_bytes());
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_of_a_key_is_fixed() {
        let program = ProgramName::parse("projects/shop/programs/ledger").unwrap();
        let key = Key::new(&program, "t").text("a").number(258);
        assert_eq!(key.0[0], 16);
        assert_eq!(&key.0[1..], b"t\xffshop\xffledger\xffa\xff\0\0\0\0\0\0\x01\x02");
    }
}
