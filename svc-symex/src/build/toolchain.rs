//! Finds `inquest-cc` and the clang behind it, and shows them to a build.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use inquest_proto::v1::Sanitizer;
use inquest_sandbox::Command;

use crate::Failure;

const WRAPPER: &str = "inquest-cc";
const CXX_WRAPPER: &str = "inquest-c++";
/// The wrapper also answers to the usual names, for builds that ignore `CC` and `CXX`.
const NAMES: [&str; 8] = [WRAPPER, CXX_WRAPPER, "cc", "c++", "gcc", "g++", "clang", "clang++"];
pub(super) const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The parts of a clang that is installed outside the system's folders.
const PREFIX_FOLDERS: [&str; 4] = ["bin", "include", "lib", "lib64"];

pub(super) struct Toolchain {
    wrapper: PathBuf,
    clang: PathBuf,
    libllvm: PathBuf,
}

impl Toolchain {
    /// Looks anew for each build, so that installing a compiler needs no restart.
    pub(super) fn find(given: Option<&Path>) -> Result<Self, Failure> {
        let beside = env::current_exe().ok().and_then(|path| Some(path.parent()?.to_owned()));
        let path = env::var_os("PATH").unwrap_or_default();
        // A relative entry would find whatever the working folder holds.
        let folders = beside.into_iter().chain(env::split_paths(&path).filter(|folder| folder.is_absolute()));
        let wrapper = match given {
            Some(path) => path.canonicalize().map_err(Failure::io("find", path))?,
            None => folders
                .map(|folder| folder.join(WRAPPER))
                .find(|path| path.is_file())
                .ok_or(Failure::NoWrapper)?,
        };

        let output = process::Command::new(&wrapper).arg("--inquest-toolchain").output();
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

    pub(super) fn clang(self) -> PathBuf {
        self.clang
    }

    pub(super) fn files(&self) -> [&Path; 3] {
        [&self.wrapper, &self.clang, &self.libllvm]
    }

    pub(super) fn provide(
        &self,
        command: &mut Command,
        scratch: &Path,
        sanitizer: Sanitizer,
    ) -> Result<(), Failure> {
        let tools = scratch.join("tools");
        fs::create_dir(&tools).map_err(Failure::io("make", &tools))?;
        for name in NAMES {
            symlink(&self.wrapper, tools.join(name)).map_err(Failure::io("link", &self.wrapper))?;
        }
        let clang = self.clang.canonicalize().map_err(Failure::io("find", &self.clang))?;
        let prefix = clang.parent().and_then(Path::parent).filter(|prefix| prefix.join("lib/clang").is_dir());
        let parts = prefix.iter().flat_map(|prefix| PREFIX_FOLDERS.map(|folder| prefix.join(folder)));
        for path in parts.chain(self.files().map(Path::to_owned)) {
            if path.exists() {
                command.read_only(path);
            }
        }
        command.env("PATH", [tools.as_os_str(), SYSTEM_PATH.as_ref()].join(":".as_ref()));
        command
            .env("CC", WRAPPER)
            .env("CXX", CXX_WRAPPER)
            .env("LIB_FUZZING_ENGINE", "-fsanitize=fuzzer")
            .env("INQUEST_CLANG", &self.clang)
            .env("INQUEST_OPT", "0");
        if sanitizer == Sanitizer::Address {
            command.env("INQUEST_SANITIZE", "address").env("ASAN_OPTIONS", "detect_leaks=0");
        }
        Ok(())
    }
}
