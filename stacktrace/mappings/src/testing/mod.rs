//! A program that the real ProGuard has obfuscated. Every failure here is a panic, as in a test.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

const SOURCE: &str = include_str!("Main.java");
const RULES: &str = "-injars classes -outjars shop.jar -printmapping mapping.txt -dontwarn -dontnote
-keepattributes SourceFile,LineNumberTable -renamesourcefileattribute SourceFile
-optimizations method/inlining/unique
-keep class com.shop.Main { public static void main(java.lang.String[]); }
";

/// `Main.java`, in which `divisor` is inlined into `average`, throws `EmptyCart`, and that is wrapped.
pub struct Obfuscated {
    pub mapping: PathBuf,
    /// What the program prints when it fails.
    pub trace: String,
    _directory: TempDir,
}

impl Obfuscated {
    /// `rules` are further options of ProGuard, such as one that gives other names.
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
