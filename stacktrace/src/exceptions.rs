//! Lists the exceptions of a trace in the order in which they were raised.
//!
//! Grouping uses only the trace's own exception. But a failure in a test or at another commit is the same only if the
//! exceptions that led to it match too, because a handler may raise the same exception whatever it caught.

use std::borrow::Cow;

use crate::{Format, Frame, RelatedStack, Role, Trace};

impl Trace {
    /// Returns the exceptions that were being handled, then the trace's own exception, then its wrappers. Each comes
    /// with its stack number, as in [`crate::FrameContext::stack`].
    pub fn exceptions(&self) -> impl Iterator<Item = (usize, Trace)> {
        let exception = |kind: &String, message: &String, frames: &Vec<Frame>| Trace {
            format: self.format,
            kind: kind.clone(),
            message: message.clone(),
            frames: frames.clone(),
            ..Trace::default()
        };
        let related = move |(number, it): (usize, &RelatedStack)| {
            (number, exception(&it.title, &it.message, &it.frames))
        };
        let wrappers = (1..).zip(&self.related).filter(|(_, stack)| stack.role == Role::Wrapper);
        let own = (0, exception(&self.kind, &self.message, &self.frames));
        self.handled().into_iter().rev().map(related).chain([own]).chain(wrappers.map(related))
    }

    /// Returns a trace of the earliest of the [exceptions](Self::exceptions), with all later ones as its wrappers.
    pub fn first_raised(&self) -> Cow<'_, Trace> {
        let mut exceptions = self.exceptions().map(|(_, exception)| exception);
        let Some(first) = exceptions.next().filter(|_| !self.handled().is_empty()) else {
            return Cow::Borrowed(self);
        };
        let wrapper = |it: Trace| RelatedStack {
            role: Role::Wrapper,
            title: it.kind,
            message: it.message,
            frames: it.frames,
        };
        Cow::Owned(Trace {
            report_kind: self.report_kind,
            related: exceptions.map(wrapper).collect(),
            ..first
        })
    }

    /// Returns the Python exceptions that were being handled, latest first. A trace with an exception group returns
    /// none, because the group's later members have the same role.
    fn handled(&self) -> Vec<(usize, &RelatedStack)> {
        let has_group = self.related.iter().any(|stack| stack.title.ends_with("Group"));
        let is_handled =
            |stack: &RelatedStack| stack.role == Role::Other && self.format == Format::Python && !has_group;
        (1..).zip(&self.related).filter(|(_, stack)| is_handled(stack)).collect()
    }
}
