//! Test support: builds programs that really crash, and dumps them with other tools (minidump-writer for minidumps, gdb
//! for core files). These functions panic on any error.

use std::{
    fs,
    io::{Cursor, Read},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use minidump_writer::{CrashContextExt, crash_context::CrashContext, minidump_writer::MinidumpWriterConfig};
use tempfile::TempDir;

/// Writes through a null pointer at line 4, in `store`, which is inlined into `update`, which `main` calls.
pub const NULL_WRITE: &str = "\
struct account { long id; long balance; };
struct account *volatile current;
static inline __attribute__((always_inline)) void store(struct account *account, long value) {
    account->balance = value;
}
__attribute__((noinline)) int update(long value) {
    store(current, value);
    return 1;
}
int main(int argc, char **argv) {
    return update(argc) + (argv == 0);
}
";

/// A program that fails in the way that its first argument names: `assert`, `overflow`, `null-call`, `smash`,
/// `flip BIT`, `handler`, `thread`, `deadlock` or `join`. With a second argument, the last two stop themselves once
/// they hang.
pub const FAILURES: &str = include_str!("failures.c");

/// `NULL_WRITE` as a universal executable for arm64 and x86-64 Macs, with its dSYM directory.
pub struct AppleProgram {
    /// The directory that contains `crasher` and `crasher.dSYM`.
    pub directory: TempDir,
    /// The UUID of the arm64 slice.
    pub uuid: String,
    /// The offsets in that slice of the write that fails, and of the return address in `main`.
    pub offsets: [u64; 2],
}

impl AppleProgram {
    pub fn build() -> Self {
        let (directory, work) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let has_linker =
            |version: &u32| Command::new(format!("ld64.lld-{version}")).arg("--version").output().is_ok();
        let version = (18..=22).find(has_linker).expect("lld is installed");
        let tool = |name: &str, arguments: &str| {
            run(Command::new(format!("{name}-{version}")).args(arguments.split(' ')).current_dir(&work))
        };
        fs::write(work.path().join("crasher.c"), NULL_WRITE).unwrap();
        for cpu in ["arm64", "x86_64"] {
            tool("clang", &format!("--target={cpu}-apple-macos12 -O2 -g -c crasher.c -o {cpu}.o"));
            tool("ld64.lld", &format!("-arch {cpu} -platform_version macos 12 12 {cpu}.o -o {cpu}"));
            tool("dsymutil", &format!("--flat {cpu} -o {cpu}.dwarf"));
        }
        tool("llvm-lipo", "-create arm64 x86_64 -output universal");
        tool("llvm-lipo", "-create arm64.dwarf x86_64.dwarf -output universal.dwarf");
        let dwarf = directory.path().join("crasher.dSYM/Contents/Resources/DWARF");
        fs::create_dir_all(&dwarf).unwrap();
        fs::copy(work.path().join("universal"), directory.path().join("crasher")).unwrap();
        fs::copy(work.path().join("universal.dwarf"), dwarf.join("crasher")).unwrap();

        let code = tool("llvm-objdump", "--disassemble --no-show-raw-insn arm64");
        let offset = |instruction: &str| {
            let line = code.lines().find(|line| line.contains(instruction)).unwrap();
            u64::from_str_radix(line.split(':').next().unwrap().trim(), 16).unwrap() - 0x1_0000_0000
        };
        let uuid = tool("llvm-dwarfdump", "--uuid arm64").split(' ').nth(1).unwrap().to_lowercase();
        Self { directory, uuid, offsets: [offset("\tstr\t"), offset("\tbl\t") + 4] }
    }
}

/// A compiled program named `crasher`, with the source `crasher.c`. Dropping it deletes its files.
pub struct Program {
    /// The executable with its debug information. It is never run.
    pub path: PathBuf,
    /// The copy without symbols that is run.
    pub stripped: PathBuf,
    directory: TempDir,
}

impl Program {
    /// Compiles with `gcc -O2 -g`.
    pub fn of_c(source: &str) -> Self {
        Self::compile("gcc", &[], source)
    }

    /// Compiles with `-O2 -g` and the given options.
    pub fn compile(compiler: &str, options: &[&str], source: &str) -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("crasher.c"), source).unwrap();
        fs::create_dir(directory.path().join("build")).unwrap();
        let mut compiler = Command::new(compiler);
        compiler.args(["-O2", "-g", "-pthread", "-Wl,--build-id"]).args(options);
        run(compiler.args(["crasher.c", "-o", "build/crasher"]).current_dir(&directory));
        Self::in_directory(directory.path().join("build/crasher"), directory)
    }

    /// Uses an executable that has already been built.
    pub fn of_executable(path: &Path) -> Self {
        Self::in_directory(path.to_owned(), TempDir::new().unwrap())
    }

    fn in_directory(path: PathBuf, directory: TempDir) -> Self {
        let stripped = directory.path().join(path.file_name().unwrap());
        run(Command::new("strip").arg(&path).arg("-o").arg(&stripped));
        Self { path, stripped, directory }
    }

    /// Runs the program until it crashes, and returns a minidump. The program must not write to standard output.
    pub fn minidump(&self, arguments: &[&str], environment: &[(&str, &str)]) -> Vec<u8> {
        let (source, handler) =
            (self.directory.path().join("handler.c"), self.directory.path().join("handler.so"));
        if !handler.exists() {
            fs::write(&source, include_str!("handler.c")).unwrap();
            run(Command::new("gcc").args(["-shared", "-fPIC", "-o"]).arg(&handler).arg(&source));
        }
        let mut command = Command::new(&self.stripped);
        command.args(arguments).env_clear().envs(environment.iter().copied()).env("LD_PRELOAD", &handler);
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let mut context = vec![0; size_of::<CrashContext>()];
        let dump = child.stdout.take().unwrap().read_exact(&mut context).map(|()| {
            let inner = CrashContext::from_bytes(&context).unwrap();
            let mut writer = MinidumpWriterConfig::new(inner.pid, inner.tid);
            writer.set_crash_context(CrashContextExt { inner });
            writer.write(&mut Cursor::new(Vec::new()))
        });
        child.kill().and_then(|()| child.wait()).unwrap();
        dump.expect("the program did not crash").unwrap()
    }

    /// Runs the program under gdb until it receives a signal, and returns a core file.
    pub fn core(&self, arguments: &[&str], environment: &[(&str, &str)]) -> Vec<u8> {
        self.core_after(&[], arguments, environment)
    }

    /// Returns a core file as `core` does, but runs these gdb commands first.
    pub fn core_after(&self, commands: &[&str], arguments: &[&str], environment: &[(&str, &str)]) -> Vec<u8> {
        let core = self.directory.path().join("core");
        let mut gdb = Command::new("gdb");
        gdb.args(["-batch", "-nx", "-readnever", "-iex", "set debuginfod enabled off"]);
        let all = ["set startup-with-shell off"].iter().chain(commands).chain(&["run", "gcore core"]);
        gdb.args(all.flat_map(|command| ["-ex", command])).arg("--args").arg(&self.stripped).args(arguments);
        run(gdb.envs(environment.iter().copied()).current_dir(&self.directory));
        fs::read(core).expect("the program did not crash")
    }
}

/// Runs a tool that must succeed, and returns its standard output.
pub fn run(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
