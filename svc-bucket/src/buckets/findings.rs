//! Stores what investigations have found out about variants.

use inquest_bucket_engine::BucketId;
use inquest_platform::{Result, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Investigation, Match, event::Data, verification_step};
use inquest_stacktrace::{Corruption, Trace};

use super::history::{Change, History};
use super::{UnitOfWork, shared_findings, suggestions};
use crate::classifier::Classifier;
use crate::records::{Finding, Read, parse_variant_id};

const MAX_PASSING_COMMITS: usize = 20;

/// Stores an investigation's finding, and announces any new suggestions to merge or split that follow from it.
pub(crate) fn record(
    work: &mut UnitOfWork,
    txn: &Txn,
    history: &mut History,
    classifier: &Classifier,
    investigation: &Investigation,
) -> Result<()> {
    let Some(id) = parse_variant_id(&investigation.variant) else { return Ok(()) };
    let Some(variant) = work.variants.find(txn, id)? else { return Ok(()) };
    let (bucket, old) = (variant.bucket, variant.record.finding.clone());
    let finding = finding_of(&work.name, classifier, investigation);
    let proves_less = finding.culprit.is_empty() && old.as_ref().is_some_and(|it| !it.culprit.is_empty());
    if finding.shared_ids().next().is_none() || proves_less {
        return Ok(());
    }
    let before = suggestions::of_bucket(work, txn, bucket)?;
    shared_findings::remove(work, txn, id, old.as_ref())?;
    shared_findings::add(work, txn, id, &finding)?;
    work.variants.edit(txn, id)?.record.finding = Some(finding);
    for suggestion in suggestions::of_bucket(work, txn, bucket)? {
        if before.iter().all(|known| known.command != suggestion.command) {
            let summary = format!("{} If you agree, run: {}", suggestion.evidence, suggestion.command);
            history.announce(bucket, Change::new(Data::BucketUpdated, summary));
        }
    }
    Ok(())
}

/// The author of the first verified commit among a bucket's variants, or an empty string.
pub(crate) fn culprit_author(work: &mut UnitOfWork, store: &impl Read, id: BucketId) -> Result<String> {
    for &variant in &work.buckets.get(store, id)?.variants {
        let finding = work.variants.get(store, variant)?.record.finding.as_ref();
        if let Some(finding) = finding.filter(|it| !it.author.is_empty()) {
            return Ok(finding.author.clone());
        }
    }
    Ok(String::new())
}

fn finding_of(program: &ProgramName, classifier: &Classifier, investigation: &Investigation) -> Finding {
    let mut finding = Finding::default();
    finding.investigation.clone_from(&investigation.name);
    // A user's own test may fail for a reason that is unrelated to this bug.
    let verification = investigation.verification.as_ref().filter(|it| !it.follows_test);
    if let Some((verification, culprit)) = verification.and_then(|it| Some((it, it.culprit.as_ref()?))) {
        (finding.culprit, finding.author) = (culprit.sha.clone(), culprit.author.clone());
        finding.file = verification.culprit_lines.first().map(|it| it.file.clone()).unwrap_or_default();
        let passed = verification.steps.iter().filter(|it| it.result() == verification_step::Result::Passes);
        finding.passing = passed.take(MAX_PASSING_COMMITS).map(|step| step.sha.clone()).collect();
    }
    let tests = investigation.reproduction.as_ref().and_then(|it| it.tests.as_ref());
    let reproducer = tests.filter(|it| it.r#match() == Match::Same).and_then(|it| it.reproducer.as_ref());
    if let Some(crash) = reproducer.and_then(|test| test.result.as_ref()?.crash.as_ref()) {
        let classification = classifier.classify(crash);
        finding.set_failure(classification.variant(program.id()));
        let is_named = |trace| Trace::from(trace).corruption() == Corruption::Named;
        if is_named(crash) && !investigation.trace.as_ref().is_some_and(is_named) {
            finding.memory_error = classification.signature;
        }
    }
    finding
}
