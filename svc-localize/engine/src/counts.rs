//! The coverage counts from which the formulas compute a score.

/// How many failing and passing tests cover an element, and how many there are of each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Counts {
    pub failing_covered: u32,
    pub passing_covered: u32,
    pub failing: u32,
    pub passing: u32,
}
