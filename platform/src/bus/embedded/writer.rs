//! The one writer of an embedded log. It stores messages in groups, with one sync for each group.

use std::{
    collections::HashSet,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use prost::Message as _;
use tokio::sync::watch;

use super::{
    recent::RecentIds,
    repair,
    segment::{Marker, Record, Segment, seconds},
    state::State,
};
use crate::{
    DamageLog, Error, Result,
    bus::{Appended, DUPLICATE_WINDOW, Message, Retention, Topic},
    directory, metrics,
    value_file::Watermark,
};

/// Space is reclaimed one segment at a time.
const SEGMENTS_IN_A_FULL_LOG: u64 = 64;
/// The most bytes that a record adds to its message.
const RECORD_BYTES: usize = 48;

pub(super) struct Writer {
    directory: PathBuf,
    topic: Topic,
    /// The newest segment. It is opened again after its file was replaced.
    file: Option<File>,
    recent: RecentIds,
    marker: Marker,
    watermark: Watermark,
    damage: DamageLog,
    pub(super) state: watch::Sender<State>,
}

impl Writer {
    pub(super) fn recover(
        directory: &Path,
        topic: Topic,
        marker: Marker,
        damage: &DamageLog,
    ) -> Result<Self> {
        let (now, acknowledged) =
            (seconds(SystemTime::now()), Watermark::read(directory, damage)?.unwrap_or(0));
        let mut segments = Segment::list(directory)?;
        if segments.is_empty() {
            segments.push(Segment::empty(directory, 1, now));
        }
        let newest = segments.len() - 1;
        let mut writer = Self {
            directory: directory.to_owned(),
            topic,
            file: Some(open_for_writing(&segments[newest].path)?),
            recent: RecentIds::open(directory, now, damage)?,
            marker,
            watermark: Watermark::create(directory, acknowledged)?,
            damage: damage.clone(),
            state: watch::Sender::new(State { segments: segments.clone(), last: acknowledged }),
        };
        for (index, segment) in segments.iter().enumerate() {
            if index == newest || segment.time + DUPLICATE_WINDOW.as_secs() >= now {
                let last = match writer.remember_ids(index) {
                    Ok(last) if index < newest || last >= acknowledged => last,
                    Ok(_) | Err(Error::Damaged { .. }) => {
                        writer.repair(segment)?;
                        writer.remember_ids(index)?
                    }
                    Err(error) => return Err(error),
                };
                if index == newest {
                    writer.state.send_modify(|state| state.last = last);
                }
            }
        }
        // A killed process may have written records without syncing them.
        directory::sync(&segments[newest].path)?;
        writer.watermark.set(writer.state.borrow().last)?;
        Ok(writer)
    }

    /// Adds a segment's ids to the recent ids, and returns the segment's last sequence.
    fn remember_ids(&mut self, index: usize) -> Result<u64> {
        let segment = self.state.borrow().segments[index].clone();
        let (mut records, mut last) = (segment.records_from(0)?, segment.first - 1);
        while let Some(record) = records.read()? {
            self.recent.insert(&record.message.id, record.time);
            last += 1;
        }
        Ok(last)
    }

    /// Removes a torn write from a segment, and replaces damaged records with blank records. Does nothing if the
    /// segment has been replaced or dropped in the meantime.
    pub(super) fn repair(&mut self, segment: &Segment) -> Result<()> {
        let (index, acknowledged) = {
            let state = self.state.borrow();
            let Some(index) = state.segments.iter().position(|it| it.id() == segment.id()) else {
                return Ok(());
            };
            (index, state.segments.get(index + 1).map_or(state.last, |next| next.first - 1))
        };
        let repaired = repair::read(segment, self.marker, acknowledged)?;
        match repaired.damaged_at {
            None => tracing::warn!(file = %segment.path.display(), "cut a torn write off the bus"),
            Some(offset) => {
                let lost = repaired.lost;
                metrics::DROPS.with_label_values(&[self.topic.short_name(), "damaged"]).inc_by(lost);
                let problem = format!(
                    "It was damaged at byte {offset}. {lost} of its {} messages could not be read, and are lost \
                     unless they had been handled already.",
                    repaired.records.len()
                );
                self.damage.lost(&segment.path, problem);
            }
        }
        self.replace(index, &repaired.records)
    }

    /// Blanks the messages with the sorted `sequences` in the segment that starts at `first`. Their ids are kept, so
    /// that duplicates are still detected.
    pub(super) fn erase(&mut self, first: u64, sequences: &[u64]) -> Result<()> {
        let (index, segment, end) = {
            let state = self.state.borrow();
            let Some(index) = state.segments.iter().position(|it| it.first == first) else { return Ok(()) };
            let end = state.segments.get(index + 1).map_or(state.last + 1, |next| next.first);
            (index, state.segments[index].clone(), end)
        };
        if !sequences.iter().any(|sequence| (first..end).contains(sequence)) {
            return Ok(());
        }
        let (mut reader, mut records) = (segment.records_from(0)?, Vec::new());
        while let Some(mut record) = reader.read()? {
            if sequences.binary_search(&(first + records.len() as u64)).is_ok() {
                record.message = Message { id: record.message.id, ..Message::default() };
            }
            records.push(record);
        }
        self.replace(index, &records)?;
        directory::remove_temp_files(&self.directory)
    }

    fn replace(&mut self, index: usize, records: &[Record]) -> Result<()> {
        let (segment, mut content) = (self.state.borrow().segments[index].clone(), Vec::new());
        for (record, sequence) in records.iter().zip(segment.first..) {
            Record { sequence, ..record.clone() }.write_to(&mut content, self.marker);
        }
        // Readers see the new file and its new revision together.
        let mut written = Ok(());
        self.state.send_modify(|state| {
            written = directory::write_atomically(&segment.path, &content);
            let replaced = &mut state.segments[index];
            replaced.revision += 1;
            replaced.bytes = fs::metadata(&replaced.path).map_or(replaced.bytes, |file| file.len());
        });
        self.file = None;
        written
    }

    /// Stores all of the messages or none.
    pub(super) fn append(&mut self, messages: Vec<Message>) -> Result<Vec<Appended>> {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (now, nanos) = (since_epoch.as_secs(), since_epoch.subsec_nanos());
        let mut buffer = Vec::with_capacity(messages.iter().map(|it| it.encoded_len() + RECORD_BYTES).sum());
        let (mut ids, mut outcomes) = (HashSet::new(), Vec::new());
        let mut last = self.state.borrow().last;
        for message in messages {
            if self.recent.contains(&message.id, now)
                || (!message.id.is_empty() && !ids.insert(message.id.clone()))
            {
                outcomes.push(Appended::Duplicate);
            } else {
                last += 1;
                Record { time: now, message, nanos, sequence: last }.write_to(&mut buffer, self.marker);
                outcomes.push(Appended::New);
            }
        }
        if buffer.is_empty() {
            return Ok(outcomes);
        }

        self.make_room(buffer.len() as u64, now)?;
        let newest = self.state.borrow().newest().clone();
        let file = self.file.take().map_or_else(|| open_for_writing(&newest.path), Ok)?;
        let file = self.file.insert(file);
        if let Err(error) = file.write_all_at(&buffer, newest.bytes).and_then(|()| file.sync_data()) {
            // Remove the partial write, so that the refused messages do not appear after a restart.
            let _ = file.set_len(newest.bytes);
            return Err(Error::io("write", &newest.path)(error));
        }
        ids.iter().for_each(|id| self.recent.insert(id, now));
        self.state.send_modify(|state| {
            state.last = last;
            if let Some(newest) = state.segments.last_mut() {
                newest.bytes += buffer.len() as u64;
                newest.time = now;
            }
        });
        self.watermark.set(last).map(|()| outcomes)
    }

    pub(super) fn release(&mut self, sequence: u64) -> Result<()> {
        self.drop_oldest_while(|state| state.segments[1].first <= sequence + 1)
    }

    fn make_room(&mut self, bytes: u64, now: u64) -> Result<()> {
        let max_bytes = self.topic.max_bytes;
        match self.topic.retention {
            Retention::Age(age) => self.drop_oldest_while(|state| {
                state.bytes() + bytes > max_bytes || state.segments[0].time + age.as_secs() < now
            })?,
            Retention::UntilReleased if self.state.borrow().bytes() + bytes > max_bytes => {
                return Err(Error::Full);
            }
            Retention::UntilReleased => {}
        }
        if self.state.borrow().newest().bytes >= max_bytes / SEGMENTS_IN_A_FULL_LOG {
            let next = Segment::empty(&self.directory, self.state.borrow().last + 1, now);
            self.file = Some(open_for_writing(&next.path)?);
            self.state.send_modify(|state| state.segments.push(next));
        }
        Ok(())
    }

    /// Deletes old segments while `should_go` returns true. The newest segment is always kept, because its name
    /// preserves the current sequence.
    fn drop_oldest_while(&mut self, should_go: impl Fn(&State) -> bool) -> Result<()> {
        loop {
            let mut oldest = None;
            self.state.send_if_modified(|state| {
                oldest = (state.segments.len() > 1 && should_go(state)).then(|| state.segments.remove(0));
                false
            });
            let Some(oldest) = oldest else { return Ok(()) };
            self.recent.save(oldest.time, seconds(SystemTime::now()));
            fs::remove_file(&oldest.path).map_err(Error::io("remove", &oldest.path))?;
        }
    }
}

fn open_for_writing(path: &Path) -> Result<File> {
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .map_err(Error::io("open", path))?;
    directory::sync(path.parent().unwrap_or(path))?;
    Ok(file)
}
