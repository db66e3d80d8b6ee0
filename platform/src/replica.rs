//! How programs are divided among a service's replicas.

use std::{fmt, str::FromStr};

use inquest_proto::names::ProgramName;

use crate::{Error, Result};

/// The number of partitions. It can never change, because every stored key and report subject contains a partition.
pub(crate) const PARTITIONS: u8 = 64;
/// The supported numbers of replicas, other than one. Each number has a token in the subjects of reports.
const COUNTS: [u8; 8] = [2, 3, 4, 5, 6, 7, 8, 16];
const MAX_COUNT: u64 = 16;

/// One of a service's processes. It owns the partitions for which `partition % count == ordinal`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Replica {
    ordinal: u8,
    count: u8,
}

/// The partition that holds a program's state.
pub(crate) fn partition(program: &ProgramName) -> u8 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(program.project().id().as_bytes());
    hasher.update(&[0xff]);
    hasher.update(program.id().as_bytes());
    (hasher.finalize() % u32::from(PARTITIONS)) as u8
}

/// The end of a report's subject: the partition, and then its owner for each supported number of replicas. So a sender
/// need not know the number of replicas, and a replica selects its work with a single filter, which is all that NATS
/// 2.9 supports.
pub(crate) fn subject_tokens(partition: u8) -> String {
    COUNTS.iter().fold(partition.to_string(), |tokens, count| format!("{tokens}.{}", partition % count))
}

impl Replica {
    pub const SINGLE: Self = Self { ordinal: 0, count: 1 };

    pub fn new(ordinal: u32, count: u32) -> Result<Self> {
        match u8::try_from(count) {
            Ok(known) if known == 1 || COUNTS.contains(&known) => match ordinal < count {
                true => Ok(Self { ordinal: ordinal as u8, count: known }),
                false => {
                    Err(Error::Invalid(format!("the ordinal {ordinal} is not below the {count} replicas")))
                }
            },
            _ => Err(Error::Invalid(format!("a service can have 1 to 8 replicas, or 16, but not {count}"))),
        }
    }

    pub fn ordinal(self) -> u32 {
        self.ordinal.into()
    }

    pub fn count(self) -> u32 {
        self.count.into()
    }

    /// Whether this is the first replica, which owns the data that belongs to a whole project.
    pub fn is_first(self) -> bool {
        self.ordinal == 0
    }

    pub(crate) fn owner(self, partition: u8) -> u32 {
        (partition % self.count).into()
    }

    /// Whether this replica holds the program's state.
    pub fn holds(self, program: &ProgramName) -> bool {
        self.owns(partition(program))
    }

    pub(crate) fn owns(self, partition: u8) -> bool {
        self.owner(partition) == self.ordinal()
    }

    /// A filter that matches the [`subject_tokens`] of this replica's partitions, or `None` if there is only one
    /// replica.
    pub(crate) fn subject_filter(self) -> Option<String> {
        let token = |count: &u8| if *count == self.count { self.ordinal.to_string() } else { "*".into() };
        (self.count > 1).then(|| COUNTS.iter().fold("*".into(), |all, it| format!("{all}.{}", token(it))))
    }

    /// A number above `floor` that no other replica can generate, so that the replicas' states can be merged.
    pub(crate) fn number_after(self, floor: u64) -> u64 {
        (floor / MAX_COUNT + 1) * MAX_COUNT + u64::from(self.ordinal)
    }

    /// Like [`Replica::number_after`], but the numbers of all replicas also increase with time.
    pub(crate) fn time_ordered_number(self, floor: u64) -> u64 {
        let since_1970 = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.number_after(floor.max(since_1970.as_micros() as u64 * MAX_COUNT))
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.ordinal, self.count)
    }
}

impl FromStr for Replica {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (ordinal, count) = text.split_once(" of ").ok_or(())?;
        Self::new(ordinal.parse().map_err(drop)?, count.parse().map_err(drop)?).map_err(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_matches_exactly_the_partitions_of_its_replica() {
        for count in COUNTS.map(u32::from) {
            for replica in (0..count).map(|ordinal| Replica::new(ordinal, count).unwrap()) {
                let filter = replica.subject_filter().unwrap();
                for partition in 0..PARTITIONS {
                    let subject = subject_tokens(partition);
                    let mut pairs = filter.split('.').zip(subject.split('.'));
                    assert_eq!(pairs.all(|(a, b)| a == "*" || a == b), replica.owns(partition));
                }
            }
        }
        assert_eq!(subject_tokens(17), "17.1.2.1.2.5.3.1.1");
    }

    #[test]
    fn an_impossible_replica_is_refused() {
        for (ordinal, count) in [(0, 0), (3, 3), (0, 9), (0, 257)] {
            assert!(Replica::new(ordinal, count).is_err());
        }
    }
}
