//! Suggests merges and splits, based on the findings of investigations.
//!
//! Suggestions are computed whenever a bucket is read, so each disappears as soon as someone follows it.

use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::Result;
use inquest_proto::v1::Suggestion;

use super::{UnitOfWork, shared_findings};
use crate::records::{self, Finding, Read, SharedFinding};
use crate::{builds, present};

const MAX_SUGGESTIONS: usize = 10;
const SHORT_COMMIT: usize = 10;

/// A sentence that explains why two variants belong together or apart, and the investigations that show it.
struct Evidence(String, Vec<String>);

pub(crate) fn of_bucket(
    work: &mut UnitOfWork,
    store: &impl Read,
    bucket: BucketId,
) -> Result<Vec<Suggestion>> {
    let variants = work.buckets.get(store, bucket)?.variants.clone();
    let mut found: Vec<Suggestion> = Vec::new();
    for (position, &id) in variants.iter().enumerate() {
        let finding = work.variants.get(store, id)?.record.finding.clone();
        for (other, Evidence(evidence, investigations)) in merges(work, store, id, finding.as_ref())? {
            let merge_bucket = records::bucket_name(&work.name, other);
            let command = present::bucket_command(&work.name, "merge", bucket, other);
            found.push(Suggestion {
                merge_bucket,
                evidence,
                investigations,
                command,
                ..Suggestion::default()
            });
        }
        let Some(finding) = finding else { continue };
        for (other_position, &other) in variants.iter().enumerate().filter(|(_, other)| **other != id) {
            if let Some(Evidence(evidence, investigations)) =
                split_evidence(work, store, id, &finding, other)?
            {
                // The variant that came first keeps the bucket.
                let leaving = if other_position > position { other } else { id };
                let (split_variant, command) =
                    (leaving.to_string(), present::bucket_command(&work.name, "split", bucket, leaving));
                found.push(Suggestion {
                    split_variant,
                    evidence,
                    investigations,
                    command,
                    ..Suggestion::default()
                });
            }
        }
    }
    let mut commands = std::collections::HashSet::new();
    found.retain(|suggestion| commands.insert(suggestion.command.clone()));
    found.truncate(MAX_SUGGESTIONS);
    Ok(found)
}

/// The other buckets that hold the same bug as a variant.
fn merges(
    work: &mut UnitOfWork,
    store: &impl Read,
    id: VariantId,
    finding: Option<&Finding>,
) -> Result<Vec<(BucketId, Evidence)>> {
    let bucket = work.variants.get(store, id)?.bucket;
    let mut candidates = Vec::from_iter(finding.and_then(|it| it.failure()));
    for key in finding.into_iter().flat_map(Finding::shared_ids).chain([SharedFinding::id_of_failure(id)]) {
        candidates.extend(shared_findings::variants(work, store, key)?);
    }
    let mut found = Vec::new();
    for candidate in candidates {
        let Some(other) = work.variants.find(store, candidate)? else { continue };
        if other.bucket != bucket {
            let evidence =
                merge_evidence((id, finding), (candidate, other.record.finding.as_ref()), other.bucket);
            found.extend(evidence.map(|evidence| (other.bucket, evidence)));
        }
    }
    Ok(found)
}

/// The evidence that two variants are the same bug. Each side is a variant with its finding, and `name` is the other
/// variant's bucket.
fn merge_evidence(
    own: (VariantId, Option<&Finding>),
    other: (VariantId, Option<&Finding>),
    name: BucketId,
) -> Option<Evidence> {
    let agree = |a: &String, b: &String| a.is_empty() || b.is_empty() || a == b;
    let sentence = match (own.1, other.1) {
        (Some(a), Some(b)) if !agree(&a.culprit, &b.culprit) => return None,
        (Some(a), Some(b)) if a.failure().is_some() && a.failure() == b.failure() => {
            let error =
                if a.memory_error.is_empty() { String::new() } else { format!(": {}", a.memory_error) };
            format!("Its reproducer and that of bucket {name} fail in the same way{error}.")
        }
        (Some(a), _) if a.failure() == Some(other.0) => {
            format!("Its reproducer fails as the reports of bucket {name} do.")
        }
        (_, Some(b)) if b.failure() == Some(own.0) => {
            format!("The reproducer of bucket {name} fails as the reports of this bucket do.")
        }
        (Some(a), Some(b)) if !a.culprit.is_empty() && a.culprit == b.culprit && agree(&a.file, &b.file) => {
            let file = if a.file == b.file && !a.file.is_empty() {
                format!(", in {}", a.file)
            } else {
                String::new()
            };
            format!(
                "Commit {} is verified as the cause of this bucket and of bucket {name}{file}.",
                short(&a.culprit)
            )
        }
        _ => return None,
    };
    Some(Evidence(sentence, own.1.into_iter().chain(other.1).map(|it| it.investigation.clone()).collect()))
}

/// The evidence that `other`, in the same bucket, is a different bug from the variant with this finding.
fn split_evidence(
    work: &mut UnitOfWork,
    store: &impl Read,
    id: VariantId,
    finding: &Finding,
    other: VariantId,
) -> Result<Option<Evidence>> {
    let (own_name, other_name) = (id, other);
    let mut investigations = vec![finding.investigation.clone()];
    if let Some(theirs) = &work.variants.get(store, other)?.record.finding {
        let differ = |a: &String, b: &String| !a.is_empty() && !b.is_empty() && a != b;
        let sentence = if differ(&finding.culprit, &theirs.culprit) {
            let (own, other) = (short(&finding.culprit), short(&theirs.culprit));
            Some(format!(
                "Variant {own_name} is verified to come from commit {own}, and {other_name} from commit {other}."
            ))
        } else if differ(&finding.memory_error, &theirs.memory_error)
            && (finding.culprit.is_empty() || theirs.culprit.is_empty())
        {
            let (own, other) = (&finding.memory_error, &theirs.memory_error);
            Some(format!(
                "The reproducer of variant {own_name} shows {own}, and that of {other_name} shows {other}."
            ))
        } else {
            None
        };
        if sentence.is_some() || !theirs.culprit.is_empty() {
            investigations.push(theirs.investigation.clone());
            return Ok(sentence.map(|sentence| Evidence(sentence, investigations)));
        }
    }
    if !versions_before(work, store, id, finding)?.is_empty() {
        return Ok(None);
    }
    let evidence = |version: &String| {
        let commit = short(&finding.culprit);
        let sentence = format!(
            "Variant {own_name} is verified to come from commit {commit}, but {other_name} was reported from \
             version {version}, which is older than that commit."
        );
        Evidence(sentence, investigations)
    };
    Ok(versions_before(work, store, other, finding)?.first().map(evidence))
}

/// The versions that a variant was reported from although the finding's reproducer passes there.
fn versions_before(
    work: &mut UnitOfWork,
    store: &impl Read,
    variant: VariantId,
    finding: &Finding,
) -> Result<Vec<String>> {
    let counts = work.variants.get(store, variant)?.counts.as_ref().filter(|_| !finding.passing.is_empty());
    let mut versions = Vec::new();
    for seen in counts.iter().flat_map(|it| &it.tally.builds).filter(|seen| seen.count > 0) {
        let build = builds::matching(store, &work.name, seen)?;
        versions.extend(build.filter(|it| finding.passing.contains(&it.commit)).map(|it| it.version));
    }
    Ok(versions)
}

fn short(commit: &str) -> &str {
    commit.get(..SHORT_COMMIT).unwrap_or(commit)
}
