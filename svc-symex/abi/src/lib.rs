//! Internal to Inquest: the formats that instrumented programs share with their runner.

pub mod expr;
pub mod map;
pub mod shared;
