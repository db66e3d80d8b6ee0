//! A message of OTLP in either syntax, read in place.
//!
//! Most of an export is spans and records without an exception. Decoding them all would take many times the export's
//! size in memory, so only the fields that are asked for are read.

use inquest_ingest_engine::ReadError;

/// A field's number, its name in JSON, and its name in the `.proto` file, which JSON may also use.
#[derive(Clone, Copy)]
pub(super) struct Field(pub(super) u32, pub(super) &'static str, pub(super) &'static str);

pub(super) const STRING_VALUE: Field = Field(1, "stringValue", "string_value");
pub(super) const BOOL_VALUE: Field = Field(2, "boolValue", "bool_value");
pub(super) const INT_VALUE: Field = Field(3, "intValue", "int_value");
pub(super) const DOUBLE_VALUE: Field = Field(4, "doubleValue", "double_value");

/// A field that is absent has its default value.
pub(super) trait Message: Copy {
    /// Visits the messages in a field, which may be repeated.
    fn each(
        self,
        field: Field,
        visit: &mut dyn FnMut(Self) -> Result<(), ReadError>,
    ) -> Result<(), ReadError>;

    fn text(self, field: Field) -> Result<String, ReadError>;

    /// Nanoseconds since 1970.
    fn time(self, field: Field) -> Result<u64, ReadError>;

    /// The id of a trace or a span.
    fn id(self, field: Field) -> Result<Vec<u8>, ReadError>;

    /// For an `AnyValue`: a string, a number or a boolean as text. Anything else is empty.
    fn scalar(self) -> Result<String, ReadError>;

    /// A quick test that is true at least if the message holds this ASCII text.
    fn may_contain(self, text: &str) -> bool;
}

pub(super) fn malformed(problem: impl ToString) -> ReadError {
    ReadError::malformed("the export", problem)
}
