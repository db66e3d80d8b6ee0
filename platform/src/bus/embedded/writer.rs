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
    State,
    recent::RecentIds,
    seconds,
    segment::{Record, Segment},
};
use crate::{
    Error, Result,
    bus::{Appended, DUPLICATE_WINDOW, Message, Retention, Topic},
    folder,
};

/// Space is given back a segment at a time.
const SEGMENTS_IN_A_FULL_LOG: u64 = 64;
/// What a record takes beside its message, at most.
const RECORD_BYTES: usize = 32;

pub(super) struct Writer {
    folder: PathBuf,
    topic: Topic,
    /// The newest segment.
    file: File,
    recent: RecentIds,
    pub(super) state: watch::Sender<State>,
}

impl Writer {
    pub(super) fn recover(folder: &Path, topic: Topic) -> Result<Self> {
        let now = seconds(SystemTime::now());
        let mut segments = Segment::list(folder)?;
        let mut newest = segments.pop().unwrap_or_else(|| Segment::empty(folder, 1, now));
        let file = open_for_writing(&newest.path)?;

        let mut recent = RecentIds::open(folder, now)?;
        for segment in segments.iter().filter(|segment| segment.time + DUPLICATE_WINDOW.as_secs() >= now) {
            let mut records = segment.records_from(0)?;
            while let Some(record) = records.read()? {
                recent.insert(&record.message.id, record.time);
            }
        }
        let mut last = newest.first - 1;
        let mut records = newest.records_from(0)?;
        loop {
            match records.read() {
                Ok(Some(record)) => recent.insert(&record.message.id, record.time),
                Ok(None) => break,
                Err(Error::Corrupt(_)) => break cut_torn_end(&file, &mut newest, records.offset)?,
                Err(error) => return Err(error),
            }
            last += 1;
        }
        // A killed process may have written records without syncing them.
        folder::sync(&newest.path)?;
        segments.push(newest);
        Ok(Self {
            folder: folder.to_owned(),
            topic,
            file,
            recent,
            state: watch::Sender::new(State { segments, last }),
        })
    }

    /// Stores all of the messages or none.
    pub(super) fn append(&mut self, messages: Vec<Message>) -> Result<Vec<Appended>> {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (now, nanos) = (since_epoch.as_secs(), since_epoch.subsec_nanos());
        let mut buffer = Vec::with_capacity(messages.iter().map(|it| it.encoded_len() + RECORD_BYTES).sum());
        let (mut ids, mut outcomes) = (HashSet::new(), Vec::new());
        for message in messages {
            if self.recent.contains(&message.id, now)
                || (!message.id.is_empty() && !ids.insert(message.id.clone()))
            {
                outcomes.push(Appended::Duplicate);
            } else {
                Record { time: now, message, nanos }.write_to(&mut buffer);
                outcomes.push(Appended::New);
            }
        }
        if buffer.is_empty() {
            return Ok(outcomes);
        }

        self.make_room(buffer.len() as u64, now)?;
        let newest = self.state.borrow().newest().clone();
        if let Err(error) = self.file.write_all_at(&buffer, newest.bytes).and_then(|()| self.file.sync_data())
        {
            // Refused messages must not come back at the next start.
            let _ = self.file.set_len(newest.bytes);
            return Err(Error::io("write", &newest.path)(error));
        }
        ids.iter().for_each(|id| self.recent.insert(id, now));
        self.state.send_modify(|state| {
            state.last += outcomes.iter().filter(|outcome| **outcome == Appended::New).count() as u64;
            if let Some(newest) = state.segments.last_mut() {
                newest.bytes += buffer.len() as u64;
                newest.time = now;
            }
        });
        Ok(outcomes)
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
            let next = Segment::empty(&self.folder, self.state.borrow().last + 1, now);
            self.file = open_for_writing(&next.path)?;
            self.state.send_modify(|state| state.segments.push(next));
        }
        Ok(())
    }

    /// The newest segment always stays, since its name carries the sequence on.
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
    folder::sync(path.parent().unwrap_or(path))?;
    Ok(file)
}

/// A write that a crash cut short was never acknowledged. The bytes are kept all the same, in case
/// the damage has another cause.
fn cut_torn_end(file: &File, segment: &mut Segment, whole_bytes: u64) -> Result<()> {
    let kept = segment.path.with_extension(format!("torn-at-{whole_bytes}"));
    let content = fs::read(&segment.path).map_err(Error::io("read", &segment.path))?;
    folder::write_atomically(&kept, &content[whole_bytes as usize..])?;
    file.set_len(whole_bytes).map_err(Error::io("cut", &segment.path))?;
    tracing::warn!(kept = %kept.display(), "cut a torn write off the bus");
    segment.bytes = whole_bytes;
    Ok(())
}
