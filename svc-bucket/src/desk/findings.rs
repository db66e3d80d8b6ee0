//! Keeps what investigations have established about variants.

use inquest_platform::{Result, Txn};
use inquest_proto::v1::{Investigation, Match, event::Data, verification_step};
use inquest_stacktrace::{Corruption, Trace};

use super::{Change, Desk};
use crate::records::{Finding, Read, SharedFinding, parse_id};
use crate::suggestions;

const MAX_PASSING_COMMITS: usize = 20;
/// A commit that brought in more bugs than this says little about any two of them.
const MAX_SHARING_VARIANTS: usize = 16;

impl Desk {
    /// Notes what an investigation has found, and announces the merges and splits that follow from it.
    pub(crate) fn note_finding(&mut self, txn: &Txn, investigation: &Investigation) -> Result<()> {
        let Some(id) = parse_id(&investigation.variant) else { return Ok(()) };
        let Some(variant) = self.variants.find(txn, id)? else { return Ok(()) };
        let (bucket, old) = (variant.record.bucket, variant.record.finding.clone());
        let finding = self.finding_of(investigation);
        let proves_less = finding.culprit.is_empty() && old.as_ref().is_some_and(|it| !it.culprit.is_empty());
        if finding.keys().next().is_none() || proves_less {
            return Ok(());
        }
        let before = suggestions::of_bucket(self, txn, bucket)?;
        self.unshare_finding(txn, id, old.as_ref())?;
        self.share_finding(txn, id, &finding)?;
        self.variants.edit(txn, id)?.record.finding = Some(finding);
        for suggestion in suggestions::of_bucket(self, txn, bucket)? {
            if before.iter().all(|known| known.command != suggestion.command) {
                let summary = format!("{} If you agree, run: {}", suggestion.evidence, suggestion.command);
                self.announce(bucket, Change::new(Data::BucketUpdated, summary));
            }
        }
        Ok(())
    }

    /// The variants whose findings have this key.
    pub(crate) fn sharing(&mut self, store: &impl Read, key: u64) -> Result<Vec<u64>> {
        Ok(self.shared_findings.find(store, key)?.map(|it| it.variants.clone()).unwrap_or_default())
    }

    pub(super) fn share_finding(&mut self, store: &impl Read, variant: u64, finding: &Finding) -> Result<()> {
        for key in finding.keys() {
            let mut variants = self.sharing(store, key)?;
            if variants.len() < MAX_SHARING_VARIANTS && !variants.contains(&variant) {
                variants.push(variant);
                self.shared_findings.insert(key, SharedFinding { variants });
            }
        }
        Ok(())
    }

    pub(super) fn unshare_finding(
        &mut self,
        store: &impl Read,
        variant: u64,
        finding: Option<&Finding>,
    ) -> Result<()> {
        for key in finding.into_iter().flat_map(Finding::keys) {
            match &self.sharing(store, key)?[..] {
                [] => {}
                [only] if *only == variant => _ = self.shared_findings.remove(store, key)?,
                _ => self.shared_findings.edit(store, key)?.variants.retain(|it| *it != variant),
            }
        }
        Ok(())
    }

    fn finding_of(&self, investigation: &Investigation) -> Finding {
        let mut finding = Finding { investigation: investigation.name.clone(), ..Finding::default() };
        // A test of the user's may fail for a reason of its own.
        let verification = investigation.verification.as_ref().filter(|it| !it.follows_test);
        if let Some((verification, culprit)) = verification.and_then(|it| Some((it, it.culprit.as_ref()?))) {
            (finding.culprit, finding.author) = (culprit.sha.clone(), culprit.author.clone());
            finding.file = verification.culprit_lines.first().map(|it| it.file.clone()).unwrap_or_default();
            let passed =
                verification.steps.iter().filter(|it| it.result() == verification_step::Result::Passes);
            finding.passing = passed.take(MAX_PASSING_COMMITS).map(|step| step.sha.clone()).collect();
        }
        let tests = investigation.reproduction.as_ref().and_then(|it| it.tests.as_ref());
        let reproducer = tests.filter(|it| it.r#match() == Match::Same).and_then(|it| it.reproducer.as_ref());
        if let Some(crash) = reproducer.and_then(|test| test.result.as_ref()?.crash.as_ref()) {
            let classification = self.classify(crash);
            finding.failure = Some(classification.variant(self.name.id()).0);
            let is_named = |trace| Trace::from(trace).corruption() == Corruption::Named;
            if is_named(crash) && !investigation.trace.as_ref().is_some_and(is_named) {
                finding.memory_error = classification.signature;
            }
        }
        finding
    }
}
