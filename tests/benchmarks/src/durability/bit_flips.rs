//! Flips one bit in a copy of a data directory, and starts a server on it.
//!
//! The directory contains counted reports, reports that are still queued on the bus, tokens, revocations and triage
//! decisions. Half of the flips use a directory whose server was killed, and half use a directory whose server shut
//! down gracefully.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::ledger::{self, Differences, Ledger};
use crate::{server::Server, tools};

const BATCHES_PER_START: usize = 10;

/// A data directory, and what its server had acknowledged.
struct Original {
    data: PathBuf,
    ledger: Ledger,
    /// Each file, with its length up to the last byte that is not zero.
    files: Vec<(PathBuf, u64)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FlipResult {
    /// No data differs and no damage is reported: the bit was unused, or has not been read yet.
    Unharmed,
    /// The server reports damage, and no data differs.
    Saved,
    /// Data was lost, and the server reports the loss.
    LostWithNote,
    /// The server did not start, and named the damaged directory.
    Refused,
    /// Data was lost silently, a report was counted twice, or a revoked token works.
    Wrong,
}

pub(super) async fn run(inquest: &Path, flips: u32, mut random: Rng) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let mut originals = [
        Original::make(inquest, &directory.path().join("killed"), true).await?,
        Original::make(inquest, &directory.path().join("stopped"), false).await?,
    ];
    let (mut counts, mut most_lost) = (BTreeMap::new(), 0);
    for flip in 0..flips {
        let original = &mut originals[flip as usize % 2];
        let (file, bit) = original.choose_bit(&mut random);
        let description = format!(
            "flip {flip}, bit {bit} of {}",
            original.data.join(&file).strip_prefix(&directory)?.display()
        );
        let (result, differences) = original
            .try_flip(inquest, &directory.path().join("copy"), &file, bit)
            .await
            .context(description.clone())?;
        if result >= FlipResult::LostWithNote {
            eprintln!("{description}: {result:?}, {differences:?}");
        }
        most_lost = differences.lost_reports.max(most_lost);
        *counts.entry(result).or_insert(0) += 1;
    }
    let reports = originals[0].ledger.reports.count();
    println!("{flips} flipped bits: {counts:?}. One flip cost at most {most_lost} of {reports} reports.");
    ensure!(!counts.contains_key(&FlipResult::Wrong), "some damage was silent, or gave a wrong result");
    Ok(())
}

impl Original {
    async fn make(inquest: &Path, data: &Path, is_killed: bool) -> Result<Self> {
        let (mut ledger, earlier_buckets) = (Ledger::default(), data.with_extension("bucket"));
        for start in 0..3 {
            let server = Server::start_in(inquest, data, |_| {})?;
            let connection = server.connect()?;
            for _ in 0..BATCHES_PER_START {
                ledger.reports.send(&connection).await?;
                ledger.tokens.change(&connection).await?;
                ledger::wait_for_earlier_reports(&connection).await?;
                if start < 2 {
                    ledger.tickets.link(&connection).await?;
                }
            }
            if is_killed {
                drop(server)
            } else {
                server.stop()?
            }
            if start == 1 {
                copy(&data.join("bucket"), &earlier_buckets)?;
            }
        }
        // Roll the buckets back to before the last start, so that the reports of that start are queued on the bus.
        copy(&earlier_buckets, &data.join("bucket"))?;

        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(data).sort_by_file_name() {
            let path = entry?.into_path();
            // `credentials.json` is the operator's copy of the admin token, not the server's data.
            if path.is_file() && !path.ends_with("credentials.json") {
                let last = fs::read(&path)?.iter().rposition(|byte| *byte != 0);
                files.extend(
                    last.map(|last| (path.strip_prefix(data).unwrap_or(&path).to_owned(), last as u64 + 1)),
                );
            }
        }
        Ok(Self { data: data.to_owned(), ledger, files })
    }

    /// Picks a random bit. Half of the time all files are equally likely, so that small files are hit too. Otherwise
    /// all bytes are equally likely.
    fn choose_bit(&self, random: &mut Rng) -> (PathBuf, u64) {
        let by_file = random.bool();
        let weight = |length: u64| if by_file { 1 } else { length };
        let mut left = random.u64(..self.files.iter().map(|(_, length)| weight(*length)).sum::<u64>());
        let (file, length) = (self.files.iter())
            .find(|(_, length)| left.checked_sub(weight(*length)).map(|rest| left = rest).is_none())
            .expect("the draw is below the sum of the weights");
        (file.clone(), random.u64(..length * 8))
    }

    async fn try_flip(
        &mut self,
        inquest: &Path,
        data: &Path,
        file: &Path,
        bit: u64,
    ) -> Result<(FlipResult, Differences)> {
        copy(&self.data, data)?;
        let (damaged, mut byte) = (File::options().read(true).write(true).open(data.join(file))?, [0]);
        damaged.read_exact_at(&mut byte, bit / 8)?;
        damaged.write_all_at(&[byte[0] ^ 1 << (bit % 8)], bit / 8)?;

        let log_path = data.with_extension("log");
        let log = File::create(&log_path)?;
        let Ok(server) = Server::start_in(inquest, data, |up| _ = up.stderr(log)) else {
            let (log_text, directory) =
                (fs::read_to_string(log_path)?, data.join(file.parent().unwrap_or(file)));
            ensure!(
                log_text.contains(&*directory.to_string_lossy()),
                "the server did not start, and said: {log_text}"
            );
            return Ok((FlipResult::Refused, Differences::default()));
        };
        let (differences, notes) = (self.ledger.compare(&server).await?, ledger::damage(&server).await?);
        let result = if differences == Differences::default() {
            if notes.is_empty() { FlipResult::Unharmed } else { FlipResult::Saved }
        } else if differences.doubled_reports + differences.revived_tokens as u64 == 0
            && notes.iter().any(|it| it.data_lost)
        {
            FlipResult::LostWithNote
        } else {
            FlipResult::Wrong
        };
        Ok((result, differences))
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    tools::output(Command::new("cp").args(["-a", "--sparse=always"]).arg(from).arg(to)).map(drop)
}
