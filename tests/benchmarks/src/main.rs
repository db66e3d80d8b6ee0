//! Benchmarks of Inquest.

fn main() {}
