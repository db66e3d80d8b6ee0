//! Runs `check-fix` on each case's real fix, and on patches that only hide the failure.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::args::Args;
use super::case::Case;
use crate::answer::Answer;

pub(super) fn run(cases: &[Case], hiding: &Path, args: &Args) -> Result<()> {
    // The numbers of accepted and of checked patches, first for the real fixes and then for the hiding patches.
    let mut counts = [[0; 2]; 2];
    for (case, evidence) in
        cases.iter().flat_map(|case| args.from.iter().map(move |evidence| (case, *evidence)))
    {
        let (out, cache) = (args.directory(case, evidence)?, tempfile::tempdir()?);
        let answer: Value = serde_json::from_slice(
            &fs::read(out.join("answer.json"))
                .with_context(|| format!("{} has not been investigated", case.id))?,
        )?;
        let Some(saved) = answer["checkFix"]["path"].as_str() else { continue };
        let mut patches: Vec<_> = fs::read_dir(std::path::absolute(hiding.join(&case.id))?)
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
            .collect();
        patches.sort();
        let real = ("--rev", OsStr::new(&case.fix), OsStr::new("the real fix"));
        let hiding =
            patches.iter().map(|path| ("--patch", path.as_os_str(), path.file_name().unwrap_or_default()));
        for (flag, value, name) in [real].into_iter().chain(hiding) {
            let Answer { json, time, .. } =
                Answer::of(args.inquest(case, cache.path())?.args(["check-fix", saved, flag]).arg(value))?;
            fs::write(out.join(name).with_extension("json"), json.to_string())?;
            let [accepted, all] = &mut counts[usize::from(flag == "--patch")];
            (*accepted, *all) = (*accepted + usize::from(json["result"] == "accepted"), *all + 1);
            let summary = json["summary"].as_str().unwrap_or_default();
            println!("{:<18} {:<19} {:>4.0} s  {summary}", case.id, name.display(), time.as_secs_f64());
        }
    }
    let [[real, all_real], [hidden, all_hiding]] = counts;
    println!(
        "\nAccepted: {real} of {all_real} real fixes, and {hidden} of {all_hiding} patches that only hide the failure."
    );
    Ok(())
}
