//! The settings of TALK's two rules.

/// Rule 2 multiplies the scores of the focused test's elements by this factor.
pub(crate) const FOCUS_FACTOR: f64 = 10.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rules {
    /// Rule 1: a clean element passes suspicion to its likeliest cause.
    pub root_cause: bool,
    /// Rule 2: the elements of the shortest unexplained failing test come first.
    pub focus: bool,
}

impl Rules {
    pub const BOTH: Self = Self { root_cause: true, focus: true };
    /// With neither rule, a label only removes its element from the list.
    pub const NONE: Self = Self { root_cause: false, focus: false };
}
