//! Distinguishes the application's code from libraries where no rule does.
//!
//! The first of these sources that knows any frame of the stack decides: the program's repository, the sender's
//! `in_app` flags, and the stack itself.

use crate::call::{Call, RoleSource};
use crate::packages::{OwnPackages, package};
use crate::rules::{Role, Runtime};

/// Frameworks call the application through functions with these prefixes.
const REFLECTION: [&str; 6] = [
    "jdk.internal.reflect.",
    "sun.reflect.",
    "java.lang.reflect.",
    "javax.servlet.",
    "System.Reflection.",
    "lambda_method",
];

pub(crate) fn assign_roles(runtime: Runtime, own: &OwnPackages, calls: &mut [Call]) {
    let is_in_repository: Vec<bool> =
        calls.iter().map(|call| is_undecided(call) && own.contains_frame(runtime, call.frame)).collect();
    if is_in_repository.contains(&true) {
        for (call, is_in_repository) in
            calls.iter_mut().zip(is_in_repository).filter(|(call, _)| is_undecided(call))
        {
            if is_in_repository {
                call.role = Role::Own;
            } else if call.frame.in_app != Some(true) && package(runtime, call.frame).is_some() {
                call.role = Role::Library;
            }
        }
    } else if matches!(runtime, Runtime::Java | Runtime::Dotnet) {
        let packages: Vec<Option<String>> = calls
            .iter()
            .map(|call| package(runtime, call.frame).filter(|_| is_undecided(call) && call.role == Role::Own))
            .collect();
        let own: Vec<&String> = application(runtime, calls).iter().flat_map(|at| &packages[*at]).collect();
        for (call, package) in calls.iter_mut().zip(&packages) {
            if !own.is_empty() && package.as_ref().is_some_and(|package| !own.contains(&package)) {
                (call.role, call.role_source) = (Role::Library, RoleSource::Guess);
            }
        }
    }
}

/// Whether the frame may be either the application's or a library's, because no project rule covers it.
fn is_undecided(call: &Call) -> bool {
    call.role_source != RoleSource::ProjectRule && matches!(call.role, Role::Own | Role::Library)
}

/// The positions of the frames that evidently belong to the application.
fn application(runtime: Runtime, calls: &[Call]) -> Vec<usize> {
    let candidates = || (0..calls.len()).filter(|at| calls[*at].role == Role::Own);
    let marked: Vec<usize> = candidates().filter(|at| calls[*at].frame.in_app == Some(true)).collect();
    if !marked.is_empty() {
        return marked;
    }
    // .NET prints file names only where it has symbols, which packages seldom include. Java's logs name the jar of each
    // library frame.
    let names_jars = calls.iter().any(|call| call.frame.module.ends_with(".jar"));
    let is_built_here = |at: &usize| match runtime {
        Runtime::Dotnet => !calls[*at].frame.file.is_empty(),
        _ => names_jars && calls[*at].frame.module.is_empty(),
    };
    let built_here: Vec<usize> = candidates().filter(is_built_here).collect();
    if !built_here.is_empty() {
        return built_here;
    }
    let is_called_by_name = |at: &usize| {
        let mut callers = calls[at + 1..].iter().take_while(|call| call.role.is_trusted());
        callers.any(|call| REFLECTION.iter().any(|start| call.name.starts_with(start)))
    };
    // The code that starts a thread may belong to either the application or the server that hosts it.
    let starts_thread = |at: usize| {
        let name = &calls[at].name;
        calls[at + 1..].iter().all(|call| call.role.is_trusted()) && name.ends_with(".run")
    };
    let outermost = candidates().next_back();
    if outermost.is_some_and(starts_thread) && !candidates().any(|at| is_called_by_name(&at)) {
        return Vec::new();
    }
    candidates().filter(is_called_by_name).chain(outermost).collect()
}
