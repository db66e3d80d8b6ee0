//! C and C++: builds commits with make, autotools, configure scripts, CMake or Meson.

mod autoreconf;
mod environment;
mod goal;
mod systems;

pub(crate) use environment::{build, set_up};
pub use environment::{build_first, built_programs, set_up_build_tools};
pub use goal::Goal;
