//! The JVM: builds Java and Kotlin commits and generates tests in Java.

mod agent;
mod asm;
mod classes;
mod dialect;
mod download;
mod environment;
mod javac;
mod pom;
mod repository;
mod samples;
mod seeds;
mod test_language;
mod toolchain;

pub use asm::Asm;
pub(crate) use dialect::Jvm;
pub use environment::jdk;
pub(crate) use environment::{build, set_up};
