//! Applies a change to many buckets, in small transactions so that reports do not have to wait.

use inquest_bucket_engine::BucketId;
use inquest_platform::{Error, Result, Txn};

use super::{Followups, UnitOfWork, commit};
use crate::Service;
use crate::ranking::Ids;

const BUCKETS_PER_TRANSACTION: usize = 200;

type Visitor = fn(&Service, &mut UnitOfWork, &mut Txn, &mut Followups, BucketId) -> Result<()>;

/// Calls `visitor` for each of the buckets that has not been deleted or merged away in the meantime.
pub(crate) async fn visit(service: &Service, buckets: Ids, visitor: Visitor) -> Result<()> {
    for (program, ids) in buckets {
        for ids in ids.chunks(BUCKETS_PER_TRANSACTION) {
            let (program, ids) = (program.clone(), ids.to_vec());
            let step = move |service: &Service, txn: &mut Txn| {
                let mut work = UnitOfWork::open(txn, &program, service.now())?;
                let mut followups = Followups::default();
                for id in ids {
                    if work.resolve(txn, id)? == Some(id) {
                        visitor(service, &mut work, txn, &mut followups, id)?;
                    }
                }
                commit(service, txn, work, followups)
            };
            match service.write(step).await {
                Err(error @ Error::Corrupt(_)) => {
                    tracing::error!(%error, "some buckets could not be updated")
                }
                result => result?,
            }
        }
    }
    Ok(())
}
