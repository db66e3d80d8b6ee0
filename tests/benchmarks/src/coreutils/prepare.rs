//! Builds coreutils with each compiler, and reuses what is already built.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, ensure};
use clap::ValueEnum;

use super::{Build, Builds, Set};
use crate::generators::afl;
use crate::{speed, tools};

/// A make target for the headers that `make all` would generate first. The goal `Makefile` keeps the list of goals from
/// being empty. With an empty list, this rule would be the default and would recurse forever.
const GENERATED_RULE: &str = "--eval=generated: ; $(MAKE) Makefile $(BUILT_SOURCES)";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The unpacked source package of coreutils, which is not modified
    source: PathBuf,
    /// The directory for the builds, which cannot be moved afterwards
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The programs to build
    #[arg(long, default_value = "ifse")]
    set: Set,
    /// Build these programs instead of the set
    #[arg(long, value_delimiter = ',', value_name = "PROGRAMS")]
    only: Vec<String>,
    /// The builds to create [default: the builds of --rebuild and --relink, or else all]
    #[arg(long, value_delimiter = ',')]
    builds: Vec<Build>,
    /// Compile these builds from scratch, without configuring again
    #[arg(long, value_delimiter = ',', value_name = "BUILDS")]
    rebuild: Vec<Build>,
    /// Relink the inquest build, to give it the runtime of a newer inquest-cc
    #[arg(long)]
    relink: bool,
    /// The compiler to measure; it is copied on the first run, and by --relink and --rebuild inquest
    #[arg(long, default_value = "target/release/inquest-cc", value_name = "BINARY")]
    inquest_cc: PathBuf,
    /// The level of optimisation
    #[arg(long, default_value = "0", value_parser = ["0", "1", "2"], value_name = "N")]
    opt_level: String,
    /// How many files to compile at once
    #[arg(long, default_value = "1", value_name = "N")]
    jobs: NonZeroUsize,
}

pub(super) fn prepare(args: &Args) -> anyhow::Result<()> {
    let programs = args.set.programs(&args.only)?;
    let is_coreutils = args.source.join("configure").is_file() && args.source.join("src/basenc.c").is_file();
    ensure!(is_coreutils, "{} is not what `apt-get source coreutils` unpacks", args.source.display());
    fs::create_dir_all(args.out.join("bin"))
        .with_context(|| format!("cannot create {}", args.out.display()))?;
    let preparer = Preparer { args, builds: Builds::open(&args.out)? };

    let renews_compiler = args.relink || args.rebuild.contains(&Build::Inquest);
    if renews_compiler || !preparer.builds.inquest_cc().exists() {
        fs::copy(&args.inquest_cc, preparer.builds.inquest_cc()).with_context(|| {
            format!("cannot copy {}: run `make build`, or give --inquest-cc", args.inquest_cc.display())
        })?;
    }
    let named = [&args.builds[..], &args.rebuild, args.relink.then_some(Build::Inquest).as_slice()].concat();
    for &build in Build::value_variants().iter().filter(|build| named.is_empty() || named.contains(build)) {
        let started = Instant::now();
        preparer.make(build, &programs).with_context(|| format!("the {} build failed", build.name()))?;
        println!("{:<8} {} programs after {:.0?}", build.name(), programs.len(), started.elapsed());
    }
    Ok(())
}

struct Preparer<'a> {
    args: &'a Args,
    builds: Builds,
}

impl Preparer<'_> {
    fn make(&self, build: Build, programs: &[&str]) -> anyhow::Result<()> {
        let optimisation = format!("-O{}", if build == Build::Gcov { "0" } else { &self.args.opt_level });
        let tree = self.tree(build, &optimisation)?;
        if build == Build::Inquest && self.args.relink {
            // Delete the programs that are not selected too, so that no stale binary is measured later.
            for program in Set::Ifse.programs(&[])? {
                self.builds.binary(build, program).map_or(Ok(()), fs::remove_file)?;
            }
        }
        let (compiler, link_args) = match build {
            Build::Inquest => ("inquest-cc".to_owned(), Vec::new()),
            Build::Gcov => ("gcc".to_owned(), Vec::new()),
            Build::Afl | Build::Cmplog => (afl::COMPILER.to_owned(), afl::link_args(&tree)?),
            Build::Plain => (self.builds.clang()?, speed::stopwatch::link_args(&tree)?),
        };
        let make = |flags: &str| -> anyhow::Result<Command> {
            let mut make = self.command("make", &tree)?;
            make.envs((build == Build::Cmplog).then_some((afl::CMPLOG_VARIABLE, "1")));
            make.args([format!("--jobs={}", self.args.jobs), format!("CC={compiler}")]);
            make.arg(format!("CFLAGS={optimisation} {flags}"));
            Ok(make)
        };
        let log = tree.join("make.log");
        logged(make("")?.args([GENERATED_RULE, "generated"]), &log)?;
        // The library is built without coverage: it is not measured, and its counts would slow each replay.
        logged(make("")?.arg("lib/libcoreutils.a"), &log)?;
        let counting = format!("--coverage -fprofile-dir={}", self.builds.replay_directory().display());
        let mut make = make(if build == Build::Gcov { &counting } else { "" })?;
        make.arg(format!("LDFLAGS={}", link_args.join(" ")));
        logged(make.args(programs.iter().map(|program| format!("src/{program}"))), &log)
    }

    /// Returns the build's own copy of a configured source tree, and creates it if necessary.
    fn tree(&self, build: Build, optimisation: &str) -> anyhow::Result<PathBuf> {
        let tree = self.builds.tree(build);
        match self.builds.optimisation(build).filter(|_| !self.args.rebuild.contains(&build)) {
            Some(before) => ensure!(
                before == optimisation,
                "it was made with {before}: give that level, or --rebuild {}",
                build.name()
            ),
            None => {
                // The other compilers are all clang, and share inquest-cc's configuration.
                let configured = self.configured(if build == Build::Gcov { "gcc" } else { "inquest-cc" })?;
                replace_with_copy(&configured, &tree)?;
                fs::write(self.builds.optimisation_file(build), optimisation)?;
            }
        }
        Ok(tree)
    }

    fn configured(&self, compiler: &str) -> anyhow::Result<PathBuf> {
        let tree = self.builds.directory.join("configured").join(compiler);
        let mark = tree.join(".finished");
        if !mark.exists() {
            replace_with_copy(&self.args.source, &tree)?;
            let mut configure = self.command("sh", &tree)?;
            // `FORCE_UNSAFE_CONFIGURE` allows root to run the script.
            configure.envs([("CC", compiler), ("CFLAGS", "-O0"), ("FORCE_UNSAFE_CONFIGURE", "1")]);
            // Translations would add two lines to each program, which the other tools' figures do not include.
            let line = if compiler == "gcc" { "./configure --disable-nls" } else { "./configure" };
            logged(configure.args(["-c", line]), &tree.join("configure.log"))?;
            File::create(mark)?;
        }
        Ok(tree)
    }

    /// Creates a command that has the copy of inquest-cc on its `PATH`.
    fn command(&self, program: &str, directory: &Path) -> anyhow::Result<Command> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let directories = [self.builds.directory.join("bin")].into_iter().chain(std::env::split_paths(&path));
        let mut command = tools::command(program, directory);
        command.env("PATH", std::env::join_paths(directories)?);
        Ok(command)
    }
}

/// Replaces `to` with a copy of `from`. It preserves modification times, or else make would run autoconf.
fn replace_with_copy(from: &Path, to: &Path) -> anyhow::Result<()> {
    if to.exists() {
        ensure!(to.join("src/basenc.c").exists(), "{} exists and is not a copy of coreutils", to.display());
        fs::remove_dir_all(to)?;
    }
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    tools::output(Command::new("cp").arg("-a").arg(from.join(".")).arg(to)).map(drop)
}

fn logged(command: &mut Command, log: &Path) -> anyhow::Result<()> {
    let file = File::options().create(true).append(true).open(log)?;
    let status = tools::start(command.stdout(file.try_clone()?).stderr(file))?.status;
    ensure!(status.success(), "`{}` failed: see {}", command.get_program().display(), log.display());
    Ok(())
}
