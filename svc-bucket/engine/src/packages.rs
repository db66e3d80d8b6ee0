//! Finds the package that a frame belongs to, and checks whether it is in the program's repository.

use inquest_stacktrace::{Ecosystem, Frame, PackagePath, is_same_package, jvm_project};

use crate::rules::Runtime;

/// The packages of a program's repository, each as `RUNTIME:NAME`, such as `java:org.example.shop`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OwnPackages(pub Vec<String>);

impl OwnPackages {
    pub(crate) fn contains_frame(&self, runtime: Runtime, frame: &Frame) -> bool {
        let mut names = self.0.iter().filter_map(|it| it.strip_prefix(runtime.name())?.strip_prefix(':'));
        match runtime {
            Runtime::Java | Runtime::Dotnet | Runtime::Go => names.any(|name| {
                frame.function.strip_prefix(name).is_some_and(|rest| rest.starts_with(['.', '/']))
            }),
            _ => names.any(|name| package(runtime, frame).is_some_and(|it| is_same_package(&it, name))),
        }
    }
}

/// The name of the package that a frame's code belongs to. A script has a package only if it is installed as one.
pub(crate) fn package(runtime: Runtime, frame: &Frame) -> Option<String> {
    let name = match runtime {
        Runtime::Java => {
            // One-letter names come from an obfuscator.
            let package = frame.function.rsplitn(3, '.').nth(2)?;
            Some(jvm_project(package)).filter(|name| name.split('.').next().is_some_and(|it| it.len() > 1))?
        }
        Runtime::Dotnet => frame.function.split_once('.').filter(|(_, rest)| rest.contains('.'))?.0,
        Runtime::Rust => frame.function.trim_start_matches(['<', '&']).split_once("::")?.0,
        Runtime::Python => {
            let inside = frame.file.rsplit_once("-packages")?.1;
            inside.split(['/', '\\']).nth(1)?.trim_end_matches(".py")
        }
        Runtime::Php => frame.file.rsplit_once("/vendor/")?.1.split('/').nth(1)?,
        Runtime::Go | Runtime::Node | Runtime::Ruby => {
            let is_installed =
                |path: &PackagePath| runtime == Runtime::Ruby || path.ecosystem != Ecosystem::Directory;
            return PackagePath::of(&frame.file).filter(is_installed).map(|path| path.name);
        }
        _ => crate::naming::module(&frame.module),
    };
    (!name.is_empty()).then(|| name.to_owned())
}
