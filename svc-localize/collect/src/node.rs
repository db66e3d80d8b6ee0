//! Records Node tests, by making every Node process load the hook in `hooks/node`.

use std::fs;

use anyhow::Result;

use crate::harness::Harness;

const SOURCES: [(&str, &str); 4] = [
    ("preload.cjs", include_str!("../hooks/node/preload.cjs")),
    ("runners.cjs", include_str!("../hooks/node/runners.cjs")),
    ("coverage.cjs", include_str!("../hooks/node/coverage.cjs")),
    ("journal.cjs", include_str!("../hooks/node/journal.cjs")),
];
const PROGRAMS: [&str; 9] = ["jest", "mocha", "node", "npm", "npx", "pnpm", "tape", "vitest", "yarn"];

pub(crate) fn prepare(harness: &mut Harness, program: &str) -> Result<()> {
    if !harness.uses(program, &PROGRAMS, &["package.json"]) {
        return Ok(());
    }
    let directory = harness.directory.join("node");
    fs::create_dir(&directory)?;
    SOURCES.iter().try_for_each(|(name, text)| fs::write(directory.join(name), text))?;
    harness.append("NODE_OPTIONS", " ", format!("--require {:?}", directory.join(SOURCES[0].0)));
    Ok(())
}
