//! The manifest's file name, its size limit and its default input shape.

use inquest_proto::v1::InputShape;

pub const FILE_NAME: &str = "inquest.toml";
/// The maximum size of a manifest file.
pub const MAX_BYTES: usize = 32 << 10;

/// Returns the input shape of a manifest that has no `[input]` table. A manifest that sets only some of the limits
/// takes the other limits from here.
pub fn default_input() -> InputShape {
    InputShape { args: 3, arg_bytes: 16, stdin_bytes: 256, learn: true, ..InputShape::default() }
}
