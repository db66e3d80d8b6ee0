//! Deletes old investigations.

use inquest_platform::{Result, Store, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::Investigation;

use crate::records::{self, Bucket, INVESTIGATION_ENTRIES, INVESTIGATIONS, InvestigationEntry, RUNNING};

/// Deletes the finished investigations whose deadlines were before `time`, unless a bucket still needs them.
pub(crate) fn remove_older(store: &Store, txn: &mut Txn, time: u64) -> Result<()> {
    for entry in store.scan_table::<InvestigationEntry>(INVESTIGATION_ENTRIES) {
        let (key, listing) = entry?;
        let (program, id) = ProgramName::parse_child(&listing.investigation, INVESTIGATIONS)?;
        if listing.deadline.seconds < time as i64
            && txn.get::<InvestigationEntry>(&records::row(&program, RUNNING, &id))?.is_none()
            && !is_needed(txn, &program, &id)?
        {
            txn.delete(key);
            txn.delete(records::row(&program, INVESTIGATIONS, &id));
            txn.delete(records::program_of_key(&program, &id));
        }
    }
    Ok(())
}

/// A bucket needs its latest investigation. While the bucket is open, it also needs any that verified a commit.
fn is_needed(txn: &Txn, program: &ProgramName, id: &str) -> Result<bool> {
    let Some(investigation) = txn.get::<Investigation>(&records::row(program, INVESTIGATIONS, id))? else {
        return Ok(false);
    };
    let Some(id) = investigation.bucket.as_ref().and_then(|bucket| records::parse_bucket_id(&bucket.id))
    else {
        return Ok(false);
    };
    let Some(Bucket { record: bucket, .. }) = Bucket::load_following_merge(txn, program, id)? else {
        return Ok(false);
    };
    let is_verified = investigation.verification.is_some_and(|it| it.culprit.is_some());
    Ok(bucket.investigation == investigation.name || (is_verified && bucket.is_open()))
}
