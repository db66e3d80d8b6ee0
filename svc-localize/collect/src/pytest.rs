//! Records pytest's tests, by making it load the plug-in in `hooks`.

use std::fs;

use anyhow::Result;

use crate::harness::Harness;

const MODULE: &str = "inquest_spectra";

pub(crate) fn prepare(harness: &mut Harness) -> Result<()> {
    let directory = harness.directory.join("python");
    fs::create_dir(&directory)?;
    fs::write(directory.join(MODULE).with_extension("py"), include_str!("../hooks/inquest_spectra.py"))?;
    harness.append("PYTHONPATH", ":", directory);
    harness.append("PYTEST_PLUGINS", ",", MODULE);
    Ok(())
}
