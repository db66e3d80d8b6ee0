//! Keys of the store. Each starts with its program's partition, so that a partition can be moved whole.

use inquest_proto::names::{ProgramName, Programs, ProjectName};

use crate::replica::{PARTITIONS, partition};

/// The first byte of the keys of project-wide tasks, which every replica runs.
const PROJECT_TASKS: u8 = 0xfd;
/// The first byte of the keys of a project's records, of which every replica has a copy.
const PROJECT_RECORDS: u8 = 0xfe;
/// The first byte of the keys that belong to a single replica.
const LOCAL: u8 = 0xff;
/// The terminator of each text in a key, so that no text is a prefix of another. UTF-8 never contains this byte.
const END: u8 = 0xff;

/// The owner of a record.
pub(crate) enum Owner {
    Partition(u8),
    ProjectTasks,
    ProjectRecords,
    Replica,
}

/// The key of a record, or a prefix of several keys.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub(crate) Vec<u8>);

impl Key {
    /// The prefix of a program's keys in a table.
    pub fn new(program: &ProgramName, table: &str) -> Self {
        Self::in_partition(partition(program), table).text(program.project().id()).text(program.id())
    }

    /// Like [`Key::new`], in a table that [`Store::scan_index`](super::Store::scan_index) searches by `term`.
    pub fn in_index(program: &ProgramName, table: &str, term: &str) -> Self {
        Self::in_partition(partition(program), table)
            .text(program.project().id())
            .text(term)
            .text(program.id())
    }

    /// The prefix of a project's keys in a table of which every replica has a copy.
    pub fn of_project(project: &ProjectName, table: &str) -> Self {
        Self::in_partition(PROJECT_RECORDS, table).text(project.id())
    }

    pub(crate) fn of_project_tasks(project: &ProjectName, table: &str) -> Self {
        Self::in_partition(PROJECT_TASKS, table).text(project.id())
    }

    pub(crate) fn local(table: &str) -> Self {
        Self::in_partition(LOCAL, table)
    }

    pub(crate) fn in_partition(partition: u8, table: &str) -> Self {
        Self(vec![partition]).text(table)
    }

    pub(crate) fn owner(&self) -> Owner {
        match self.0.first() {
            Some(&partition) if partition < PARTITIONS => Owner::Partition(partition),
            Some(&PROJECT_TASKS) => Owner::ProjectTasks,
            Some(&PROJECT_RECORDS) => Owner::ProjectRecords,
            _ => Owner::Replica,
        }
    }

    /// Prefixes that cover all keys of these programs. For all programs, they also cover the project's own keys.
    pub(crate) fn ranges_of(programs: &Programs) -> Vec<Self> {
        match programs {
            Programs::One(program) => vec![Self(vec![partition(program)])],
            Programs::All(_) => (0..PARTITIONS)
                .chain([PROJECT_TASKS, PROJECT_RECORDS])
                .map(|first| Self(vec![first]))
                .collect(),
        }
    }

    /// The key's table, project and further texts. Parts after the program may not be text.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.0.get(1..).unwrap_or_default().split(|byte| *byte == END)
    }

    pub(super) fn of_table(table: &str) -> impl Iterator<Item = Self> {
        (0..PARTITIONS).chain([PROJECT_TASKS]).map(|partition| Self::in_partition(partition, table))
    }

    pub(super) fn of_programs(programs: &Programs, table: &str) -> Vec<Self> {
        match programs {
            Programs::One(program) => vec![Self::new(program, table)],
            Programs::All(project) => Self::of_table(table).map(|key| key.text(project.id())).collect(),
        }
    }

    /// The first key after all keys that start with this key.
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

    /// The prefix of the keys whose next text begins with `start`.
    pub(crate) fn text_starting_with(mut self, start: &str) -> Self {
        self.0.extend_from_slice(start.as_bytes());
        self
    }

    /// Appends a number. Numbers sort in their natural order.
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
