//! Measures the scrubber's false negatives and false positives on labelled texts, and its speed.

use std::{
    fs::File,
    hint::black_box,
    io::{BufReader, Read},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use flate2::read::MultiGzDecoder;
use inquest_ingest_engine::scrub;
use serde::{Deserialize, de::DeserializeOwned};

/// A secret has leaked if this many consecutive bytes of it remain.
const LEAK_BYTES: usize = 4;
/// How long the speed test runs. The fastest pass counts.
const TIMING: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A directory with secrets.jsonl and harmless.jsonl, such as tests/benchmarks/scrubbing/held-out
    set: PathBuf,
    /// Also count the changes to real traces: JSON Lines with a `text` field, plain or gzipped
    #[arg(long, num_args = 1.., value_name = "FILE")]
    traces: Vec<PathBuf>,
    /// Print each text that is scrubbed wrongly
    #[arg(long)]
    list: bool,
}

#[derive(Deserialize)]
struct Text {
    text: String,
}

#[derive(Deserialize)]
struct Labelled {
    text: String,
    secret: String,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let secrets: Vec<Labelled> = read(&args.set.join("secrets.jsonl"))?;
    for Labelled { text, secret } in &secrets {
        ensure!(leaks(text, secret, text), "a leak of {secret:?} could not be seen in {text:?}");
    }
    let leaked = secrets.iter().filter(|it| leaks(&it.text, &it.secret, &scrub::text(&it.text)));
    report("Secrets that leak", leaked.map(|it| &*it.text).collect(), secrets.len(), args.list);

    let harmless: Vec<Text> = read(&args.set.join("harmless.jsonl"))?;
    report("Harmless texts that are changed", changed(&harmless), harmless.len(), args.list);
    let all = secrets.iter().map(|it| &*it.text).chain(harmless.iter().map(|it| &*it.text));
    println!("Speed on both: {:.0} MB/s", speed(&all.collect::<Vec<_>>()));

    let mut traces = Vec::<Text>::new();
    for path in &args.traces {
        traces.extend(read(path)?);
    }
    if !traces.is_empty() {
        report("Traces that are changed", changed(&traces), traces.len(), false);
        println!(
            "Speed on traces: {:.0} MB/s",
            speed(&traces.iter().map(|it| &*it.text).collect::<Vec<_>>())
        );
    }
    Ok(())
}

/// Whether a piece of the secret remains in `scrubbed`. Pieces that also occur elsewhere in the text do not count.
fn leaks(text: &str, secret: &str, scrubbed: &str) -> bool {
    let rest = text.replace(secret, "\0") + "[secret]";
    let holds = |text: &str, piece: &[u8]| text.as_bytes().windows(LEAK_BYTES).any(|it| it == piece);
    secret.as_bytes().windows(LEAK_BYTES).any(|piece| holds(scrubbed, piece) && !holds(&rest, piece))
}

fn changed(texts: &[Text]) -> Vec<&str> {
    texts.iter().map(|it| &*it.text).filter(|text| scrub::text(text) != *text).collect()
}

fn report(title: &str, texts: Vec<&str>, total: usize, list: bool) {
    println!("{title}: {} of {total} ({:.1}%)", texts.len(), 100.0 * texts.len() as f64 / total as f64);
    if list {
        texts.into_iter().for_each(|text| println!("  {:?}", scrub::text(text)));
    }
}

/// Returns the scrubber's speed in megabytes per second.
fn speed(texts: &[&str]) -> f64 {
    let (start, mut fastest) = (Instant::now(), Duration::MAX);
    while start.elapsed() < TIMING {
        let pass = Instant::now();
        texts.iter().for_each(|text| drop(black_box(scrub::text(black_box(text)))));
        fastest = fastest.min(pass.elapsed());
    }
    texts.iter().map(|text| text.len()).sum::<usize>() as f64 / fastest.as_secs_f64() / 1e6
}

fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Vec<T>> {
    let problem = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(problem)?;
    let is_packed = path.extension().is_some_and(|suffix| suffix == "gz");
    let reader: Box<dyn Read> = if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let rows = serde_json::Deserializer::from_reader(BufReader::new(reader)).into_iter();
    let rows: Vec<T> = rows.collect::<Result<_, _>>().with_context(problem)?;
    ensure!(!rows.is_empty(), "{} has no texts", path.display());
    Ok(rows)
}
