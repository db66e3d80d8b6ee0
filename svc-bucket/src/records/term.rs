//! The index from a search term to the variants whose reports had it.

use inquest_bucket_engine::stats::{Occurrence, Term};
use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::Key;
use inquest_proto::names::ProgramName;

pub(crate) const TERM_ENTRIES: &str = "sightings";

/// Records that a report of a variant had a term.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct TermEntry {
    #[prost(fixed64, tag = "1")]
    variant: u64,
    /// Used if the variant has been given a new id since.
    #[prost(fixed64, tag = "2")]
    bucket: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) time: u64,
    /// The fields of the latest report's [`Occurrence`].
    #[prost(fixed32, tag = "4")]
    environment: u32,
    #[prost(fixed32, tag = "5")]
    event_time: u32,
    #[prost(fixed32, tag = "6")]
    sender: u32,
    #[prost(fixed64, tag = "7")]
    term: u64,
}

impl TermEntry {
    pub(crate) fn new(
        term: Term,
        variant: VariantId,
        bucket: BucketId,
        occurrence: Occurrence,
        now: u64,
    ) -> Self {
        let Occurrence { environment, time: event_time, sender } = occurrence;
        Self {
            variant: variant.0,
            bucket: bucket.0,
            time: now,
            environment,
            event_time,
            sender,
            term: term.0,
        }
    }

    /// The key prefix of a term's entries. A term has one entry for each variant and environment.
    pub(crate) fn prefix(program: &ProgramName, term: Term) -> Key {
        Key::new(program, TERM_ENTRIES).number(term.0)
    }

    pub(crate) fn key(&self, program: &ProgramName) -> Key {
        Self::prefix(program, self.term()).number(self.variant).number(self.environment.into())
    }

    pub(crate) fn term(&self) -> Term {
        Term(self.term)
    }

    pub(crate) fn variant(&self) -> VariantId {
        VariantId(self.variant)
    }

    pub(crate) fn bucket(&self) -> BucketId {
        BucketId(self.bucket)
    }

    pub(crate) fn occurrence(&self) -> Occurrence {
        Occurrence { environment: self.environment, time: self.event_time, sender: self.sender }
    }
}

/// The term for a user. Its key, like that of [`report_term`], has a character that no attribute's key can have.
pub(crate) fn user_term(hash: u64) -> Term {
    Term::of("\0user", &hash.to_string())
}

pub(crate) fn report_term(id: &str) -> Term {
    Term::of("\0report", id)
}
