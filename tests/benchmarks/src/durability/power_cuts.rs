//! Simulates power cuts on a busy server.
//!
//! The server's data is on ext4 in an image file. The server is frozen, and the image is copied. The copy has the data
//! that was synced, and lacks the data that was only in the kernel's page cache. The server is then restarted on the
//! copy.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tokio::time::sleep;

use super::ledger::{self, Differences, Ledger};
use crate::{server::Server, tools};

/// The environment variable that is set once the benchmark runs in its own mount namespace.
const IN_NAMESPACE_VARIABLE: &str = "POWER_CUTS_INSIDE_NAMESPACE";
const IMAGE_BYTES: u64 = 1 << 30;
/// A new disk is created after this many cuts, to keep the copies small.
const CUTS_PER_DISK: u32 = 20;
const MAX_MILLISECONDS_BEFORE_CUT: u64 = 600;

/// A mounted image.
struct Disk {
    image: PathBuf,
    mount_point: PathBuf,
}

pub(super) fn run(inquest: &Path, cuts: u32, mut random: Rng) -> Result<()> {
    if env::var_os(IN_NAMESPACE_VARIABLE).is_none() {
        let mut inside = Command::new("unshare");
        inside
            .args(["--mount", "--"])
            .arg(env::current_exe()?)
            .args(env::args_os().skip(1))
            .env(IN_NAMESPACE_VARIABLE, "1");
        let status = inside.env("PATH", format!("{}:/usr/sbin", env::var("PATH")?)).status();
        ensure!(status.context("cannot run `unshare`")?.success(), "the run has failed");
        return Ok(());
    }
    let (runtime, mut reports, mut repairs) = (tokio::runtime::Runtime::new()?, 0, 0);
    for first in (0..cuts).step_by(CUTS_PER_DISK as usize) {
        let directory = tempfile::tempdir()?;
        let series = cut_repeatedly(inquest, directory.path(), CUTS_PER_DISK.min(cuts - first), &mut random);
        let (acknowledged, repaired) =
            runtime.block_on(series).with_context(|| format!("from cut {first} on"))?;
        (reports, repairs) = (reports + acknowledged, repairs + repaired);
    }
    println!(
        "After {cuts} power cuts, each of {reports} acknowledged reports is counted once, and every token, \
         revocation and decision holds. {repairs} files needed a repair from their second copy."
    );
    Ok(())
}

/// Cuts the power `cuts` times on one disk. Returns the number of acknowledged reports and the number of repairs.
async fn cut_repeatedly(
    inquest: &Path,
    directory: &Path,
    cuts: u32,
    random: &mut Rng,
) -> Result<(usize, usize)> {
    let (disk, mut ledger) = (Disk::new(directory)?, Ledger::default());
    let start = || Server::start_in(inquest, &disk.mount_point.join("data"), |_| {});
    let mut server = start()?;
    for cut in 0..cuts {
        let (connection, Ledger { reports, tokens, tickets }) = (server.connect()?, &mut ledger);
        let work = async {
            tokio::try_join!(
                repeat(async || reports.send(&connection).await),
                repeat(async || tokens.change(&connection).await),
                repeat(async || tickets.link(&connection).await),
            )
        };
        // The last sleep receives acknowledgements that were already in flight when the server was frozen.
        let cut_power = async {
            sleep(Duration::from_millis(random.u64(..MAX_MILLISECONDS_BEFORE_CUT))).await;
            server.signal("STOP")?;
            while !is_frozen(&server)? {
                sleep(Duration::from_millis(1)).await;
            }
            sleep(Duration::from_millis(20)).await;
            anyhow::Ok(())
        };
        tokio::select! {
            failed = work => failed.map(drop)?,
            frozen = cut_power => frozen?,
        }
        disk.lose_power(server)?;

        server = start().with_context(|| format!("after cut {cut}"))?;
        let (differences, notes) = (ledger.compare(&server).await?, ledger::damage(&server).await?);
        ensure!(differences == Differences::default(), "after cut {cut}: {differences:?}");
        ensure!(notes.iter().all(|note| !note.data_lost), "after cut {cut}: {notes:?}");
    }
    Ok((ledger.reports.count(), ledger::damage(&server).await?.len()))
}

async fn repeat(mut step: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    loop {
        step().await?;
        sleep(Duration::from_millis(5)).await;
    }
}

/// Whether all threads of the server have stopped. A thread that is in a sync call stops only when the call returns.
fn is_frozen(server: &Server) -> Result<bool> {
    let mut threads = fs::read_dir(format!("/proc/{}/task", server.process_id()))?.flatten();
    Ok(threads.all(|it| {
        fs::read_to_string(it.path().join("status")).is_ok_and(|status| status.contains("State:\tT"))
    }))
}

impl Disk {
    fn new(directory: &Path) -> Result<Self> {
        let disk = Self { image: directory.join("image"), mount_point: directory.join("disk") };
        fs::File::create(&disk.image)?.set_len(IMAGE_BYTES)?;
        fs::create_dir(&disk.mount_point)?;
        tools::output(Command::new("mkfs.ext4").args(["-q", "-E", "lazy_itable_init=0"]).arg(&disk.image))?;
        disk.mount().map(|()| disk)
    }

    /// Mounts the image with a long commit interval, so that ext4 writes nothing while the image is copied.
    fn mount(&self) -> Result<()> {
        tools::output(
            Command::new("mount").args(["-o", "loop,commit=600"]).arg(&self.image).arg(&self.mount_point),
        )
        .map(drop)
    }

    fn lose_power(&self, frozen: Server) -> Result<()> {
        let copy = self.image.with_extension("copy");
        tools::output(Command::new("cp").arg("--sparse=always").arg(&self.image).arg(&copy))?;
        drop(frozen);
        tools::output(Command::new("umount").arg(&self.mount_point))?;
        fs::rename(copy, &self.image)?;
        self.mount()
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.mount_point).status();
    }
}
