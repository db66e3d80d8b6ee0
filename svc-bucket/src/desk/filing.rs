//! Finds the variant of a trace, and the bucket of a new variant.

use inquest_bucket_engine::{
    Assignment, Classification, GROUPING_VERSION, Index, IndexNode, NearDuplicate, NodeId, VariantId,
};
use inquest_platform::{Cause, Error, Result};
use inquest_proto::v1::{LibraryFrames, Trace, bucket::State, investigation::Trigger};

use super::{Desk, history::Kind};
use crate::records::{self, Bucket, BucketRecord, Read, Title, Variant, VariantRecord, digest, hex};

/// A bucket with this many gains no more by itself: further near duplicates count for their neighbours.
const MAX_VARIANTS: usize = 256;

impl Desk {
    pub(crate) fn classify(&self, trace: &Trace) -> Classification {
        self.rules().classify_in(&trace.into(), &self.own_packages)
    }

    /// For each stack of a trace, the frames that are not the program's own.
    pub(crate) fn library_frames(&self, trace: &Trace) -> Vec<LibraryFrames> {
        let trace = inquest_stacktrace::Trace::from(trace);
        let stacks = [&trace.frames].into_iter().chain(trace.related.iter().map(|stack| &stack.frames));
        let depths = |frames: &Vec<_>| self.rules().library_frames(trace.format, frames, &self.own_packages);
        stacks.map(|frames| LibraryFrames { depths: depths(frames) }).collect()
    }

    /// The variant that a report counts for, and whether it is new.
    pub(super) fn file(
        &mut self,
        store: &impl Read,
        classification: &Classification,
        trace: &Trace,
        cause: &Cause,
    ) -> Result<(u64, bool)> {
        if let Some(variant) = self.variant_of_stacks(store, trace)? {
            return Ok((variant, false));
        }
        let VariantId(id) = classification.variant(self.name.id());
        let id = self.stand_ins.get(&id).copied().unwrap_or(id);
        if self.variants.find(store, id)?.is_some() {
            return Ok((id, false));
        }
        let mut entered = match self.aliased(store, id)? {
            Some(earlier) => self.enter_beside(store, classification, earlier)?,
            None => self.enter(store, classification)?,
        };
        let bucket = match entered.near {
            Some((near, bucket))
                if self.buckets.get(store, bucket)?.record.variants.len() >= MAX_VARIANTS =>
            {
                self.withdraw(store, id, &entered.variant.index_nodes)?;
                self.stand_ins.insert(id, near);
                return Ok((near, false));
            }
            Some((_, bucket)) => bucket,
            None => self.vacant_id(store, id)?,
        };
        self.program.record.last_trace += 1;
        entered.variant.title = Title::new(classification, trace, self.program.record.last_trace);
        self.traces.insert(self.program.record.last_trace, Some(trace.without_data()));
        if entered.near.is_some() {
            self.share_out(store, bucket)?;
        } else {
            self.pending.hit.insert(bucket, cause.clone());
            self.create_bucket(bucket, entered.variant.title.clone());
        }
        self.buckets.edit(store, bucket)?.record.variants.push(id);
        let counts = entered.near.map(|_| Default::default());
        self.variants.insert(id, Variant { record: VariantRecord { bucket, ..entered.variant }, counts });
        if let Some(next) = self.next_packages.clone() {
            self.carry_over(store, id, &[trace.into()], &next)?;
        }
        Ok((id, true))
    }

    /// Enters a new variant into the index.
    pub(super) fn enter(&mut self, store: &impl Read, classification: &Classification) -> Result<Entered> {
        let Assignment { near, nodes: index_nodes, .. } =
            self.in_index(store, classification, |index| index.assign(classification))?;
        let index_nodes = index_nodes.into_iter().map(|NodeId(key)| key).collect();
        let mut entered =
            Entered { variant: VariantRecord { index_nodes, ..Default::default() }, near: None };
        if let Some(NearDuplicate { variant: VariantId(near), likeness, reason }) = near
            && let Some(Variant { record: neighbour, .. }) = self.variants.find(store, near)?
        {
            entered.near = Some((near, neighbour.bucket));
            entered.variant.likeness = Some(likeness);
            entered.variant.reason = format!("Joined as a near duplicate of variant {}. {reason}", hex(near));
            // If the merge that brought its neighbour here is undone, it goes along.
            entered.variant.former_buckets.clone_from(&neighbour.former_buckets);
        }
        Ok(entered)
    }

    /// Enters a new variant whose reports counted for an `earlier` one until the grouping changed.
    fn enter_beside(
        &mut self,
        store: &impl Read,
        classification: &Classification,
        earlier: u64,
    ) -> Result<Entered> {
        let VariantRecord { bucket, is_pinned, former_buckets, .. } =
            self.variants.get(store, earlier)?.record.clone();
        let index_nodes =
            self.restore(store, classification, classification.variant(self.name.id()).0, bucket)?;
        let reason =
            format!("Such reports counted for variant {} before the grouping changed.", hex(earlier));
        let variant = VariantRecord { index_nodes, reason, is_pinned, former_buckets, ..Default::default() };
        Ok(Entered { variant, near: Some((earlier, bucket)) })
    }

    /// Enters a variant whose bucket is settled into the index, and gives its shelves.
    pub(super) fn restore(
        &mut self,
        store: &impl Read,
        classification: &Classification,
        variant: u64,
        bucket: u64,
    ) -> Result<Vec<u64>> {
        let enter = |index: &mut Index| index.restore(classification, VariantId(variant), VariantId(bucket));
        Ok(self.in_index(store, classification, enter)?.into_iter().map(|NodeId(key)| key).collect())
    }

    /// Works on the part of the index that a classification belongs to.
    fn in_index<T>(
        &mut self,
        store: &impl Read,
        classification: &Classification,
        work: impl FnOnce(&mut Index) -> T,
    ) -> Result<T> {
        let mut index = Index::new(self.rules(), self.name.id());
        index.load(classification, |NodeId(key)| self.index_node(store, key))?;
        let answer = work(&mut index);
        let changed: Vec<_> =
            index.changed().map(|(NodeId(key), index_node)| (key, index_node.clone())).collect();
        self.index_nodes.extend(changed);
        Ok(answer)
    }

    /// Takes a variant out of the index.
    pub(super) fn withdraw(&mut self, store: &impl Read, variant: u64, index_nodes: &[u64]) -> Result<()> {
        for key in index_nodes {
            if let Some(mut index_node) = self.index_node(store, *key)?
                && index_node.remove(VariantId(variant))
            {
                self.index_nodes.insert(*key, index_node);
            }
        }
        Ok(())
    }

    /// A bucket gets the id of its first variant, unless one that the variant has left still has that.
    pub(super) fn vacant_id(&mut self, store: &impl Read, variant: u64) -> Result<u64> {
        let mut id = variant;
        while self.buckets.find(store, id)?.is_some() {
            id = digest(&[&hex(id)]);
        }
        Ok(id)
    }

    /// The caller gives it its variants.
    pub(super) fn create_bucket(&mut self, id: u64, title: Title) {
        let record = BucketRecord {
            id,
            title,
            state: State::Open.into(),
            trigger: Trigger::NewBucket.into(),
            create_time: self.now,
            active_time: self.now,
            ..BucketRecord::default()
        };
        self.buckets.insert(id, Bucket { record, ..Bucket::default() });
        self.pending.created.insert(id);
        self.tell(id, Kind::Created);
    }

    fn index_node(&self, store: &impl Read, key: u64) -> Result<Option<IndexNode>> {
        if let Some(index_node) = self.index_nodes.get(&key) {
            return Ok(Some(index_node.clone()));
        }
        let bytes: Option<Vec<u8>> = store.read(&records::index_node(&self.name, GROUPING_VERSION, key))?;
        bytes
            .map(|bytes| IndexNode::from_bytes(&bytes).map_err(|error| Error::Corrupt(error.to_string())))
            .transpose()
    }
}

/// What the index says of a new variant.
pub(super) struct Entered {
    /// Without its bucket and title.
    pub(super) variant: VariantRecord,
    /// Its near duplicate, and that one's bucket.
    pub(super) near: Option<(u64, u64)>,
}
