//! Builds the agent in `hooks/java`, and has every JVM load it.
//!
//! JaCoCo would have to be downloaded, writes nothing when its JVM crashes, and misses the lines before a throw.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::Harness;

const SOURCES: [(&str, &str); 5] = [
    ("Agent.java", include_str!("../hooks/java/Agent.java")),
    ("ClassRewriter.java", include_str!("../hooks/java/ClassRewriter.java")),
    ("CodeRewriter.java", include_str!("../hooks/java/CodeRewriter.java")),
    ("Junit.java", include_str!("../hooks/java/Junit.java")),
    ("Recorder.java", include_str!("../hooks/java/Recorder.java")),
];
/// On the boot class path, the classes of every loader can call it.
const MANIFEST: &str = "Premain-Class: inquest.spectra.Agent\nBoot-Class-Path: agent.jar\n";
/// A failure must not end the build, and tests that run at once could not be told apart.
const PROPERTIES: &str = "-Dmaven.test.failure.ignore=true -Djunit.jupiter.execution.parallel.enabled=false";

pub(crate) fn prepare(harness: &mut Harness, program: &str) -> Result<()> {
    if !harness.uses(program, &["mvn", "mvnw", "java"], &["pom.xml"]) {
        return Ok(());
    }
    let folder = harness.folder.join("java");
    fs::create_dir_all(folder.join("classes"))?;
    SOURCES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    fs::write(folder.join("manifest"), MANIFEST)?;
    let javac = ["-nowarn", "-source", "8", "-target", "8", "-d", "classes"].into_iter();
    run_tool("javac", javac.chain(SOURCES.map(|(name, _)| name)), &folder)?;
    run_tool("jar", ["cfm", "agent.jar", "manifest", "-C", "classes", "."], &folder)?;
    let options = format!("\"-javaagent:{}\" {PROPERTIES}", folder.join("agent.jar").display());
    harness.append("JAVA_TOOL_OPTIONS", " ", options);
    Ok(())
}

fn run_tool<'a>(name: &str, arguments: impl IntoIterator<Item = &'a str>, folder: &Path) -> Result<()> {
    let in_home = std::env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin").join(name));
    let tool = in_home.filter(|path| path.exists()).unwrap_or_else(|| PathBuf::from(name));
    let output = Command::new(tool).args(arguments).current_dir(folder).output();
    let output = output
        .with_context(|| format!("cannot run {name}, which recording a JVM's tests needs; install a JDK"))?;
    ensure!(
        output.status.success(),
        "{name} failed on Inquest's agent: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
