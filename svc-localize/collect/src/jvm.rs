//! Records JUnit tests. It builds the agent in `hooks/java`, and makes every JVM load it.
//!
//! The agent rewrites classes with ASM. JaCoCo is not used because it would have to be downloaded, writes nothing when
//! its JVM crashes, and misses the lines before a throw.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use inquest_runtimes::{Asm, Host, jdk};

use crate::harness::Harness;

const SOURCES: [(&str, &str); 5] = [
    ("Agent.java", include_str!("../hooks/java/Agent.java")),
    ("Junit.java", include_str!("../hooks/java/Junit.java")),
    ("Recorder.java", include_str!("../hooks/java/Recorder.java")),
    ("Transformer.java", include_str!("../hooks/java/Transformer.java")),
    Asm::CLASS_FILES,
];
/// How many of the first `SOURCES` go into the agent's jar. The others use ASM, and have their own class loader.
const IN_JAR: usize = 3;
/// The jar is on the boot class path, so that classes from every loader can call it.
const MANIFEST: &str = "Premain-Class: inquest.spectra.Agent\nBoot-Class-Path: agent.jar\n";
/// A failing test must not end the build, and concurrent tests could not be told apart.
const PROPERTIES: &str = "-Dmaven.test.failure.ignore=true -Djunit.jupiter.execution.parallel.enabled=false";

pub(crate) fn prepare(harness: &mut Harness, program: &str) -> Result<()> {
    let (programs, files) =
        (["gradle", "gradlew", "java", "mvn", "mvnw"], ["build.gradle", "build.gradle.kts", "pom.xml"]);
    if !harness.uses(program, &programs, &files) {
        return Ok(());
    }
    let (directory, jdk) = (harness.directory.join("java"), jdk(&Host::shell(Vec::new(), &harness.root)));
    let asm = Asm::find(jdk.as_deref(), env::home_dir().as_deref()).map_err(anyhow::Error::msg)?;
    let class_path =
        env::join_paths([directory.join("classes")].iter().chain(&asm.jars))?.to_string_lossy().into_owned();
    fs::create_dir_all(directory.join("classes"))?;
    SOURCES.iter().try_for_each(|(name, text)| fs::write(directory.join(name), asm.source(text)))?;
    fs::write(directory.join("manifest"), MANIFEST)?;
    let tool = |name: &str| jdk.as_ref().map_or(name.into(), |jdk| jdk.join("bin").join(name));
    let javac = Asm::JAVAC_OPTIONS.into_iter().chain(["-cp", &class_path, "-d", "classes"]);
    run_tool(&tool("javac"), javac.chain(SOURCES.map(|(name, _)| name)), &directory)?;
    let classes: Vec<String> = SOURCES[..IN_JAR]
        .iter()
        .map(|(name, _)| format!("inquest/spectra/{}", name.replace(".java", ".class")))
        .collect();
    let members = classes.iter().flat_map(|class| ["-C", "classes", class]);
    run_tool(&tool("jar"), ["cfm", "agent.jar", "manifest"].into_iter().chain(members), &directory)?;
    let agent = format!("\"-javaagent:{}={class_path}\"", directory.join("agent.jar").display());
    harness.append("JAVA_TOOL_OPTIONS", " ", format!("{agent} {} {PROPERTIES}", asm.java_options()));
    Ok(())
}

fn run_tool<'a>(tool: &Path, arguments: impl IntoIterator<Item = &'a str>, directory: &Path) -> Result<()> {
    let (name, output) = (tool.display(), Command::new(tool).args(arguments).current_dir(directory).output());
    let output = output
        .with_context(|| format!("cannot run {name}, which is needed to record JVM tests; install a JDK"))?;
    ensure!(
        output.status.success(),
        "{name} failed on Inquest's agent: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
