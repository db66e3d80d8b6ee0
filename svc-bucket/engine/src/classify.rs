//! Classifies a trace by working from where the program stopped towards the cause.
//!
//! The first of the following that applies decides: the sender's fingerprint, a fault that makes the stack misleading,
//! the thread that a hang waits for, the stack, and finally the message.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Display;

use inquest_stacktrace::{Format, Frame, ReportKind, Thread, Trace};

use crate::call::Call;
use crate::faults::{self, Fault};
use crate::hash::Hasher;
use crate::packages::OwnPackages;
use crate::pattern::{Pattern, module_id};
use crate::reason::is_recorded_error;
use crate::roles::calls;
use crate::rules::{Role, Rules, Runtime};
use crate::stack::Stack;
use crate::{Category, SIGNATURE_VERSION, VariantId, bundles, fingerprint, messages};

/// How many frames an explanation names.
const NAMED_FRAMES: usize = 4;
/// How many words of a message a signature holds.
const SIGNATURE_WORDS: usize = 12;
const MAX_SIGNATURE_BYTES: usize = 1024;

/// The result of applying the rules to one trace.
#[derive(Clone, Debug)]
pub struct Classification {
    /// A short title, such as the kind of failure, the blamed function and its caller.
    pub signature: String,
    /// Explains to users why the reports of a bucket with this classification belong together.
    pub explanation: String,
    pub category: Category,
    /// The position of the blamed frame in the trace's own stack, if it is in that stack.
    pub blamed_frame: Option<usize>,
    /// For a hang, the position of the blamed thread among the trace's other threads.
    pub blamed_thread: Option<usize>,
    /// A hash that is equal for all reports of one variant.
    identity: u64,
    /// A report without a pattern has no near duplicates.
    pub(crate) pattern: Option<Pattern>,
}

impl Classification {
    /// The id of the report's variant. It depends on the classification, and not on the text of the rules.
    pub fn variant(&self, scope: &str) -> VariantId {
        VariantId(
            Hasher::default().number(SIGNATURE_VERSION.into()).text(scope).number(self.identity).finish(),
        )
    }

    /// Whether the stack shows unrelated code, so that an investigation would find nothing.
    pub fn has_misleading_stack(&self) -> bool {
        self.category.has_misleading_stack() && self.pattern.is_none()
    }

    /// A classification that only reports with the same key share.
    fn exact(category: Category, key: Hasher, signature: String, explanation: String) -> Classification {
        let identity = key.text(category.name()).finish();
        Classification {
            signature,
            explanation,
            category,
            blamed_frame: None,
            blamed_thread: None,
            identity,
            pattern: None,
        }
    }
}

/// One trace, with everything that is needed to classify it.
#[derive(Clone)]
struct TraceContext<'a> {
    rules: &'a Rules,
    own: &'a OwnPackages,
    trace: &'a Trace,
    runtime: Runtime,
    /// The trace's kind. For a hang this is the word "hang", because the signal that ended it is irrelevant.
    kind: String,
    /// The hash of what a fingerprint adds to the default classification.
    salt: Hasher,
}

impl Rules {
    pub fn classify(&self, trace: &Trace) -> Classification {
        self.classify_in(trace, &OwnPackages::default())
    }

    /// Classifies a trace of a program whose repository holds the packages `own`.
    pub fn classify_in(&self, trace: &Trace, own: &OwnPackages) -> Classification {
        let found = self.classify_completed(&self.complete(trace, own), own);
        Classification { blamed_frame: found.blamed_frame.filter(|at| *at < trace.frames.len()), ..found }
    }

    /// The trace in the form in which it is classified. If the root cause has none of the application's frames, the
    /// frames of the exceptions that wrap it are appended.
    pub fn complete<'t>(&self, trace: &'t Trace, own: &OwnPackages) -> Cow<'t, Trace> {
        let mut completed = Cow::Borrowed(trace);
        if trace.related.iter().any(|stack| stack.role == inquest_stacktrace::Role::Wrapper) {
            completed.to_mut().complete_from_wrappers(|frames| {
                let all = calls(self, own, trace.format, frames);
                let own = all.iter().filter(|call| call.role.is_own());
                own.map(|call| call.position).collect()
            });
        }
        completed
    }

    /// The positions of the frames that belong to libraries or to the runtime.
    pub fn library_frames(&self, format: Format, frames: &[Frame], own: &OwnPackages) -> Vec<u32> {
        let foreign = calls(self, own, format, frames).into_iter().filter(|call| !call.role.is_own());
        foreign.map(|call| call.position as u32).collect()
    }

    fn classify_completed(&self, trace: &Trace, own: &OwnPackages) -> Classification {
        let runtime = Runtime::of(trace.format);
        let all = calls(self, own, trace.format, &trace.frames);
        let stack = Stack::of(&all);
        let parts: Vec<String> = trace
            .fingerprint
            .iter()
            .filter_map(|part| fingerprint::expand(part, trace, stack.blamed()))
            .collect();
        let salt = Hasher::default().texts(parts.iter().map(String::as_str));
        let listed = parts.join(", ");
        let mut found = if !parts.is_empty() && parts.len() == trace.fingerprint.len() {
            let explanation = format!("The sender gave these reports the fingerprint [{listed}].");
            let found = Classification::exact(Category::Fingerprint, salt, listed, explanation);
            Classification { blamed_frame: stack.blamed().map(|call| call.position), ..found }
        } else {
            let kind = if is_hang(trace) {
                title(trace.report_kind).to_owned()
            } else if stack.blamed().is_some_and(|call| call.is_bundled) {
                self.rewrite(runtime, bundles::unminified_class(&trace.kind).to_owned())
            } else {
                self.rewrite(runtime, trace.kind.clone())
            };
            let mut found =
                TraceContext { rules: self, own, trace, runtime, kind, salt }.classify(&all, stack);
            if !parts.is_empty() {
                found.signature += &format!(" [{listed}]");
                found.explanation += &format!(" The sender's fingerprint adds [{listed}].");
            }
            found
        };
        found.signature.truncate(found.signature.floor_char_boundary(MAX_SIGNATURE_BYTES));
        found
    }
}

impl TraceContext<'_> {
    fn classify(&self, all: &[Call], stack: Stack) -> Classification {
        let fault = faults::find(self.rules, self.trace, all, &stack);
        // A hung thread may be waiting anywhere, including deep in a recursion or inside the allocator.
        let is_by_stack = |fault: &Fault| {
            matches!(fault.category, Category::StackOverflow | Category::CorruptStack | Category::CorruptHeap)
        };
        match fault.filter(|fault| !(is_hang(self.trace) && is_by_stack(fault))) {
            Some(fault) if fault.category == Category::StackOverflow => self.overflow(all, stack),
            Some(fault) if fault.category == Category::CorruptStack => self.corrupt_stack(fault, stack),
            Some(fault) if fault.by_stack => self.by_fault_and_stack(fault, all, &stack),
            Some(fault) => self.by_fault(fault),
            None => self.blocked().unwrap_or_else(|| self.by_stack(all, &stack)),
        }
    }

    fn by_fault(&self, Fault { category, name, reason, .. }: Fault) -> Classification {
        let explanation = format!("These reports are grouped as \"{name}\", whatever their stacks. {reason}");
        Classification::exact(category, self.salt.clone().text(&name), name, explanation)
    }

    /// Classifies a fault that any code may be the first to detect, such as heap corruption. Most such bugs are
    /// detected in only a few locations, so grouping by stack splits each bug a little but hides none.
    fn by_fault_and_stack(&self, fault: Fault, all: &[Call], stack: &Stack) -> Classification {
        if stack.blamed().is_none_or(|call| call.role.is_trusted()) {
            return self.by_fault(fault);
        }
        let found = TraceContext { kind: fault.name, ..self.clone() }.by_stack(all, stack);
        let explanation = format!("{} {}", found.explanation, fault.reason);
        Classification { category: fault.category, explanation, ..found }
    }

    fn overflow(&self, all: &[Call], stack: Stack) -> Classification {
        let Some(cycle) = Stack::cycle(all) else {
            return Classification { category: Category::StackOverflow, ..self.by_stack(all, &stack) };
        };
        let names: Vec<String> = cycle.calls.iter().map(ToString::to_string).collect();
        let title = Some(self.title()).filter(|title| !title.starts_with("SIG"));
        let signature = format!("{} in {}", title.as_deref().unwrap_or("stack overflow"), names[0]);
        let explanation = format!("These reports overflow the stack in the recursion of {}.", list(&names));
        let key = self.salt.clone().texts(names.iter().map(String::as_str));
        let found = Classification::exact(Category::StackOverflow, key, signature, explanation);
        Classification { blamed_frame: cycle.blamed().map(|call| call.position), ..found }
    }

    /// Classifies by the function whose frame was overwritten. Its callers cannot be trusted.
    fn corrupt_stack(&self, fault: Fault, stack: Stack) -> Classification {
        let Some(blamed) = stack.blamed().filter(|call| !call.is_unknown() && !call.role.is_trusted()) else {
            return self.by_fault(fault);
        };
        let signature = format!("{} in {blamed}", fault.name);
        let explanation =
            format!("These reports show a {signature}, whose callers are ignored. {}", fault.reason);
        let found =
            Classification::exact(fault.category, self.salt.clone().text(&signature), signature, explanation);
        Classification { blamed_frame: Some(blamed.position), ..found }
    }

    /// Blames a hang on the thread that holds the lock, and a deadlock on all threads in its cycle.
    fn blocked(&self) -> Option<Classification> {
        let chain = is_hang(self.trace).then(|| self.trace.wait_chain())?;
        let threads = chain.holders.iter().map(|holder| &self.trace.threads[*holder].frames);
        let stacks: Vec<_> = [&self.trace.frames].into_iter().chain(threads).collect();
        if let Some(length) = chain.cycle {
            let blamed = |frames: &&Vec<_>| {
                Stack::of(&calls(self.rules, self.own, self.trace.format, frames))
                    .blamed()
                    .map(ToString::to_string)
            };
            let names: BTreeSet<String> = stacks[stacks.len() - length..].iter().filter_map(blamed).collect();
            let names = Vec::from_iter(names);
            let explanation = format!(
                "In these reports, threads in {} wait in a cycle, each for a lock that the next holds. It does \
                 not matter which thread was reported.",
                list(&names)
            );
            let key = self.salt.clone().texts(names.iter().map(String::as_str));
            let signature = format!("deadlock in {}", list(&names));
            return Some(Classification::exact(Category::Deadlock, key, signature, explanation));
        }
        let holder = *chain.holders.last()?;
        let Thread { frames, .. } = Some(&self.trace.threads[holder]).filter(|it| !it.frames.is_empty())?;
        let all = calls(self.rules, self.own, self.trace.format, frames);
        let mut found = self.by_stack(&all, &Stack::of(&all));
        found.explanation +=
            " That is the stack of the thread that holds the lock, whichever thread waited for it.";
        Some(Classification { blamed_frame: None, blamed_thread: Some(holder), ..found })
    }

    fn by_stack(&self, all: &[Call], stack: &Stack) -> Classification {
        let Some(blamed) = stack.blamed() else { return self.by_message() };
        let family = self.salt.clone().text(self.runtime.name()).text(self.trace.report_kind.name()).finish();
        let pattern = Pattern::of(family, &self.kind, self.trace, all, stack, self.rules.similarity.depth);
        // Symbols that arrive later move a whole variant at once, so its unnamed frames must all come from one build.
        let last = stack.calls.iter().take(pattern.frames.len()).map(|call| call.position).max();
        let unnamed = all.iter().filter(|call| call.name.is_empty() && Some(call.position) <= last);
        let identity = (unnamed.filter_map(|call| module_id(self.trace, call).zip(call.frame.offset)))
            .fold(pattern.identify(Hasher::default()), |hasher, (id, offset)| hasher.text(id).number(offset));
        let in_bundles = stack.calls.iter().take(pattern.frames.len()).filter(|call| call.is_bundled);
        let identity = in_bundles.fold(identity, |hasher, Call { frame, .. }| {
            hasher
                .text(bundles::build(self.trace, frame).unwrap_or_default())
                .optional(bundles::position(frame))
        });

        let title = self.title();
        let caller = stack.caller.filter(|call| !call.name.is_empty() || call.frame.offset.is_some());
        let caller = caller.filter(|call| !call.is_minified());
        let from = caller.map_or(String::new(), |caller| format!(" from {caller}"));
        // One function may log many different messages, and each gets a bucket of its own.
        let needs_words = self.trace.report_kind == ReportKind::Custom
            || blamed.is_minified()
            || is_recorded_error(self.trace);
        let words = if needs_words { self.words() } else { String::new() };
        Classification {
            signature: format!("{title} in {blamed}{from}{words}"),
            explanation: explain(&title, blamed, stack),
            category: Category::Code,
            blamed_frame: Some(blamed.position),
            blamed_thread: None,
            identity: identity.finish(),
            pattern: Some(pattern),
        }
    }

    fn by_message(&self) -> Classification {
        let words = messages::fixed_words(&self.trace.message);
        let key = self.salt.clone().text(self.trace.report_kind.name()).text(&self.trace.kind);
        let mut key = key.texts(words.iter().copied());
        let mut signature = self.title() + &self.words();
        // An installer's error code identifies the cause.
        let code = messages::error_code(&self.trace.message);
        if let Some(code) = code.filter(|_| self.trace.report_kind == ReportKind::InstallFailure) {
            key = key.text(&code);
            signature += &format!(" ({code})");
        }
        let explanation = "These reports have no stack. Their kinds are the same, and so are their messages except \
                           for numbers, ids, paths and quoted text.";
        Classification::exact(Category::Code, key, signature, explanation.to_owned())
    }

    /// The first fixed words of the message, formatted to follow a title.
    fn words(&self) -> String {
        let words = messages::fixed_words(&self.trace.message);
        if words.is_empty() {
            String::new()
        } else {
            format!(": {}", words[..words.len().min(SIGNATURE_WORDS)].join(" "))
        }
    }

    fn title(&self) -> String {
        let report = title(self.trace.report_kind);
        match (self.trace.report_kind, self.kind.as_str()) {
            (_, "") => report.to_owned(),
            (ReportKind::Crash | ReportKind::KernelCrash | ReportKind::Hang | ReportKind::UiDelay, kind) => {
                kind.to_owned()
            }
            (_, kind) => format!("{report} {kind}"),
        }
    }
}

fn is_hang(trace: &Trace) -> bool {
    matches!(trace.report_kind, ReportKind::Hang | ReportKind::UiDelay)
}

fn title(kind: ReportKind) -> &'static str {
    match kind {
        ReportKind::Crash => "crash",
        ReportKind::KernelCrash => "kernel crash",
        ReportKind::Hang => "hang",
        ReportKind::InstallFailure => "install failure",
        ReportKind::Compatibility => "compatibility problem",
        ReportKind::UiDelay => "UI delay",
        ReportKind::BrokenInvariant => "broken invariant",
        ReportKind::Custom => "custom report",
    }
}

fn explain(title: &str, blamed: &Call, stack: &Stack) -> String {
    let mut text = format!("These reports show {title} in {blamed}");
    if stack.calls.len() > 1 {
        text += &format!(", called through {} or a similar path", list(&stack.calls[1..]));
    }
    text.push('.');
    let named: Vec<&Call> = stack.skipped.iter().rev().filter(|call| !call.name.is_empty()).collect();
    if blamed.role == Role::PlugIn {
        text += " It belongs to a plug-in, which is blamed however its host calls it.";
    }
    if !named.is_empty() {
        text += &format!(" Skipped as trusted: {}.", list(&named));
    }
    if blamed.is_minified() {
        text += " The blamed function's name was minified, so other builds are matched by their messages.";
    }
    if blamed.name.is_empty() {
        text += " The blamed frame has no symbols, so it is identified by its module and its address.";
    }
    text
}

fn list(names: &[impl Display]) -> String {
    let more = if names.len() > NAMED_FRAMES { " and more" } else { "" };
    names.iter().take(NAMED_FRAMES).map(ToString::to_string).collect::<Vec<_>>().join(", ") + more
}
