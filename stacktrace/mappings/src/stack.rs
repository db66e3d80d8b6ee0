//! The input and the output of mapping one stack.

use inquest_stacktrace::{Frame, FrameContext};

/// One exception or thread while it is being mapped.
pub(crate) struct Stack<'t> {
    /// The exception's class.
    pub(crate) kind: &'t mut String,
    pub(crate) message: &'t mut String,
    pub(crate) frames: &'t [Frame],
}

/// A frame of the source.
pub(crate) struct Mapped {
    pub(crate) frame: Frame,
    /// The position of the frame that it came from, if it takes over that frame's variables.
    pub(crate) origin: Option<usize>,
    /// The lines around it, if they replace those that the report gave.
    pub(crate) lines: Option<FrameContext>,
}

impl Mapped {
    pub(crate) fn unchanged(frame: &Frame, position: usize) -> Self {
        Self { frame: frame.clone(), origin: Some(position), lines: None }
    }
}
