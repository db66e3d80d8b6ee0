//! The index from a verified commit or a reproducer's failure to the variants whose findings have it.

use inquest_bucket_engine::VariantId;
use inquest_platform::Result;

use super::UnitOfWork;
use crate::records::{Finding, Read, SharedFinding, SharedFindingId};

/// A commit that introduced more bugs than this is weak evidence that any two of them are the same.
const MAX_VARIANTS: usize = 16;

pub(super) fn variants(
    work: &mut UnitOfWork,
    store: &impl Read,
    id: SharedFindingId,
) -> Result<Vec<VariantId>> {
    Ok(work.shared_findings.find(store, id)?.map(|it| it.variants.clone()).unwrap_or_default())
}

pub(super) fn add(
    work: &mut UnitOfWork,
    store: &impl Read,
    variant: VariantId,
    finding: &Finding,
) -> Result<()> {
    for id in finding.shared_ids() {
        let mut variants = variants(work, store, id)?;
        if variants.len() < MAX_VARIANTS && !variants.contains(&variant) {
            variants.push(variant);
            work.shared_findings.insert(id, SharedFinding { variants });
        }
    }
    Ok(())
}

pub(super) fn remove(
    work: &mut UnitOfWork,
    store: &impl Read,
    variant: VariantId,
    finding: Option<&Finding>,
) -> Result<()> {
    for id in finding.into_iter().flat_map(Finding::shared_ids) {
        match &variants(work, store, id)?[..] {
            [] => {}
            [only] if *only == variant => _ = work.shared_findings.remove(store, id)?,
            _ => work.shared_findings.edit(store, id)?.variants.retain(|it| *it != variant),
        }
    }
    Ok(())
}
