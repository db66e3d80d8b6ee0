//! Node: builds JavaScript and TypeScript commits and generates tests in JavaScript.

mod collector;
mod dialect;
mod download;
mod environment;
mod imports;
mod layout;
mod package_json;
mod seeds;
mod source_maps;
mod test_language;
mod toolchain;
mod values;
mod web;

pub(crate) use dialect::Node;
pub(crate) use environment::{build, set_up};
