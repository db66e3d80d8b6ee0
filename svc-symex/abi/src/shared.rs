//! The memory and the messages that a runner shares with the runtime in its program.
//!
//! `svc-symex/cc/runtime/shared.h` declares the same layout in C, and a test of `inquest-cc` compares the two.

/// The environment variable that makes a program start as a fork server.
pub const SERVER_VARIABLE: &str = "INQUEST_FORK_SERVER";
/// The control socket. The server first sends its format version, and then a [`Reply`] for each [`Order`].
pub const CONTROL_FD: i32 = 198;
/// The file that contains [`Shared`], followed by the block counters at [`COUNTER_OFFSET`].
pub const SHARED_FD: i32 = 199;
/// The files that receive the standard output and standard error of a replay.
pub const STDOUT_FD: i32 = 200;
pub const STDERR_FD: i32 = 201;

pub const MAX_ARGS: usize = 256;
/// The limit for each of standard input, the file, and all arguments together.
pub const MAX_INPUT_BYTES: usize = 1 << 20;
pub const MAX_FILES: usize = 64;
pub const MAX_VARIABLES: usize = 16;
/// The size of the buffers for the paths of an input's files and for the names that a run looks up.
pub const NAMES_BYTES: usize = 1 << 15;
/// The codes of the streams. Standard input has 0, and the file `A` has 1.
pub const STREAM_FIRST_ARG: usize = 2;
pub const STREAM_FIRST_VARIABLE: usize = STREAM_FIRST_ARG + MAX_ARGS;
pub const STREAM_FIRST_NAMED_FILE: usize = STREAM_FIRST_VARIABLE + MAX_VARIABLES;
pub const MAX_NODES: usize = 1 << 19;
pub const MAX_LIST_WORDS: usize = 1 << 21;
pub const MAX_RECORDS: usize = 1 << 16;
pub const MAX_BOXES: usize = 1 << 12;
/// The number of a call's arguments that are traced. Further arguments are treated as concrete.
pub const MAX_CALL_ARGUMENTS: usize = 16;
pub const MAX_FRAMES: usize = 128;
pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_NATIVE_CALLS: usize = 1024;
pub const NATIVE_BUFFER_BYTES: usize = 1 << 20;
pub const INTEGER_REGISTERS: usize = 6;
pub const FLOAT_REGISTERS: usize = 8;
/// How many bytes of a pointer argument's buffer are treated as possible output of a black-box call.
pub const OUTPUT_WINDOW: usize = 64;
pub const COUNTER_OFFSET: usize = 1 << 25;

macro_rules! codes {
    ($(#[$doc:meta])* $type:ident { $($(#[$variant_doc:meta])* $name:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum $type { $($(#[$variant_doc])* $name,)* }

        impl $type {
            /// Every variant, in the order of its code.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}
pub(crate) use codes;

codes! {
    /// What a child of the fork server does.
    Mode {
        Fast,
        /// A fast run that captures its output and lets AddressSanitizer print its report.
        Replay,
        /// Runs the traced function bodies without building expressions, to find the block in which a crash occurs.
        Lines,
        /// Like `Lines`, but stops at a chosen execution of a site.
        Probe,
        Trace,
        /// Calls one function repeatedly instead of running `main`.
        Call,
    }
}

codes! {
    RecordKind { Branch, Switch, Divisor, Index, Access, PinnedAccess, Suggestion, }
}

codes! {
    /// The kind of name that the program looked up. Code zero is unused, because NUL bytes separate the names.
    Lookup { Nothing, File, Variable, }
}

codes! {
    /// The runtime's reason for ending a run, which the wait status does not show.
    Ending { Unknown, Signal, StackOverflow, Sanitizer, Probed, Overdue, }
}

codes! {
    /// The command byte that starts a run. Each server receives only one kind of order.
    Order {
        /// Run in a new process.
        Fork,
        /// Run in the previous run's process, if that process could be rewound: restored to a snapshot of its state at
        /// the start of `main`.
        Rewind,
    }
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Reply {
    pub wait_status: i32,
    /// Whether processes that the run started are still alive.
    pub has_strays: u8,
    /// Whether the run's process was restored and is ready for the next run.
    pub is_rewound: u8,
    /// Whether the order had been read when the process ended.
    pub has_begun: u8,
    pub unused: u8,
}

#[repr(C)]
pub struct Shared {
    pub request: Request,
    pub report: Report,
    /// The crash's stack: the faulting address, then each return address minus one. Addresses are relative to the ELF
    /// file.
    pub frames: [u64; MAX_FRAMES],
    /// The function to call, or AddressSanitizer's name for the error.
    pub name: [u8; MAX_NAME_BYTES],
    /// The arguments, each ended by a NUL.
    pub args: [u8; MAX_INPUT_BYTES + MAX_ARGS],
    pub nodes: [RawNode; MAX_NODES],
    pub lists: [u32; MAX_LIST_WORDS],
    pub records: [RawRecord; MAX_RECORDS],
    pub boxes: [RawBox; MAX_BOXES],
    pub native_calls: [NativeCall; MAX_NATIVE_CALLS],
    pub native_buffers: [u8; NATIVE_BUFFER_BYTES],
    pub file_count: u32,
    pub variable_count: u32,
    /// The number of bytes of `lookups` that a traced run has filled.
    pub lookup_bytes: u32,
    /// The paths of the files other than `A`, each ended by a NUL. They are written only for a traced run.
    pub file_paths: [u8; NAMES_BYTES],
    /// The environment variables as `NAME=value`, each ended by a NUL.
    pub variables: [u8; MAX_INPUT_BYTES + 2 * MAX_VARIABLES],
    /// The names that a traced run looked up. Each name is preceded by its [`Lookup`] code and ended by a NUL.
    pub lookups: [u8; NAMES_BYTES],
}

const _: () = assert!(size_of::<Shared>() <= COUNTER_OFFSET);

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Request {
    pub mode: u32,
    pub arg_count: u32,
    pub stdin_bytes: u32,
    pub file_bytes: u32,
    pub probe_site: u32,
    pub probe_occurrence: u32,
    pub call_count: u32,
    pub returns_float: u32,
    /// The function's address in the ELF file, or zero if the function is in a shared library.
    pub call_address: u64,
    /// The processor time after which a run in a reused process stops itself. With `samples_hang`, the run's timeout.
    pub limit_microseconds: u64,
    /// The total time that a run in a reused process may sleep. Its sleeps return at once and are only counted.
    pub sleep_microseconds: u64,
    /// The number of the core that the program should move to, plus one. Zero means any core.
    pub core: u32,
    /// Whether to sample the stack during the second half of the timeout, to locate a hang.
    pub samples_hang: u32,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Report {
    pub ending: u32,
    pub signal: u32,
    pub frame_count: u32,
    /// The offset of the crashed block's counter, plus one. Zero if the block is unknown.
    pub crashed_counter: u32,
    pub node_count: u32,
    pub list_words: u32,
    pub record_count: u32,
    pub box_count: u32,
    pub truncated: u32,
    pub probe_taken: u32,
    pub probe_left: u64,
    pub probe_right: u64,
    /// The address of `native_buffers` in the child process.
    pub native_buffer_address: u64,
    /// Whether the working directory is known to be as it was before the run.
    pub left_files_alone: u32,
    pub has_begun: u32,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawNode {
    pub op: u16,
    pub width: u16,
    pub a: u32,
    pub b: u32,
    pub c: u32,
    pub value: u64,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawRecord {
    pub site: u32,
    pub occurrence: u32,
    pub kind: u32,
    pub expr: u32,
    /// The size of an access, or the length of an indexed array.
    pub size: u64,
    /// The bounds of the accessed object. Both are zero if the object is unknown.
    pub object_start: u64,
    pub object_end: u64,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawBox {
    pub site: u32,
    pub argument_count: u16,
    pub result_width: u8,
    /// Whether the function can be called on its own with these arguments.
    pub is_callable: u8,
    pub result: u64,
    pub arguments: [RawArgument; MAX_CALL_ARGUMENTS],
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawArgument {
    /// A [`crate::map::ValueKind`].
    pub kind: u32,
    /// For a pointer, the list of the bytes that it points to. Otherwise an expression.
    pub operand: u32,
    pub address: u64,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct NativeCall {
    pub integers: [u64; INTEGER_REGISTERS],
    pub floats: [u64; FLOAT_REGISTERS],
    /// Bit `n` is set if `integers[n]` is an offset into `native_buffers`.
    pub buffer_mask: u32,
    pub has_returned: u32,
    pub result: u64,
}
