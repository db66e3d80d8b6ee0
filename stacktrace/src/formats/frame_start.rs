//! Finds where a trace's own text starts in a line, so that the text before it can be treated as a log prefix.
//!
//! Every format needs a pattern here. A pattern must not match in the middle of a line of any format.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

static FRAME_START: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        // gdb, the sanitizers, tombstones, coredumpctl and KLEE.
        r"#[0-9]+[ \t]+(?:0x[0-9a-fA-F]+[ \t]|pc (?:0x)?[0-9a-f]{8}|[^ \t]+ \((?:\)|[A-Za-z_0-9@]+=)|[^ \t]+ .*\+0x[0-9a-f]+\))",
        r"|#[0-9]{9,} in ",
        // lldb, glog and Apple.
        r"|(?:\* )?frame #[0-9]+: 0x|(?:PC: |^ *|  )@ +0x[0-9a-f]+ ",
        r"|(?:^|[ \t])[0-9]{1,3} +[A-Za-z_?][^ \t]*[ \t]+0x[0-9a-f]{8,} .* \+ [0-9]",
        // Python.
        r#"|File "[^"]+"(?:, line [0-9]| in )"#,
        // The JVM, .NET in English and in other languages, Node and Valgrind.
        r"|(?-u:\b)at [^ \t(]+\.[^ \t(]+\((?:[^ \t():]+:[0-9]+|Native Method|Unknown Source)\)",
        r"|(?-u:\b)at [A-Z][^ \t(]*\.[^ \t(]+ ?\([^():]*\)(?: in | \[0x|$)",
        r"|  (?:bei|en|in|em|w|v|bij|vid|ved|konum:|à|в|在|於|場所|위치:) [A-Z][^ \t(]*\.[^ \t(]+\([^():]*\)",
        r"|(?-u:\b)at (?:async |new )?(?:[^ \t(]+ (?:\[as [^ \t]+ )?\(.+(?::[0-9]+|\.js):[0-9]+\)|(?:/|file:|node:|https?:).+:[0-9]+:[0-9]+)(?: \{|',?)?$",
        r"|(?-u:\b)(?:at|by) 0x[0-9A-F]+: ",
        // Browsers.
        r"|(?:^|[ \t])[A-Za-z_$][A-Za-z0-9_$./<]*@[a-z-]+://[^ ]+:[0-9]+$|(?:^|[ \t])[A-Za-z_$][A-Za-z0-9_$.]* @ [^ ]+:[0-9]+$",
        // Ruby, and `backtrace_symbols`.
        r"|(?:(?-u:\b)from [^:]|(?:^|[ \t])/)[^:]*:[0-9]+:in [`']|^[^ \t]+\.rb:[0-9]+:in ",
        r"|(?:^|[ \t])\.?/[^\[:]*\[0x[0-9a-f]+\]$",
        // PHP, Elixir and Erlang.
        r"|#[0-9]+ (?:[^(]+\([0-9]+\): |\[internal function\]: |\{main\})",
        r"|\*\* \([A-Za-z.]+\) |\([a-z_]+ [0-9][^ ]*\) [^ ]+:[0-9]+: |in (?:function |call from) [^ ]+/[0-9]|\*\* Reason for termination",
        // Go's locations, and the calls in Arm kernels.
        r"|(?:(?:^|[ \t])(?:at )?(?:/|[A-Z]:/)|^ *|\t)[^ \t:]+\.go:[0-9]+(?: \+0x[0-9a-f]+| \(0x[0-9a-f]+\))?$",
        r"|\[<[0-9a-f]{8}>\] \([^()]+\) from |(?:^|[ \t])[a-z_][a-z0-9_.]* (?:\[[a-z0-9_]+\] )?from [a-z_][a-z0-9_.]*\+0x[0-9a-f]+/0x",
        // Formats whose frames are not distinctive are recognized by their headings.
        r"|thread '[^']*' (?:\([0-9]+\) )?panicked at |[Ss]tack backtrace:$|The application panicked|━+ BACKTRACE",
        r"|goroutine [0-9]+ [^\[]*\[.*\]:$",
        r"|Call [Tt]race:|RIP: 0010:|Modules linked in:|PC is at ",
        r"|(?:# +)?(?:Child(?:-SP|EBP) +RetAddr|RetAddr +:)|STACK_TEXT:|# Problematic frame:|(?:Native|Java) frames: \(",
        r"|_{4,} [^_ ].* _{4,}$|(?:^|[ \t])[A-Za-z]+  +Traceback \(most recent call last\)$|╭─+ Traceback",
        r#"|"faultingThread" ?:"#,
    ))
});

/// Returns the offset at which a frame or a heading of any format starts in a line.
pub(crate) fn frame_start(line: &str) -> Option<usize> {
    FRAME_START.find(line).map(|found| found.start())
}
