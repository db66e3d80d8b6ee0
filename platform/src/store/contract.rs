//! The contract tests of [`Store`]. Each test runs on both engines.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use super::{Engine, Key, Options, Store};
use crate::{CancellationToken, DamageLog, Error, directory, tests::ledger};

type Model = BTreeMap<Key, Vec<u8>>;

struct TestEnv {
    data: tempfile::TempDir,
    engine: Engine,
}

impl TestEnv {
    fn new(engine: Engine) -> Self {
        Self { data: tempfile::tempdir().unwrap(), engine }
    }

    fn directory(&self) -> PathBuf {
        self.data.path().join("store")
    }

    fn damage(&self) -> DamageLog {
        DamageLog::of(self.data.path())
    }

    fn options(&self) -> Options {
        Options { engine: self.engine, ..Options::new(2, &self.damage(), &CancellationToken::new()) }
    }

    fn open(&self) -> Store {
        Store::open(&self.directory(), &self.options()).unwrap()
    }

    /// Copies the files as they are now, which is the state that a kill would leave.
    fn copy(&self) -> Self {
        let copy = Self::new(self.engine);
        for file in files(&self.directory()) {
            let target = copy.directory().join(file.strip_prefix(self.directory()).unwrap());
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::write(target, written_part(&file)).unwrap();
        }
        copy
    }

    fn journal(&self) -> PathBuf {
        files(&self.directory())
            .into_iter()
            .find(|file| file.ends_with("journal") || file.ends_with("0.jnl"))
            .unwrap()
    }

    fn holds_on_disk(&self, text: &[u8]) -> bool {
        files(&self.directory())
            .iter()
            .any(|file| memchr::memmem::find(&fs::read(file).unwrap(), text).is_some())
    }
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let mut all: Vec<_> = directory::list(directory).unwrap();
    all.sort();
    all.into_iter().flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// A file's content without fjall's preallocated zeros. These tests write less than 1 MiB of journal.
fn written_part(file: &Path) -> Vec<u8> {
    let mut bytes = fs::read(file).unwrap();
    if file.extension().is_some_and(|extension| extension == "jnl") {
        bytes.truncate(1 << 20);
        bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
    }
    bytes
}

fn table() -> Key {
    Key::new(&ledger(), "t")
}

async fn commit(store: &Store, writes: impl IntoIterator<Item = (u64, Option<Vec<u8>>)>) {
    let mut txn = store.begin().await;
    for (number, value) in writes {
        match value {
            Some(value) => txn.put(table().number(number), &value),
            None => txn.delete(table().number(number)),
        }
    }
    txn.commit().await.unwrap();
}

fn content(store: &Store) -> Model {
    store.scan(&table()).collect::<Result<_, _>>().unwrap()
}

/// Runs commits that add, overwrite and delete, and returns the content after each commit.
async fn fill(store: &Store, commits: u64) -> Vec<Model> {
    let mut history = vec![content(store)];
    for n in 0..commits {
        let value =
            format!("the value of commit {n}; ").repeat(if n % 10 == 3 { 400 } else { 3 }).into_bytes();
        commit(store, [(n, Some(value.clone())), (n / 2 + 1000, Some(value)), (n / 3 * 2 + 1, None)]).await;
        history.push(content(store));
    }
    history
}

macro_rules! on_both_engines {
    ($($test:ident),* $(,)?) => {
        mod sled {
            $(#[tokio::test] async fn $test() { super::$test(super::TestEnv::new(super::Engine::Sled)).await })*
        }
        mod fjall {
            $(#[tokio::test] async fn $test() { super::$test(super::TestEnv::new(super::Engine::Fjall)).await })*
        }
    };
}

on_both_engines!(
    records_of_any_size_survive_reopening,
    a_scan_sees_one_snapshot_from_both_ends,
    a_key_past_the_limit_is_refused_and_the_store_stays_usable,
    a_newer_format_is_refused_untouched,
    a_directory_serves_one_process,
    compaction_leaves_nothing_deleted_on_the_disk,
    records_move_to_the_other_engine_whatever_a_kill_has_left,
    a_torn_write_is_no_damage,
    no_flipped_bit_changes_a_record_without_a_note,
    no_flipped_bit_costs_a_closed_store_anything,
    a_second_flip_after_a_repair_costs_nothing_either,
    access_records_are_dropped_when_commits_are_lost,
);

async fn records_of_any_size_survive_reopening(env: TestEnv) {
    let value = |size: usize| Some((0..size).map(|at| (at % 251) as u8).collect());
    let store = env.open();
    commit(&store, (0..40).map(|number| (number, value(600_000)))).await;
    commit(&store, [(0, value(0)), (1, value(4096)), (2, value(9000)), (3, None)]).await;
    let before = content(&store);
    drop(store);

    assert_eq!(before.values().map(Vec::len).take(4).collect::<Vec<_>>(), [0, 4096, 9000, 600_000]);
    assert!(content(&env.open()) == before);
    assert!(env.damage().list().unwrap().is_empty());
    // sled never syncs the files in which it keeps large pages.
    assert!(!files(&env.directory()).iter().any(|file| file.parent().unwrap().ends_with("blobs")));
}

async fn a_scan_sees_one_snapshot_from_both_ends(env: TestEnv) {
    let store = env.open();
    commit(&store, (0..100).map(|number| (number * 2, Some(vec![number as u8; 5000])))).await;
    let (before, mut scan) = (content(&store), store.scan::<Vec<u8>>(&table()));
    let mut seen = Model::new();
    for step in 0..100 {
        let (key, value) = if step % 2 == 0 { scan.next() } else { scan.next_back() }.unwrap().unwrap();
        assert!(seen.insert(key, value).is_none());
        let ahead = step * 7 % 100 * 2;
        commit(&store, [(ahead, (step % 3 == 0).then(|| vec![1])), (ahead + 1, Some(vec![2]))]).await;
    }
    assert!(scan.next().is_none() && seen == before);
    assert_eq!(store.scan_from::<Vec<u8>>(&table(), &Key(vec![0xfe])).count(), 0);
}

async fn a_key_past_the_limit_is_refused_and_the_store_stays_usable(env: TestEnv) {
    let store = env.open();
    for (length, fits) in [(70_000, false), (60_000, true)] {
        let (key, mut txn) = (table().text(&"a".repeat(length)), store.begin().await);
        txn.put(key.clone(), &1u32);
        assert_eq!(txn.commit().await.is_ok(), fits);
        assert_eq!(store.get::<u32>(&key).unwrap().is_some(), fits);
        assert_eq!(store.scan::<u32>(&key).count(), usize::from(fits));
    }
}

async fn a_newer_format_is_refused_untouched(env: TestEnv) {
    fs::create_dir(env.directory()).unwrap();
    fs::write(env.directory().join("FORMAT"), "3\n").unwrap();
    let refusal = Store::open(&env.directory(), &env.options()).err().unwrap();
    assert!(matches!(refusal, Error::NewerFormat { found: 3, supported: 2, .. }), "{refusal}");
    assert_eq!(files(&env.directory()).len(), 1);
}

async fn a_directory_serves_one_process(env: TestEnv) {
    let _first = env.open();
    assert!(matches!(Store::open(&env.directory(), &env.options()), Err(Error::InUse(_))));
}

async fn compaction_leaves_nothing_deleted_on_the_disk(env: TestEnv) {
    let store = env.open();
    commit(&store, [(1, Some(b"to be erased".into())), (2, Some(b"to be kept".into()))]).await;
    commit(&store, [(1, None)]).await;
    let mut scan = store.scan::<Vec<u8>>(&table());
    assert!(env.holds_on_disk(b"to be erased"));

    store.compact().await.unwrap();
    assert_eq!(scan.next().unwrap().unwrap().1, b"to be kept");
    drop(scan);
    assert!(!env.holds_on_disk(b"to be erased") && env.holds_on_disk(b"to be kept"));
    commit(&store, [(3, Some(b"later".into()))]).await;
    drop(store);
    assert_eq!(content(&env.open()).len(), 2);
}

async fn records_move_to_the_other_engine_whatever_a_kill_has_left(env: TestEnv) {
    let store = env.open();
    commit(&store, (0..2000).map(|number| (number, Some(vec![7; 100])))).await;
    let before = content(&store);
    drop(store);
    let other = if env.engine == Engine::Sled { Engine::Fjall } else { Engine::Sled };
    let (old, new) = (format!("{}-1", env.engine), format!("{other}-2"));

    // A kill during the copy leaves it unfinished.
    let moved = TestEnv { engine: other, ..env.copy() };
    fs::write(moved.directory().join(format!("{new}.unfinished")), "").unwrap();
    fs::create_dir(moved.directory().join(&new)).unwrap();
    fs::write(moved.directory().join(&new).join("journal"), "half a copy").unwrap();
    assert!(content(&moved.open()) == before);
    assert!(moved.directory().join(&new).exists() && !moved.directory().join(&old).exists());

    // A kill after the copy leaves the old records, which the later commits have outdated.
    commit(&moved.open(), [(0, None)]).await;
    fs::rename(env.directory().join(&old), moved.directory().join(&old)).unwrap();
    assert_eq!(content(&moved.open()).len(), before.len() - 1);
    assert!(!moved.directory().join(&old).exists() && moved.damage().list().unwrap().is_empty());
}

async fn a_torn_write_is_no_damage(env: TestEnv) {
    let store = env.open();
    let before = fill(&store, 5).await.pop().unwrap();
    let synced = env.copy();
    commit(&store, [(77, Some(vec![7; 3000]))]).await;
    let (whole, start) = (written_part(&env.journal()), written_part(&synced.journal()).len());

    for sector in (start..whole.len()).step_by(512) {
        let mut with_hole = whole.clone();
        with_hole[sector..whole.len().min(sector + 512)].fill(0);
        for journal in [&with_hole, &whole[..sector + 1]] {
            let torn = synced.copy();
            fs::write(torn.journal(), journal).unwrap();
            let store = torn.open();
            assert!(content(&store) == before);
            commit(&store, [(78, Some(vec![8]))]).await;
            drop(store);
            assert_eq!(content(&torn.open()).len(), before.len() + 1);
            assert_eq!(torn.damage().list().unwrap(), []);
        }
    }
}

/// Opens copies of a store with one flipped bit each, spread over every file that holds records.
fn with_flipped_bits(env: &TestEnv, mut check: impl FnMut(&TestEnv, Model, &str)) {
    for file in files(&env.directory()).into_iter().filter(|file| !file.ends_with("FORMAT")) {
        let (bytes, name) = (written_part(&file), file.strip_prefix(env.directory()).unwrap());
        let flips = if bytes.len() < 1000 { 3 } else { 16 };
        for at in (0..flips).map(|n| (bytes.len() * n / flips + 5 + n) % bytes.len().max(1)).take(bytes.len())
        {
            let (copy, mut bytes) = (env.copy(), bytes.clone());
            bytes[at] ^= 1 << (at % 8);
            fs::write(copy.directory().join(name), bytes).unwrap();
            let (found, location) = (content(&copy.open()), format!("{} at {at}", name.display()));
            check(&copy, found.clone(), &location);
            copy.damage().clear().unwrap();
            assert!(content(&copy.open()) == found, "{location}");
            assert_eq!(copy.damage().list().unwrap(), [], "{location} was not repaired for good");
        }
    }
}

async fn no_flipped_bit_changes_a_record_without_a_note(env: TestEnv) {
    let store = env.open();
    let history = fill(&store, 40).await;
    let mut noted = 0;
    with_flipped_bits(&env.copy(), |copy, found, location| {
        let notes = copy.damage().list().unwrap();
        noted += notes.len();
        // Whatever was saved is the state after some commit. sled has a second copy, so it loses nothing.
        let reached = history.iter().rposition(|state| *state == found).expect(location);
        assert_eq!(reached < 40, notes.iter().any(|note| note.data_lost), "{location}: {notes:?}");
        assert!(reached == 40 || env.engine == Engine::Fjall, "{location}");
    });
    assert!(noted >= 16, "{noted}");
}

async fn no_flipped_bit_costs_a_closed_store_anything(env: TestEnv) {
    let store = env.open();
    let whole = fill(&store, 40).await.pop().unwrap();
    store.close().unwrap();
    drop(store);
    // sled writes its snapshot file when it opens.
    drop(env.open());
    with_flipped_bits(&env, |copy, found, location| {
        assert!(
            found == whole && copy.damage().list().unwrap().iter().all(|note| !note.data_lost),
            "{location}"
        );
    });
}

async fn access_records_are_dropped_when_commits_are_lost(env: TestEnv) {
    let store = env.open();
    commit(&store, [(1, Some(b"a project".into())), (2, Some(b"a token".into()))]).await;
    let before_revocation = env.copy();
    commit(&store, [(2, None)]).await;
    let watermark = files(&env.directory()).into_iter().find(|file| file.ends_with("SYNCED")).unwrap();
    let copied_watermark =
        before_revocation.directory().join(watermark.strip_prefix(env.directory()).unwrap());
    fs::copy(watermark, copied_watermark).unwrap();

    let options = Options { drop_after_loss: Some(table().number(2)), ..before_revocation.options() };
    let found = content(&Store::open(&before_revocation.directory(), &options).unwrap());
    assert_eq!(found.into_values().collect::<Vec<_>>(), [b"a project"]);
    assert!(before_revocation.damage().list().unwrap().iter().all(|note| note.data_lost));
    assert_eq!(before_revocation.damage().list().unwrap().len(), 2);
}

async fn a_second_flip_after_a_repair_costs_nothing_either(env: TestEnv) {
    let store = env.open();
    fill(&store, 20).await;
    store.close().unwrap();
    drop(store);
    let mut journal = written_part(&env.journal());
    let middle = journal.len() / 2;
    journal[middle] ^= 1;
    fs::write(env.journal(), journal).unwrap();

    let store = env.open();
    commit(&store, [(77, Some(vec![7]))]).await;
    let whole = content(&store);
    store.close().unwrap();
    drop(store);
    with_flipped_bits(&env, |_, found, location| assert!(found == whole, "{location}"));
}

#[tokio::test]
async fn sled_reclaims_the_space_of_overwritten_records() {
    let env = TestEnv::new(Engine::Sled);
    let store = env.open();
    for round in 0..40 {
        commit(&store, [(1, Some(vec![round; 1 << 20]))]).await;
    }
    assert!(
        fs::metadata(env.journal()).unwrap().len() < 10 << 20 && !env.directory().join("sled-1").exists()
    );
    drop(store);
    assert!(content(&env.open()).into_values().eq([vec![39; 1 << 20]]));
}
