//! From a crash report to the bug, an input that triggers it, the faulty line and the commit.

fn main() {}
