//! The steps that turn a commit's files into an instrumented executable.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use inquest_manifest::{Runtime, Tree, is_c_source};
use inquest_proto::v1::{Manifest, Trace};
use inquest_runtimes::native::{self, Goal};
use inquest_runtimes::{Error, Workspace, log_of, projects_for};
use inquest_symex_seeds::is_auxiliary;

use super::driver::{self, Drivers};
use super::selection::{Library, Selector};

/// An executable's repository path and its canonical path.
type BuiltProgram = (String, PathBuf);

pub(super) struct Steps<'a> {
    pub workspace: Workspace,
    pub manifest: &'a Manifest,
    pub report: Option<&'a Trace>,
    /// Whether the manifest has its own build command.
    pub is_given: bool,
    pub cancel: &'a AtomicBool,
}

impl Steps<'_> {
    /// Builds the repository's own program.
    pub(super) fn build_program(&mut self, selector: &Selector) -> Result<BuiltProgram, Error> {
        self.run_build(selector.goal(), |workspace, output| selector.select(workspace, output))
    }

    /// Builds a program for a report that shows no `main` in the repository.
    pub(super) fn build_caller(
        &mut self,
        selector: &Selector,
        library: &Library,
        report: &Trace,
    ) -> Result<(BuiltProgram, Option<Drivers>), Error> {
        // A truncated trace may well come from the repository's own program.
        let own = (self.is_given || !library.has_foreign_main).then(|| self.build_program(selector));
        let own = match own {
            Some(Ok(program)) if self.is_given || !is_auxiliary(&program.0) => return Ok((program, None)),
            own => own,
        };
        let mut drivers = Drivers::lift(&self.workspace, report, &library.names);
        match self.build_driver(&mut drivers, selector, library, false) {
            Ok(program) => Ok((program, Some(drivers))),
            Err(error) if error.is_caused_by_commit() => {
                // Fall back to the repository's own program. A test suite takes no input, so it is useless if the
                // report has its own `main`.
                let program = own.unwrap_or_else(|| self.build_program(selector)).ok();
                let program =
                    program.filter(|program| !library.has_foreign_main || !is_auxiliary(&program.0));
                program.map(|program| (program, None)).ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Builds the library and links the drivers with it. `is_given` means that there is a single driver with its own
    /// `main`.
    pub(super) fn build_driver(
        &mut self,
        drivers: &mut Drivers,
        selector: &Selector,
        library: &Library,
        is_given: bool,
    ) -> Result<BuiltProgram, Error> {
        let has_sources =
            self.workspace.source.paths().iter().any(|path| is_c_source(path) && !is_auxiliary(path));
        if has_sources && !driver::has_objects(&self.workspace) {
            let library_files: Vec<String> = library.files.iter().cloned().collect();
            let goal = Goal { library_files: &library_files, ..selector.goal() };
            let built = self.run_build(goal, |workspace, _| {
                driver::has_objects(workspace).then_some(()).ok_or_else(String::new)
            });
            // If the library's own build fails, its sources may still compile directly.
            built.or_else(|error| if error.is_caused_by_commit() { Ok(()) } else { Err(error) })?;
        }
        let path = drivers.build(&mut self.workspace, &library.files, is_given, self.cancel)?;
        Ok((driver::PROGRAM.to_owned(), path))
    }

    fn run_build<T>(
        &mut self,
        goal: Goal,
        inspect: impl Fn(&Workspace, &inquest_sandbox::Output) -> Result<T, String>,
    ) -> Result<T, Error> {
        let Self { workspace, manifest, report, cancel, .. } = self;
        if self.is_given {
            let output = workspace.run(&manifest.workdir, &manifest.build, cancel)?;
            inspect(workspace, &output).map_err(|problem| Error::Unusable { problem, log: log_of(&output) })
        } else {
            let projects = projects_for(&workspace.source, &manifest.workdir, Runtime::Native, *report);
            native::build_first(workspace, &projects, goal, cancel, inspect)
        }
    }
}
