//! The runtimes and build systems that Inquest supports, and their default commands.

use std::fmt;

/// A language, or a family of languages that share a toolchain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runtime {
    Rust,
    Go,
    Jvm,
    Python,
    Node,
    Ruby,
    /// C and C++. It comes last, because projects in every language have makefiles.
    Native,
}

impl Runtime {
    pub const ALL: [Self; 7] =
        [Self::Rust, Self::Go, Self::Jvm, Self::Python, Self::Node, Self::Ruby, Self::Native];

    /// The runtime of a source file, by its name.
    pub fn of_file(path: &str) -> Option<Self> {
        Some(match path.rsplit_once('.')?.1 {
            "c" | "cc" | "cpp" | "cxx" | "c++" | "C" => Self::Native,
            "py" => Self::Python,
            "js" | "cjs" | "mjs" | "jsx" | "ts" | "cts" | "mts" | "tsx" => Self::Node,
            "go" => Self::Go,
            "java" | "kt" | "groovy" | "scala" => Self::Jvm,
            "rb" => Self::Ruby,
            "rs" => Self::Rust,
            _ => return None,
        })
    }

    /// The runtime of a tool, by its command name.
    pub fn of_program(name: &str) -> Option<Self> {
        Some(match name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.') {
            "python" | "pypy" | "pytest" | "py.test" => Self::Python,
            "node" | "npm" | "npx" | "pnpm" | "yarn" | "tsc" | "tsx" | "ts-node" | "jest" | "mocha"
            | "vitest" => Self::Node,
            "go" => Self::Go,
            "java" | "javac" | "mvn" | "mvnw" | "gradle" | "gradlew" => Self::Jvm,
            "ruby" | "rake" | "rspec" | "bundle" => Self::Ruby,
            "cargo" | "rustc" => Self::Rust,
            "cc" | "c++" | "gcc" | "g++" | "clang" | "clang++" | "cmake" | "ctest" | "meson" => Self::Native,
            _ => return None,
        })
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rust => "Rust",
            Self::Go => "Go",
            Self::Jvm => "Java",
            Self::Python => "Python",
            Self::Node => "Node",
            Self::Ruby => "Ruby",
            Self::Native => "C and C++",
        })
    }
}

/// A build system. If a directory has several build systems for one runtime, they are tried in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BuildSystem {
    Cargo,
    Go,
    Maven,
    Gradle,
    Python,
    Pnpm,
    Yarn,
    Npm,
    Ruby,
    CMake,
    Meson,
    /// A `configure` script that is committed.
    Configure,
    Autotools,
    ConfigurePy,
    Make,
}

impl BuildSystem {
    pub const ALL: [Self; 15] = [
        Self::Cargo,
        Self::Go,
        Self::Maven,
        Self::Gradle,
        Self::Python,
        Self::Pnpm,
        Self::Yarn,
        Self::Npm,
        Self::Ruby,
        Self::CMake,
        Self::Meson,
        Self::Configure,
        Self::Autotools,
        Self::ConfigurePy,
        Self::Make,
    ];

    pub fn runtime(self) -> Runtime {
        match self {
            Self::Cargo => Runtime::Rust,
            Self::Go => Runtime::Go,
            Self::Maven | Self::Gradle => Runtime::Jvm,
            Self::Python => Runtime::Python,
            Self::Pnpm | Self::Yarn | Self::Npm => Runtime::Node,
            Self::Ruby => Runtime::Ruby,
            Self::CMake
            | Self::Meson
            | Self::Configure
            | Self::Autotools
            | Self::ConfigurePy
            | Self::Make => Runtime::Native,
        }
    }

    /// The marker files of this build system. Any one of them makes a directory a project.
    pub(crate) fn markers(self) -> &'static [&'static str] {
        match self {
            Self::Cargo => &["Cargo.toml"],
            Self::Go => &["go.mod", "go.work"],
            Self::Maven => &["pom.xml"],
            Self::Gradle => &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"],
            Self::Python => &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile"],
            Self::Pnpm => &["pnpm-lock.yaml", "pnpm-workspace.yaml"],
            Self::Yarn => &["yarn.lock"],
            Self::Npm => &["package.json"],
            Self::Ruby => &["Gemfile", "Rakefile"],
            Self::CMake => &["CMakeLists.txt"],
            Self::Meson => &["meson.build"],
            Self::Configure => &["configure"],
            Self::Autotools => &["configure.ac", "configure.in"],
            Self::ConfigurePy => &["configure.py"],
            Self::Make => &["GNUmakefile", "makefile", "Makefile"],
        }
    }

    /// The programs that a build or a test with this system runs.
    pub fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Cargo => &["cargo"],
            Self::Go => &["go"],
            Self::Maven => &["javac", "mvn"],
            Self::Gradle => &["javac", "gradle"],
            Self::Python => &["python3"],
            Self::Pnpm => &["node", "pnpm"],
            Self::Yarn => &["node", "yarn"],
            Self::Npm => &["node", "npm"],
            Self::Ruby => &["ruby"],
            Self::CMake => &["cc", "cmake", "make"],
            Self::Meson => &["cc", "meson", "ninja"],
            Self::Autotools => &["cc", "autoreconf", "make"],
            Self::ConfigurePy => &["cc", "python3"],
            Self::Configure | Self::Make => &["cc", "make"],
        }
    }

    /// The default build command, which `inquest init` writes into the manifest.
    pub fn build_command(self) -> Option<&'static str> {
        Some(match self {
            Self::Cargo => "cargo build --offline",
            Self::Go => "go build ./...",
            Self::Maven => "mvn --offline compile",
            Self::Gradle => "gradle --offline classes",
            Self::Python | Self::Ruby => return None,
            Self::Pnpm => "pnpm run build",
            Self::Yarn => "yarn run build",
            Self::Npm => "npm run --if-present build",
            Self::CMake => "cmake -S . -B build && cmake --build build -- -k",
            Self::Meson => "meson setup build && ninja -C build -k 0",
            Self::Configure => "./configure && make --keep-going",
            Self::Autotools => "autoreconf --install && ./configure && make --keep-going",
            Self::ConfigurePy => "python3 configure.py && if [ -f build.ninja ]; then ninja; else make; fi",
            Self::Make => "make --keep-going",
        })
    }

    /// Whether `command` is a default build command. Such a command means "discover the build at each commit".
    pub fn is_default_build(command: &str) -> bool {
        Self::ALL.iter().any(|system| system.build_command() == Some(command.trim()))
    }
}

impl fmt::Display for BuildSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cargo => "Cargo",
            Self::Go => "Go",
            Self::Maven => "Maven",
            Self::Gradle => "Gradle",
            Self::Python => "Python",
            Self::Pnpm => "pnpm",
            Self::Yarn => "Yarn",
            Self::Npm => "npm",
            Self::Ruby => "Ruby",
            Self::CMake => "CMake",
            Self::Meson => "Meson",
            Self::Configure => "configure",
            Self::Autotools => "autotools",
            Self::ConfigurePy => "configure.py",
            Self::Make => "make",
        })
    }
}
