//! What a report shows besides its stacks: source lines, variables, the HTTP request and the installed packages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The maximum size of a context. A context is sent inside events, and an event must fit in one bus message.
pub const MAX_CONTEXT_BYTES: usize = 96 << 10;

/// The circumstances of a failure. Structured values are stored as JSON text, and are never evaluated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    /// Source lines and variables, for the frames that have any.
    pub frames: Vec<FrameContext>,
    pub request: Option<Request>,
    /// The version of each installed package.
    pub packages: BTreeMap<String, String>,
    /// Data that the program attached, under names such as `extra.order` and `contexts.job`.
    pub details: BTreeMap<String, String>,
    /// The message that was logged with the exception.
    pub logged_message: String,
}

/// The source lines and variables of one frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FrameContext {
    /// The stack that contains the frame: 0 is the trace's own stack, and related stacks are numbered from 1.
    pub stack: u32,
    /// The frame's index in that stack. The innermost frame is 0.
    pub depth: u32,
    /// The source line that was executing. `before` and `after` are the lines around it.
    pub source: String,
    pub before: Vec<String>,
    pub after: Vec<String>,
    pub variables: BTreeMap<String, String>,
}

/// The HTTP request that was being served.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub method: String,
    /// The URL without its query.
    pub url: String,
    pub query: String,
    pub headers: BTreeMap<String, String>,
    /// The body as JSON: an object or an array if the SDK parsed it, and otherwise a string. Empty if there was no
    /// body.
    pub body: String,
}

impl Context {
    pub fn of_frame(&self, stack: usize, depth: usize) -> Option<&FrameContext> {
        self.frames.iter().find(|it| (it.stack as usize, it.depth as usize) == (stack, depth))
    }
}
