//! The gRPC services.

mod buckets;
mod investigations;

pub(crate) use buckets::Buckets;
use inquest_platform::{Caller, Store, not_found};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::token::Scope;
pub(crate) use investigations::Investigations;
use tonic::Status;

use crate::records;

/// A stored resource that the caller may use.
struct Resource<M> {
    program: ProgramName,
    id: String,
    record: M,
}

/// Loads a bucket or an investigation by a name whose program may be `-`.
fn find<M: prost::Message + Default>(
    store: &Store,
    (caller, scope): (&Caller, Scope),
    collection: &str,
    name: &str,
) -> Result<Resource<M>, Status> {
    let (programs, id) = Programs::parse_child(name, collection)?;
    caller.may(scope, programs.project())?;
    let missing = || not_found(collection.trim_end_matches('s'), name);
    let program = records::owner(store, programs, collection, &id)?.ok_or_else(missing)?;
    let record = store.get(&records::row(&program, collection, &id))?.ok_or_else(missing)?;
    Ok(Resource { program, id, record })
}
