//! Finds `inquest-cc` and the clang that it uses, and makes them available to a build.

use std::path::{Path, PathBuf};
use std::{env, process};

use inquest_proto::v1::Sanitizer;
use inquest_runtimes::Workspace;

use crate::Failure;

const WRAPPER: &str = "inquest-cc";
const CXX_WRAPPER: &str = "inquest-c++";
/// The other names under which the wrapper is installed, for builds that ignore `CC` and `CXX`.
const NAMES: [&str; 7] = [CXX_WRAPPER, "cc", "c++", "gcc", "g++", "clang", "clang++"];
/// The directories to expose when clang is installed outside the system's directories.
const PREFIX_DIRECTORIES: [&str; 4] = ["bin", "include", "lib", "lib64"];

pub(super) struct Toolchain {
    wrapper: PathBuf,
    clang: PathBuf,
    libllvm: PathBuf,
}

impl Toolchain {
    /// Finds the toolchain. Each build searches again, so that installing a compiler needs no restart.
    pub(super) fn find(given: Option<&Path>) -> Result<Self, Failure> {
        Self::find_for(given, 0)
    }

    /// Finds a toolchain whose clang can read bitcode of this LLVM version.
    pub(super) fn find_for(given: Option<&Path>, llvm: u32) -> Result<Self, Failure> {
        let beside = env::current_exe().ok().and_then(|path| Some(path.parent()?.to_owned()));
        let path = env::var_os("PATH").unwrap_or_default();
        // Skip relative entries, which would depend on the working directory.
        let directories =
            beside.into_iter().chain(env::split_paths(&path).filter(|directory| directory.is_absolute()));
        let wrapper = match given {
            Some(path) => path.canonicalize().map_err(Failure::io("find", path))?,
            None => directories
                .map(|directory| directory.join(WRAPPER))
                .find(|path| path.is_file())
                .ok_or(Failure::NoWrapper)?,
        };

        let output = process::Command::new(&wrapper).arg(format!("--inquest-toolchain={llvm}")).output();
        let output = output.map_err(Failure::io("run", &wrapper))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(PathBuf::from);
        let Some((clang, libllvm)) = value("clang=").zip(value("libllvm=")) else {
            let advice = String::from_utf8_lossy(&output.stderr);
            return Err(Failure::NoCompiler(
                advice.trim().trim_start_matches("inquest-cc: error: ").to_owned(),
            ));
        };
        Ok(Self { wrapper, clang, libllvm })
    }

    pub(super) fn other(compiler: &Path) -> Self {
        Self { wrapper: compiler.to_owned(), clang: compiler.to_owned(), libllvm: compiler.to_owned() }
    }

    pub(super) fn clang(self) -> PathBuf {
        self.clang
    }

    pub(super) fn files(&self) -> [&Path; 3] {
        [&self.wrapper, &self.clang, &self.libllvm]
    }

    /// Lets a build run the wrapper as `inquest-cc`.
    pub(super) fn expose_program(&self, workspace: &mut Workspace) -> Result<(), Failure> {
        workspace.link_tool(WRAPPER, &self.wrapper)?;
        let clang = self.clang.canonicalize().map_err(Failure::io("find", &self.clang))?;
        let prefix = clang.parent().and_then(Path::parent).filter(|prefix| prefix.join("lib/clang").is_dir());
        let parts =
            prefix.iter().flat_map(|prefix| PREFIX_DIRECTORIES.map(|directory| prefix.join(directory)));
        for path in parts.chain(self.files().map(Path::to_owned)) {
            workspace.allow_read(path);
        }
        workspace.set("INQUEST_CLANG", &self.clang);
        Ok(())
    }

    /// Makes the wrapper the compiler of a build.
    pub(super) fn set_up(&self, workspace: &mut Workspace, sanitizer: Sanitizer) -> Result<(), Failure> {
        self.expose_program(workspace)?;
        for name in NAMES {
            workspace.link_tool(name, &self.wrapper)?;
        }
        workspace.set("CC", WRAPPER);
        workspace.set("CXX", CXX_WRAPPER);
        workspace.set("LIB_FUZZING_ENGINE", "-fsanitize=fuzzer");
        workspace.set("INQUEST_OPT", "0");
        // With types in the debug information, every change to a header would recompile all files that include it.
        workspace.set("INQUEST_DEBUG", "lines");
        let objects = workspace.cache("objects")?;
        workspace.set("INQUEST_CC_CACHE", objects);
        if sanitizer == Sanitizer::Address {
            workspace.set("INQUEST_SANITIZE", "address");
            workspace.set("ASAN_OPTIONS", inquest_sandbox::ASAN_OPTIONS);
        }
        Ok(())
    }
}
