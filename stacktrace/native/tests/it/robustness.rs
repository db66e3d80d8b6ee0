//! Damaged files, and files that exceed a limit. Each case is determined by its seed.

use inquest_native::{DumpError, MAX_THREADS, fuzz, inspect, portable};

use crate::{SAMPLE, lines, local, unwind};

/// Overwrites a few words. Most formats keep their tables near the file's two ends.
fn damaged(file: &[u8], seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut file = file.to_vec();
    for _ in 0..random.usize(1..8) {
        let reach = [256, 4096, file.len()][random.usize(..3)].min(file.len() - 8);
        let distance = random.usize(..reach);
        let start = (if random.bool() { distance } else { file.len() - 8 - distance }) & !3;
        let values = [0, 1, u64::MAX, u64::MAX - 7, 1 << 31, random.u64(..), random.u64(..4096)];
        let length = [1, 4, 8][random.usize(..3)];
        file[start..][..length]
            .copy_from_slice(&values[random.usize(..values.len())].to_le_bytes()[..length]);
    }
    if random.u8(..8) == 0 {
        file.truncate(random.usize(..file.len()));
    }
    file
}

#[test]
fn a_damaged_dump_gives_a_trace_or_an_error() {
    let own = portable(&SAMPLE.core, &local(&[])).unwrap();
    for (name, dump) in [("minidump", &SAMPLE.minidump), ("core", &SAMPLE.core), ("portable", &own)] {
        let mut read = 0;
        for seed in 0..120 {
            let outcome = std::panic::catch_unwind(|| fuzz::dump(&damaged(dump, seed)));
            if let Ok(analysis) = outcome.unwrap_or_else(|_| panic!("{name} with seed {seed}")) {
                assert!(!analysis.trace.frames.is_empty(), "{name} with seed {seed}");
                read += 1;
            }
        }
        assert!((60..120).contains(&read), "{read} of the damaged {name}s were read");
    }
}

#[test]
fn a_damaged_symbol_file_gives_names_or_an_error() {
    let named =
        (0..120).filter(|seed| fuzz::symbols(&damaged(&SAMPLE.executable, *seed)).is_ok_and(|it| it > 0));
    assert!((30..120).contains(&named.count()));
}

#[test]
fn a_truncated_dump_is_reported() {
    let cut = unwind(&SAMPLE.minidump[..SAMPLE.minidump.len() - 100], &[&SAMPLE.executable]);
    assert_eq!(lines(&cut.trace.frames), crate::NULL_WRITE_STACK);
    assert_eq!(cut.problems, ["the dump is cut short, so stacks may end early"]);
    assert_eq!(
        inspect(&SAMPLE.minidump[..20]),
        Err(DumpError::Damaged("its directory of streams is missing"))
    );
    assert_eq!(
        inspect(&SAMPLE.core[..2000]).err().map(|it| it.to_string().contains("cut short")),
        Some(true)
    );
    assert_eq!(inspect(&SAMPLE.executable), Err(DumpError::NotADump));
}

#[test]
fn a_module_whose_headers_are_truncated_is_still_listed() {
    let word = |at: usize| u64::from_le_bytes(SAMPLE.core[at..at + 8].try_into().unwrap()) as usize;
    // The executable's mapping is the first segment that starts with an ELF header.
    let mut entries = (word(32)..).step_by(56);
    let entry = entries.find(|entry| SAMPLE.core[word(entry + 8)..].starts_with(b"\x7fELF")).unwrap();
    // The shorter length ends inside the seventh program header, and the longer one after the notes.
    for (length, build_id) in [(64 + 6 * 56 + 20, ""), (1200, SAMPLE.build_id.as_str())] {
        let mut core = SAMPLE.core.clone();
        core[entry + 32..][..8].copy_from_slice(&u64::to_le_bytes(length));
        let summary = inspect(&core).unwrap();
        assert_eq!((summary.program.as_str(), summary.build_id.as_str()), ("crasher", build_id));
    }
}

#[test]
fn a_dump_past_a_limit_is_refused_by_its_headers() {
    let size = 4 + 48 * (MAX_THREADS as u32 + 1);
    let header = [0x504d_444d, 0xa793, 1, 32, 0, 0, 0, 0, 3, size, 44].map(u32::to_le_bytes).concat();
    let dump = [header, vec![0; size as usize]].concat();
    assert_eq!(inspect(&dump).unwrap_err().to_string(), "the dump has 8193 threads; the limit is 8192");

    let mut core = SAMPLE.core.clone();
    let sections = u64::from_le_bytes(core[40..48].try_into().unwrap()) as usize;
    core[56..58].fill(0xff);
    core[sections + 44..][..4].fill(0xff);
    assert!(matches!(inspect(&core), Err(DumpError::PastLimit { what: "memory mappings", .. })));
}
