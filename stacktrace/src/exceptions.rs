//! The exceptions of a trace in the order in which they were raised.
//!
//! Grouping goes by the failure alone. To be the same failure in a test or at another commit, all that led to it
//! must agree too, because a handler may raise one exception whatever it has caught.

use std::borrow::Cow;

use crate::{Format, Frame, RelatedStack, Role, Trace};

impl Trace {
    /// Those that were being handled, its own, and those that wrap it. Each has the number of its stack.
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

    /// The trace of the first of its [exceptions](Self::exceptions), with all later ones as its wrappers.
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

    /// Python's exceptions that were being handled, the latest first. A group's further members look the same.
    fn handled(&self) -> Vec<(usize, &RelatedStack)> {
        let has_group = self.related.iter().any(|stack| stack.title.ends_with("Group"));
        let is_handled =
            |stack: &RelatedStack| stack.role == Role::Other && self.format == Format::Python && !has_group;
        (1..).zip(&self.related).filter(|(_, stack)| is_handled(stack)).collect()
    }
}
