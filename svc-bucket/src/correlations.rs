//! Compares a bucket's machines with the program's other machines.

use std::cmp::Reverse;

use inquest_bucket_engine::VariantId;
use inquest_bucket_engine::stats::{Comparison, Profile};
use inquest_platform::{ArchivePosition, Error, Result, Txn, blocking};
use inquest_proto::names::ProgramName;

use crate::Service;
use crate::buckets::{Followups, UnitOfWork, alerts, commit};
use crate::records::{Bucket, Program, Stored, Variant};

/// Bounds the time that one round spends on correlations.
const COMPARISONS_PER_ROUND: usize = 20;

/// The packed profiles of a sample of a program's machines.
pub(crate) struct Baseline {
    program: ProgramName,
    profiles: Vec<Vec<u8>>,
}

impl Baseline {
    pub(crate) fn load(service: &Service, program: &ProgramName) -> Result<Self> {
        let stored = Program::load(&service.store, program, Program::ID)?.unwrap_or_default();
        Ok(Self { program: program.clone(), profiles: read(service, stored.baseline.positions())? })
    }

    pub(crate) fn compare(&self, service: &Service, bucket: &Bucket) -> Result<Comparison> {
        let own = read(service, bucket.counts.panel.positions())?;
        let mut variants = bucket.variants.clone();
        for id in &bucket.variants {
            let variant = Variant::load(&service.store, &self.program, *id)?;
            variants.extend(variant.into_iter().flat_map(|variant| variant.former_ids));
        }
        let others = unpack(&self.profiles, |variant| !variants.contains(&variant))?;
        Ok(Comparison::new(&unpack(&own, |_| true)?, &others))
    }
}

/// Compares the buckets that are due for it, and announces new correlations.
pub(crate) async fn compare_due(service: &Service) -> Result<()> {
    let due = service
        .ranking
        .lowest(None, COMPARISONS_PER_ROUND, |row| row.awaits_comparison.then_some(Reverse(row.count)));
    for (program, ids) in due {
        let (reader, name) = (service.clone(), program.clone());
        let comparisons = blocking(move || {
            let baseline = Baseline::load(&reader, &name)?;
            let compare = |id| {
                let bucket = Bucket::load(&reader.store, &name, id)?.unwrap_or_default();
                Ok((id, baseline.compare(&reader, &bucket)?))
            };
            ids.into_iter().map(compare).collect::<Result<Vec<_>>>()
        })
        .await?;
        let record = move |service: &Service, txn: &mut Txn| {
            let (mut work, mut followups) =
                (UnitOfWork::open(txn, &program, service.now())?, Followups::default());
            for (id, comparison) in comparisons {
                // If the alert budget is used up, the bucket stays due and is compared again in a later round.
                let may_record =
                    alerts::may_alert(&work, &service.config) || service.config.alerts_per_hour == 0;
                if may_record && work.resolve(txn, id)? == Some(id) {
                    alerts::record_comparison(
                        &mut work,
                        txn,
                        &mut followups.history,
                        &service.config,
                        id,
                        &comparison,
                    )?;
                }
            }
            commit(service, txn, work, followups)
        };
        service.write(record).await?;
    }
    Ok(())
}

fn read(service: &Service, positions: impl Iterator<Item = ArchivePosition>) -> Result<Vec<Vec<u8>>> {
    positions.filter_map(|position| service.profiles.read_unsynced(position).transpose()).collect()
}

/// Decodes the profiles that `is_wanted` accepts. Each profile is stored with the variant of the report that it came
/// from.
fn unpack(packed: &[Vec<u8>], is_wanted: impl Fn(VariantId) -> bool) -> Result<Vec<Profile<'_>>> {
    let mut profiles = Vec::new();
    for bytes in packed {
        let (variant, profile) =
            postcard::from_bytes(bytes).map_err(|it| Error::Corrupt(format!("a profile: {it}")))?;
        if is_wanted(variant) {
            profiles.push(profile);
        }
    }
    Ok(profiles)
}
