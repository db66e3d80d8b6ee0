//! Completes the stack of a cause from the stacks of the exceptions that wrap it.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;
use crate::{Format, Frame, FrameContext, MAX_FRAMES, Role, Trace};

/// The files of runtimes, their standard libraries and installed packages.
static FOREIGN_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:node:|internal/|ext:|native$|<frozen |<internal:|(?:events|timers|fs|net|dns|module|vm|_\w+)\.js$)",
        r"|(?:^|[/\\])(?:node_modules|site-packages|dist-packages|gems|vendor)[/\\]",
        r"|(?i:[/\\](?:lib(?:64)?[/\\](?:python[0-9.]+t?|ruby)|python[0-9.]*[/\\]lib)[/\\])",
    ))
});
const JVM_PACKAGES: [&str; 9] =
    ["java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "kotlinx.", "scala.", "android."];
const DOTNET_NAMESPACES: [&str; 4] = ["System.", "Microsoft.", "Interop.", "Mono."];

impl Trace {
    /// Adds the wrappers' frames to a cause that has none of the application's.
    ///
    /// Such a cause was raised in a callback of the runtime or inside a library, and looks the same whoever asked
    /// for the work. Only the exceptions that wrap it say who did. They must be in `related`, innermost first.
    /// Nothing changes unless one of them has a frame of the application, so a second call does no harm.
    ///
    /// This is for grouping. A reader leaves the stacks as they were raised, since a test must raise the same ones.
    pub fn complete_from_wrappers(&mut self) {
        let Trace { format, frames, related, context, .. } = self;
        let first_own = |frames: &[Frame]| frames.iter().position(|frame| is_own(*format, frame));
        let wrappers = || (1..).zip(&*related).filter(|(_, stack)| stack.role == Role::Wrapper);
        if first_own(frames).is_some() {
            return;
        }
        let Some(needed) = wrappers().position(|(_, stack)| first_own(&stack.frames).is_some()) else {
            return;
        };
        for (number, wrapper) in wrappers().take(needed + 1) {
            // In Python and .NET, a cause's stack ends in the function that caught it. The wrapper's has it too.
            let foreign = &wrapper.frames[..first_own(&wrapper.frames).unwrap_or(wrapper.frames.len())];
            let is_catcher = |frame: &Frame| {
                frames.last().is_some_and(|it| it.function == frame.function && it.file == frame.file)
            };
            let from = foreign.iter().position(is_catcher).map_or(0, |catcher| catcher + 1);
            let moved = |known: &FrameContext| {
                let depth = (known.depth as usize).checked_sub(from).filter(|_| known.stack == number)?;
                Some(FrameContext { stack: 0, depth: (frames.len() + depth) as u32, ..known.clone() })
            };
            let copies: Vec<FrameContext> = context.frames.iter().filter_map(moved).collect();
            context.frames.extend(copies);
            frames.extend_from_slice(&wrapper.frames[from..]);
            frames.truncate(MAX_FRAMES);
        }
        self.bound_context();
    }
}

/// Whether a frame may be of the application's own code.
fn is_own(format: Format, frame: &Frame) -> bool {
    let is_outside = |names: &[&str]| !names.iter().any(|name| frame.function.starts_with(name));
    frame.in_app.unwrap_or_else(|| match format {
        Format::Java => is_outside(&JVM_PACKAGES),
        Format::Dotnet => is_outside(&DOTNET_NAMESPACES),
        // A built-in function has no file.
        Format::Node | Format::Python | Format::Ruby | Format::Php => {
            !frame.file.is_empty() && !FOREIGN_FILE.is_match(&frame.file)
        }
        _ => true,
    })
}
