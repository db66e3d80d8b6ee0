//! The memory shared with the program.
//!
//! The program can write to this memory at any time, so this module never creates a reference into it. Data is copied
//! in and out, and validated afterwards.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::NonNull;

use inquest_symex_abi::shared::{NativeCall, RawBox, RawNode, RawRecord, Report, Request};

/// A type of the shared layout.
///
/// # Safety
/// It must have no padding, and every bit pattern must be a valid value.
pub(crate) unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: It is an integer, or a `repr(C)` struct of integers that are ordered to need no padding.
        unsafe impl Plain for $type {}
    )*};
}
plain!(u8, u32, u64, Request, Report, RawNode, RawRecord, RawBox, NativeCall);

pub(crate) struct SharedMemory {
    pub(crate) file: File,
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: The mapping belongs to this value alone, and is not tied to a thread.
unsafe impl Send for SharedMemory {}

/// Creates a file that exists only in memory, and that a program cannot seal.
pub(crate) fn anonymous_file() -> io::Result<File> {
    anonymous_file_with(0)
}

fn anonymous_file_with(flags: u32) -> io::Result<File> {
    // SAFETY: The name ends with a NUL.
    let descriptor = unsafe { libc::memfd_create(c"inquest".as_ptr(), libc::MFD_CLOEXEC | flags) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: The descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}

impl SharedMemory {
    pub(crate) fn new(size: usize) -> io::Result<Self> {
        let file = anonymous_file_with(libc::MFD_ALLOW_SEALING)?;
        file.set_len(size as u64)?;
        // A program that could shrink the file would make our reads fault.
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        // SAFETY: This request takes an integer and touches no memory.
        if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: The kernel chooses the address, so no existing memory is replaced.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), size, access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        let start = NonNull::new(start.cast())
            .filter(|_| start != libc::MAP_FAILED)
            .ok_or_else(io::Error::last_os_error)?;
        Ok(Self { file, start, size })
    }

    fn at(&self, offset: usize, bytes: usize) -> *mut u8 {
        assert!(
            offset <= self.size && bytes <= self.size - offset,
            "an access must lie within the shared memory"
        );
        self.start.as_ptr().wrapping_add(offset)
    }

    pub(crate) fn write<T: Plain>(&mut self, offset: usize, values: &[T]) {
        let bytes = size_of_val(values);
        // SAFETY: `at` checks the range, and `Plain` values have no uninitialised bytes.
        unsafe { self.at(offset, bytes).copy_from_nonoverlapping(values.as_ptr().cast(), bytes) }
    }

    pub(crate) fn clear(&mut self, offset: usize, bytes: usize) {
        // SAFETY: `at` checks the range.
        unsafe { self.at(offset, bytes).write_bytes(0, bytes) }
    }

    pub(crate) fn read<T: Plain>(&self, offset: usize) -> T {
        // SAFETY: `at` checks the range, and any bytes are a valid `Plain` value.
        unsafe { self.at(offset, size_of::<T>()).cast::<T>().read_unaligned() }
    }

    pub(crate) fn read_into(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: `at` checks the range, which cannot overlap a Rust slice.
        unsafe { self.at(offset, bytes.len()).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
    }

    pub(crate) fn read_each<T: Plain>(&self, offset: usize, count: usize) -> impl Iterator<Item = T> {
        (0..count).map(move |index| self.read(offset + index * size_of::<T>()))
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: This is the mapping that `new` made, and nothing refers into it.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.size) };
    }
}

/// Returns the part of a string that the program sees, which ends at the first NUL.
pub(crate) fn until_nul(arg: &[u8]) -> &[u8] {
    arg.split(|byte| *byte == 0).next().unwrap_or_default()
}
