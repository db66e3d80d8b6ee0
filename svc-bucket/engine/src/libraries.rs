//! What a stack says about the libraries in which a failure happened.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::call::{Call, EXECUTABLE_BYTES, RoleSource};
use crate::hash::{Hasher, hash_name};
use crate::naming;
use crate::packages::package;
use crate::rules::{Role, Runtime};
use crate::stack::Stack;

/// Where Linux maps shared libraries in 64-bit processes.
const WIDE_LIBRARY_ADDRESSES: Range<u64> = 0x7000_0000_0000..1 << 48;
/// In 32-bit processes it maps them below and above these, where the executable and its heap are.
const NARROW_PROGRAM_ADDRESSES: Range<u64> = 0x804_8000..0xb000_0000;
/// Two calls whose modules are not named are taken to be in one if they are this near.
const LIBRARY_BYTES: u64 = 4 << 20;
const ORIGIN_CALLS: usize = 3;

/// The code between the blamed call and the place where the exception was raised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LibraryCalls {
    /// The function that the blamed one called.
    pub(crate) entry: Option<u32>,
    /// The library in which the failure began.
    pub(crate) library: Option<u32>,
    /// The functions in which it began. The innermost may only make the exception.
    pub(crate) origin: Option<u32>,
}

impl LibraryCalls {
    pub(crate) fn of(runtime: Runtime, stack: &Stack) -> LibraryCalls {
        let inside = || stack.skipped.iter().filter(|call| call.role == Role::Library);
        let origin: Vec<&str> =
            inside().take(ORIGIN_CALLS).filter(|call| !call.is_minified()).map(|it| &*it.name).collect();
        // What only reports a failure, such as a panic's frames, was not called to do anything.
        let called = stack.skipped.last().filter(|call| call.role != Role::Handler);
        let entry = called.filter(|_| !runtime.is_machine_code() && runtime != Runtime::Rust);
        LibraryCalls {
            entry: entry.filter(|call| !call.is_minified()).and_then(|call| hash_name(&call.name)),
            library: inside().next().and_then(|call| hash_name(&package(runtime, call.frame)?)),
            origin: hash_name(&origin.concat()),
        }
    }
}

/// The calls that were passed over only because the stack's shape makes them look like a library's.
pub(crate) fn guessed<'c, 't>(stack: &Stack<'c, 't>) -> impl Iterator<Item = &'c Call<'t>> {
    stack.skipped.iter().filter(|call| call.role_source == RoleSource::Guess)
}

/// What parts reports if the application was taken for a library, or a library for the application. For the
/// first that is the code that would have been blamed, and for the second the code that called the library.
pub(crate) fn other_suspect(runtime: Runtime, stack: &Stack) -> Option<u32> {
    if guessed(stack).next().is_some() {
        return Some(
            Hasher::default().texts(guessed(stack).take(2).map(|it| it.name.as_str())).finish() as u32
        );
    }
    let blamed = stack.blamed().filter(|call| call.frame.in_app != Some(true))?;
    let is_unsure = matches!(runtime, Runtime::Java | Runtime::Dotnet | Runtime::Rust);
    let own = package(runtime, blamed.frame).filter(|_| is_unsure)?;
    let mut callers = stack.calls.iter().take_while(|call| call.role != Role::Dispatcher);
    let is_client = |call: &&&Call| {
        call.role == Role::Own && package(runtime, call.frame).is_some_and(|package| package != own)
    };
    hash_name(&callers.find(is_client)?.name)
}

/// The code that asked for a library's work, which the application often does through a helper of a few functions.
pub(crate) fn client(runtime: Runtime, stack: &Stack) -> Option<u32> {
    let is_library = |call: &Call| call.role == Role::Library && call.role_source != RoleSource::Guess;
    let blamed =
        stack.blamed().filter(|_| !runtime.is_machine_code() && stack.skipped.iter().any(is_library))?;
    let mut callers = stack.calls.iter().take_while(|call| call.role == Role::Own);
    hash_name(&callers.find(|call| call.frame.file != blamed.frame.file && !call.is_minified())?.name)
}

/// A failure of native code so far inside a shared library that no caller is likely to be the cause: one below
/// the library's entry point, or an assertion about its own state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LibraryFailure {
    pub(crate) line: Option<u32>,
    pub(crate) is_assertion: bool,
}

impl LibraryFailure {
    pub(crate) fn of(all: &[Call], stack: &Stack) -> Option<LibraryFailure> {
        let mut handlers = stack.skipped.iter().filter(|call| call.role == Role::Handler);
        let handler = handlers.next_back();
        let is_assertion = handler.is_some_and(|call| call.name.contains("assert"));
        // A library that stops the program in any other way does so on purpose, over what a caller did.
        let is_fault = is_assertion || handler.is_none();
        let line = stack.blamed()?.frame.line;
        (is_fault && is_inside_library(all, stack, is_assertion))
            .then_some(LibraryFailure { line, is_assertion })
    }
}

fn is_inside_library(all: &[Call], stack: &Stack, is_assertion: bool) -> bool {
    let from_blamed = &all[stack.skipped.len()..];
    let Some((blamed, callers)) = from_blamed.split_first() else { return false };
    if blamed.frame.in_app == Some(true) {
        return false;
    }
    if !blamed.frame.module.is_empty() {
        let is_below_entry = callers.first().is_some_and(|caller| caller.module == blamed.module);
        return naming::is_library(&blamed.frame.module) && (is_below_entry || is_assertion);
    }
    // A debugger names no module where it has the source, so the addresses must tell.
    let mut addresses = from_blamed.iter().take(3).map(|call| call.frame.address);
    let Some(address) = addresses.clone().flatten().next().filter(|_| !blamed.name.is_empty()) else {
        return false;
    };
    let main = all.iter().rfind(|call| matches!(call.name.as_str(), "main" | "_start"));
    let highest = all.iter().filter_map(|call| call.frame.address).max().unwrap_or(0);
    let is_in_library = match main.and_then(|call| call.frame.address) {
        Some(main) => main.abs_diff(address) > EXECUTABLE_BYTES,
        None if (NARROW_PROGRAM_ADDRESSES.start..1 << 32).contains(&highest) => {
            !NARROW_PROGRAM_ADDRESSES.contains(&address)
        }
        None => WIDE_LIBRARY_ADDRESSES.contains(&address),
    };
    // A call without an address was as a rule inlined into the next.
    let is_below_entry = blamed.frame.address.is_none()
        || addresses.nth(1).flatten().is_some_and(|caller| caller.abs_diff(address) < LIBRARY_BYTES);
    is_in_library && (is_below_entry || is_assertion)
}
