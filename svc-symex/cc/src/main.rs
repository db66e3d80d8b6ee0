//! A C and C++ compiler wrapper that instruments programs for Inquest.

fn main() {}
