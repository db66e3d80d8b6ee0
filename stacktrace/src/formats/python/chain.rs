//! Chooses the failure among the exceptions that Python prints together.
//!
//! The last exception is the uncaught one. From there, the search follows explicit causes (`raise … from`) and the
//! first member of each group. An exception that was merely being handled is not treated as a cause. Otherwise
//! `except KeyError` around a cache would hide every bug in the code that fills the cache.

use super::exception::{Exception, HEADING};
use crate::reader::lines::is_number;
use crate::{Format, FrameContext, MAX_RELATED, RelatedStack, Role, Trace};

/// A line that states how the next exception relates to the earlier ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    /// The next exception was raised from the one before.
    Cause,
    /// The next exception was raised while the previous one was being handled.
    Context,
    FirstMember,
    NextMember,
    EndOfGroup,
}

/// The exceptions in the order in which they were printed.
pub(super) struct Chain {
    entries: Vec<Entry>,
    /// `outermost` is the last exception outside all groups, and `latest` is the last one in the member being read.
    outermost: usize,
    latest: usize,
    /// The group whose first member is being read.
    group: Option<usize>,
    /// A later member is being read, or the group has just ended.
    is_in_later_member: bool,
    has_ended: bool,
}

struct Entry {
    exception: Exception,
    cause: Option<usize>,
    /// For a group, the last exception of its first member.
    member: Option<usize>,
}

impl Link {
    /// Parses a link line. Django inserts the earlier exception's message into the sentence.
    pub(super) fn of(line: &str) -> Option<Link> {
        if line.contains("he above exception") {
            let is_cause = line.contains("The above exception was the direct cause")
                || line.contains("The above exception (");
            return is_cause
                .then_some(Link::Cause)
                .or(line.contains("During handling of").then_some(Link::Context));
        }
        let number = match line.split_once("─ Sub-exception #") {
            Some((_, rest)) => rest.split(' ').next()?,
            None if line.ends_with("----") => line[line.rfind("+----")? + 1..].trim_matches(['-', ' ']),
            None => return None,
        };
        match number {
            "" => Some(Link::EndOfGroup),
            "1" => Some(Link::FirstMember),
            _ => (number == "..." || is_number(number)).then_some(Link::NextMember),
        }
    }
}

impl Chain {
    pub(super) fn new(exception: Exception) -> Chain {
        let entries = vec![Entry { exception, cause: None, member: None }];
        Chain { entries, outermost: 0, latest: 0, group: None, is_in_later_member: false, has_ended: false }
    }

    /// Records a link. Returns the link if an exception is expected after it.
    pub(super) fn follow(&mut self, link: Link) -> Option<Link> {
        match link {
            Link::FirstMember if !self.is_in_later_member => self.group = Some(self.latest),
            Link::Cause | Link::Context if self.has_ended => {
                (self.group, self.latest, self.is_in_later_member) = (None, self.outermost, false)
            }
            Link::NextMember | Link::EndOfGroup => self.is_in_later_member = true,
            _ => {}
        }
        self.has_ended = link == Link::EndOfGroup;
        (!self.has_ended).then_some(link)
    }

    pub(super) fn push(&mut self, link: Link, exception: Exception) {
        let position = self.entries.len();
        // If a member's own cause is missing from the text, the exception before it is its group.
        let cause = Some(self.latest).filter(|cause| link == Link::Cause && self.group != Some(*cause));
        self.entries.push(Entry { exception, cause, member: None });
        if !self.is_in_later_member {
            self.latest = position;
            *self.group.map_or(&mut self.outermost, |group| self.entries[group].member.insert(position)) =
                position;
        }
    }

    pub(super) fn into_trace(self) -> Trace {
        let Chain { mut entries, outermost, .. } = self;
        // Do not follow a cause that was never raised, because it has no frames.
        let inner = |at: &usize| {
            entries[*at]
                .member
                .or(entries[*at].cause.filter(|cause| !entries[*cause].exception.frames.is_empty()))
        };
        let mut path: Vec<usize> = std::iter::successors(Some(outermost), inner).collect();
        path.reverse();
        let mut take = |position: usize| std::mem::take(&mut entries[position].exception);
        let mut stacks: Vec<(Role, Exception)> =
            path.into_iter().map(|position| (Role::Wrapper, take(position))).collect();
        stacks.extend(entries.into_iter().rev().map(|entry| (Role::Other, entry.exception)));
        let (_, mut failure) = stacks.remove(0);
        stacks.retain(|(_, exception)| !exception.frames.is_empty());
        stacks.truncate(MAX_RELATED);
        // A member that was never raised takes its group's frames. Django names only the last exception.
        if let Some((_, nearest)) = stacks.first().filter(|_| failure.frames.is_empty()) {
            failure.frames = nearest.frames.clone();
        }
        if let Some((_, named)) = stacks
            .iter()
            .find(|(role, it)| *role == Role::Wrapper && failure.kind.is_empty() && !it.kind.is_empty())
        {
            failure.name((&named.kind, &named.message));
        }
        let mut trace = Trace { format: Format::Python, ..Trace::default() };
        for (stack, (role, Exception { kind, message, frames })) in
            (0..).zip([(Role::Other, failure)].into_iter().chain(stacks))
        {
            let (frames, sources): (Vec<_>, Vec<String>) = frames.into_iter().unzip();
            let sources = (0..).zip(sources).filter(|(_, source)| !source.is_empty());
            let context = |(depth, source)| FrameContext { stack, depth, source, ..FrameContext::default() };
            trace.context.frames.extend(sources.map(context));
            match stack {
                0 => (trace.kind, trace.message, trace.frames) = (kind, message, frames),
                _ => trace.related.push(RelatedStack { role, title: kind, message, frames }),
            }
        }
        trace.bound_context();
        trace
    }
}

/// Whether a line starts another exception's traceback.
pub(super) fn starts_another(line: &str) -> bool {
    line.contains(HEADING) || Link::of(line).is_some()
}
