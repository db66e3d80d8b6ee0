//! Cleans up a text before the readers see it.

mod joined;
pub(crate) mod normalize;
pub(crate) mod prefix;
