//! Finds ASM, the library with which Inquest's agents rewrite class files.
//!
//! ASM is never downloaded. JDKs up to version 23 include a copy under another package name. Later JDKs use the newest
//! jars from Maven, Gradle or the system.

use std::path::{Path, PathBuf};

use super::pom::Dependency;
use super::repository::{Declared, Repositories, SYSTEM_REPOSITORY, jars};
use crate::source::read_text;

const LAST_JDK_WITH_A_COPY: u32 = 23;
const COPY: &str = "jdk.internal.org.objectweb.asm";

pub struct Asm {
    /// ASM's jars. The list is empty when the JDK's own copy is used.
    pub jars: Vec<PathBuf>,
}

impl Asm {
    /// The name and text of the source file with which every agent reads and writes classes.
    pub const CLASS_FILES: (&str, &str) =
        ("ClassFiles.java", include_str!("../../../agent/jvm/ClassFiles.java"));
    /// At Java 8's language level, javac ignores modules and allows access to the JDK's copy of ASM.
    pub const JAVAC_OPTIONS: [&str; 6] = ["-nowarn", "-source", "8", "-target", "8", "-XDignore.symbol.file"];

    /// Finds ASM for the JDK in the directory `jdk`. `home` is the user's home directory.
    pub fn find(jdk: Option<&Path>, home: Option<&Path>) -> Result<Self, String> {
        let release = jdk.and_then(|jdk| read_text(&jdk.join("release"))).unwrap_or_default();
        let version =
            regex!(r#"JAVA_VERSION="(\d+)"#).captures(&release).and_then(|it| it[1].parse::<u32>().ok());
        let Some(version) = version.filter(|it| *it > LAST_JDK_WITH_A_COPY) else {
            return Ok(Self { jars: Vec::new() });
        };
        let repositories = Repositories {
            maven: home
                .map(|it| it.join(".m2/repository"))
                .into_iter()
                .chain([SYSTEM_REPOSITORY.into()])
                .collect(),
            gradle: home.map(|it| it.join(".gradle/caches/modules-2/files-2.1")),
        };
        let mut declared = Declared::default();
        declared.dependencies.push(Dependency::any_version("org.ow2.asm", "asm-tree"));
        match jars(declared, &repositories) {
            jars if jars.len() > 1 => Ok(Self { jars }),
            _ => Err(format!(
                "JDK {version} needs ASM's jars; install libasm-java, or run `mvn dependency:get -Dartifact=org.ow2.asm:asm-tree:9.8`"
            )),
        }
    }

    /// Rewrites a source file to import the copy of ASM that was found.
    pub fn source(&self, text: &str) -> String {
        if self.jars.is_empty() {
            text.replace("import org.objectweb.asm", &format!("import {COPY}"))
        } else {
            text.to_owned()
        }
    }

    /// The JVM options that give an agent access to ASM. JDK 8 has no modules and ignores these options.
    pub fn java_options(&self) -> String {
        let exports =
            ["", ".tree"].map(|package| format!(" --add-exports=java.base/{COPY}{package}=ALL-UNNAMED"));
        if self.jars.is_empty() {
            format!("-XX:+IgnoreUnrecognizedVMOptions{}", exports.concat())
        } else {
            String::new()
        }
    }
}
