//! Test support: a program obfuscated by the real ProGuard. These functions panic on any error.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

const SOURCE: &str = include_str!("Main.java");
const RULES: &str = "-injars classes -outjars shop.jar -printmapping mapping.txt -dontwarn -dontnote
-keepattributes SourceFile,LineNumberTable -renamesourcefileattribute SourceFile
-optimizations method/inlining/unique
-keep class com.shop.Main { public static void main(java.lang.String[]); }
";

/// An obfuscated build of `Main.java`. In it, `divisor` is inlined into `average` and throws `EmptyCart`, which `main`
/// wraps.
pub struct Obfuscated {
    pub mapping: PathBuf,
    /// What the program prints when it fails.
    pub trace: String,
    _directory: TempDir,
}

impl Obfuscated {
    /// Builds and runs the program. `rules` are extra ProGuard options, such as one that changes the names.
    pub fn build(rules: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let run = |line: &str| {
            let mut words = line.split(' ');
            let output = Command::new(words.next().unwrap()).args(words).current_dir(&directory).output();
            output.unwrap_or_else(|error| panic!("{line}: {error}; `scripts/install-tools test` installs it"))
        };
        fs::write(directory.path().join("Main.java"), SOURCE).unwrap();
        fs::write(directory.path().join("rules.pro"), format!("{RULES}{rules}")).unwrap();
        for step in ["javac --release 8 -d classes Main.java", "proguard @rules.pro"] {
            let output = run(step);
            assert!(output.status.success(), "{step}: {output:?}");
        }
        let trace = String::from_utf8(run("java -cp shop.jar com.shop.Main").stderr).unwrap();
        Self { mapping: directory.path().join("mapping.txt"), trace, _directory: directory }
    }
}
