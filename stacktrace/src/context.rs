//! What a report shows of the run beside its stacks: source lines, variables, the request and the packages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A context travels inside events, which must fit one message of the bus.
pub const MAX_CONTEXT_BYTES: usize = 96 << 10;

/// Values of any shape are JSON texts. None of it is ever evaluated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    /// Only the frames of which more is known than their place.
    pub frames: Vec<FrameContext>,
    pub request: Option<Request>,
    /// The version of each installed package.
    pub packages: BTreeMap<String, String>,
    /// What the program added, under names such as `extra.order` and `contexts.job`.
    pub details: BTreeMap<String, String>,
    /// The message that was logged with the exception.
    pub logged_message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FrameContext {
    /// 0 for the trace's own stack, and from 1 on for its related ones.
    pub stack: u32,
    /// The frame's position in that stack, from the innermost.
    pub depth: u32,
    /// The line that was running, with the lines before and after it.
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
    /// Without the query.
    pub url: String,
    pub query: String,
    pub headers: BTreeMap<String, String>,
    /// An object or a list if the SDK has parsed it, and otherwise a string. It is empty if there was none.
    pub body: String,
}

impl Context {
    pub fn of_frame(&self, stack: usize, depth: usize) -> Option<&FrameContext> {
        self.frames.iter().find(|it| (it.stack as usize, it.depth as usize) == (stack, depth))
    }
}
