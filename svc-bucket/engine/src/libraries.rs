//! Extracts from a stack the facts about the libraries in which a failure happened.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::call::{Call, EXECUTABLE_BYTES, RoleSource};
use crate::hash::{Hasher, hash_name};
use crate::naming;
use crate::packages::package;
use crate::rules::{Role, Runtime};
use crate::stack::Stack;

/// Where Linux maps shared libraries in 64-bit processes.
const LIBRARY_ADDRESSES_64: Range<u64> = 0x7000_0000_0000..1 << 48;
/// Where Linux puts the executable and its heap in 32-bit processes. Shared libraries are mapped outside this range.
const PROGRAM_ADDRESSES_32: Range<u64> = 0x804_8000..0xb000_0000;
/// Two calls without module names are assumed to be in the same library if they are this close.
const LIBRARY_BYTES: u64 = 4 << 20;
const ORIGIN_CALLS: usize = 3;

/// The code between the blamed call and the location where the exception was raised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LibraryCalls {
    /// The function that the blamed function called.
    pub(crate) entry: Option<u32>,
    /// The library in which the failure began.
    pub(crate) library: Option<u32>,
    /// The innermost library functions. There are several, because the first may only construct the exception.
    pub(crate) origin: Option<u32>,
}

impl LibraryCalls {
    pub(crate) fn of(runtime: Runtime, stack: &Stack) -> LibraryCalls {
        let inside = || stack.skipped.iter().filter(|call| call.role == Role::Library);
        let origin: Vec<&str> =
            inside().take(ORIGIN_CALLS).filter(|call| !call.is_minified()).map(|it| &*it.name).collect();
        // A handler, such as a panic's frames, only reports the failure, so it does not count as the called function.
        let called = stack.skipped.last().filter(|call| call.role != Role::Handler);
        let entry = called.filter(|_| !runtime.is_machine_code() && runtime != Runtime::Rust);
        LibraryCalls {
            entry: entry.filter(|call| !call.is_minified()).and_then(|call| hash_name(&call.name)),
            library: inside().next().and_then(|call| hash_name(&package(runtime, call.frame)?)),
            origin: hash_name(&origin.concat()),
        }
    }
}

/// The calls that were skipped only because the shape of the stack suggests that they belong to a library.
pub(crate) fn guessed<'c, 't>(stack: &Stack<'c, 't>) -> impl Iterator<Item = &'c Call<'t>> {
    stack.skipped.iter().filter(|call| call.role_source == RoleSource::Guess)
}

/// A hash that keeps bugs apart even if ownership was guessed wrongly. If application code may have been mistaken for a
/// library, this is the code that would have been blamed. In the opposite case it is the code that called the library.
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

/// The first caller outside the blamed file, for a failure in a library. Applications often call a library through a
/// small helper, and the helper's callers distinguish the bugs.
pub(crate) fn client(runtime: Runtime, stack: &Stack) -> Option<u32> {
    let is_library = |call: &Call| call.role == Role::Library && call.role_source != RoleSource::Guess;
    let blamed =
        stack.blamed().filter(|_| !runtime.is_machine_code() && stack.skipped.iter().any(is_library))?;
    let mut callers = stack.calls.iter().take_while(|call| call.role == Role::Own);
    hash_name(&callers.find(|call| call.frame.file != blamed.frame.file && !call.is_minified())?.name)
}

/// A native failure so deep inside a shared library that the caller is unlikely to be the cause: either below the
/// library's entry point, or an assertion about the library's own state.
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
        // A library that stops the program in any other way does so on purpose, because of something that its caller
        // did.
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
    // A debugger prints no module name for a frame whose source it has, so the addresses must decide.
    let mut addresses = from_blamed.iter().take(3).map(|call| call.frame.address);
    let Some(address) = addresses.clone().flatten().next().filter(|_| !blamed.name.is_empty()) else {
        return false;
    };
    let main = all.iter().rfind(|call| matches!(call.name.as_str(), "main" | "_start"));
    let highest = all.iter().filter_map(|call| call.frame.address).max().unwrap_or(0);
    let is_in_library = match main.and_then(|call| call.frame.address) {
        Some(main) => main.abs_diff(address) > EXECUTABLE_BYTES,
        None if (PROGRAM_ADDRESSES_32.start..1 << 32).contains(&highest) => {
            !PROGRAM_ADDRESSES_32.contains(&address)
        }
        None => LIBRARY_ADDRESSES_64.contains(&address),
    };
    // A call without an address was usually inlined into the next one.
    let is_below_entry = blamed.frame.address.is_none()
        || addresses.nth(1).flatten().is_some_and(|caller| caller.abs_diff(address) < LIBRARY_BYTES);
    is_in_library && (is_below_entry || is_assertion)
}
