//! The part of LLVM's C API that the instrumentation needs. It is loaded at run time, so that one build of this program
//! works with every supported clang.
//!
//! Handles are plain pointers into a [`Module`], valid while the module lives. LLVM does not check that a handle is of
//! the kind that a function expects, so callers test the opcode or the kind first.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;

/// Declares methods or functions that forward to the C functions named after `=`.
macro_rules! foreign {
    ($($visibility:vis fn $name:ident($($arguments:tt)*) $(-> $result:ty)? = $symbol:ident;)*) => {
        $(foreign!(@one $visibility $name $symbol [$($result)?] $($arguments)*);)*
    };
    (@one $visibility:vis $name:ident $symbol:ident [$($result:ty)?] self $(, $argument:ident: $type:ty)*) => {
        $visibility fn $name(self $(, $argument: $type)*) $(-> $result)? {
            foreign!(@call $symbol, unsafe extern "C" fn(Self $(, $type)*) $(-> $result)?, self $(, $argument)*)
        }
    };
    (@one $visibility:vis $name:ident $symbol:ident [$($result:ty)?] $($argument:ident: $type:ty),*) => {
        $visibility fn $name($($argument: $type),*) $(-> $result)? {
            foreign!(@call $symbol, unsafe extern "C" fn($($type),*) $(-> $result)? $(, $argument)*)
        }
    };
    (@call $symbol:ident, $signature:ty $(, $argument:expr)*) => {{
        static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let address = *ADDRESS.get_or_init(|| $crate::llvm::address_of(stringify!($symbol)));
        // SAFETY: The declaration repeats the function's prototype, which is the same in every supported
        // version, and the library is never unloaded.
        unsafe { std::mem::transmute::<usize, $signature>(address)($($argument),*) }
    }};
}

/// Declares handles: pointers to LLVM's objects that are never null.
macro_rules! handles {
    ($($visibility:vis $name:ident),*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        $visibility struct $name(std::ptr::NonNull<std::ffi::c_void>);
    )*};
}

mod builder;
mod handles;
mod module;
mod types;
mod value;

pub(crate) use self::handles::{Block, Context, Metadata, Type, Value};
pub(crate) use builder::Builder;
pub(crate) use module::Module;
pub(crate) use types::TypeKind;
pub(crate) use value::{IntPredicate, Linkage, Opcode};

static LIBRARY: OnceLock<(Library, PathBuf)> = OnceLock::new();

/// Loads libLLVM unless it is loaded already, and returns where the loader found it.
pub(crate) fn load(name: &Path) -> Result<PathBuf, String> {
    if let Some((_, path)) = LIBRARY.get() {
        return Ok(path.clone());
    }
    let explain = |error: libloading::Error| {
        std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
    };
    // SAFETY: libLLVM's initialisers only set up its own tables.
    let library = unsafe { Library::new(name) }.map_err(explain)?;
    // SAFETY: The symbol is used as an address and never called.
    let probe = *unsafe { library.get::<*const c_void>("LLVMRunPasses") }.map_err(explain)?;
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: When `dladdr` succeeds it has filled `info`, whose name lives as long as the library.
    let path = unsafe {
        match libc::dladdr(probe, info.as_mut_ptr()) {
            0 => name.to_owned(),
            _ => OsStr::from_bytes(CStr::from_ptr(info.assume_init().dli_fname).to_bytes()).into(),
        }
    };
    Ok(LIBRARY.get_or_init(|| (library, path)).1.clone())
}

fn address_of(symbol: &str) -> usize {
    let (library, _) = LIBRARY.get().expect("libLLVM is loaded before a module is read");
    // SAFETY: The symbol is only read as an address here.
    let address = unsafe { library.get::<*const c_void>(symbol) };
    *address.unwrap_or_else(|_| panic!("every supported libLLVM exports {symbol}")) as usize
}

/// Copies a string that LLVM returned with its length.
fn copy_bytes(start: *const c_char, length: usize) -> Vec<u8> {
    if start.is_null() {
        return Vec::new();
    }
    // SAFETY: LLVM has just returned this pointer together with this length.
    unsafe { std::slice::from_raw_parts(start.cast::<u8>(), length) }.to_vec()
}

fn copy_text(start: *const c_char, length: usize) -> String {
    String::from_utf8_lossy(&copy_bytes(start, length)).into_owned()
}

/// Copies an error message. It is not freed, because the program ends with the error.
fn copy_message(message: *const c_char) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: LLVM's messages end with a NUL.
    unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned()
}
