//! The input and the output of mapping one stack.

use inquest_stacktrace::{Frame, FrameContext};

/// The stack of one exception or thread, as input to mapping.
pub(crate) struct Stack<'t> {
    /// The exception's class.
    pub(crate) kind: &'t mut String,
    pub(crate) message: &'t mut String,
    pub(crate) frames: &'t [Frame],
}

/// A frame after mapping.
pub(crate) struct Mapped {
    pub(crate) frame: Frame,
    /// The index of the input frame whose variables this frame inherits, if any.
    pub(crate) origin: Option<usize>,
    /// The source lines around the frame, if they replace the lines in the report.
    pub(crate) lines: Option<FrameContext>,
}

impl Mapped {
    pub(crate) fn unchanged(frame: &Frame, position: usize) -> Self {
        Self { frame: frame.clone(), origin: Some(position), lines: None }
    }
}
