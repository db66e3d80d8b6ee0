//! Reads an OTLP message in place, in either syntax.
//!
//! Most of an export is spans and log records without an exception. Decoding them all would take many times the
//! export's size in memory, so only the requested fields are read.

use inquest_ingest_engine::ReadError;

/// A field's number, its name in JSON, and its name in the `.proto` file, which JSON may also use.
#[derive(Clone, Copy)]
pub(super) struct Field(pub(super) u32, pub(super) &'static str, pub(super) &'static str);

pub(super) const STRING_VALUE: Field = Field(1, "stringValue", "string_value");
pub(super) const BOOL_VALUE: Field = Field(2, "boolValue", "bool_value");
pub(super) const INT_VALUE: Field = Field(3, "intValue", "int_value");
pub(super) const DOUBLE_VALUE: Field = Field(4, "doubleValue", "double_value");

/// An encoded message whose fields can be read one at a time. An absent field has its default value.
pub(super) trait Message: Copy {
    /// Visits the messages in a field, which may be repeated.
    fn each(
        self,
        field: Field,
        visit: &mut dyn FnMut(Self) -> Result<(), ReadError>,
    ) -> Result<(), ReadError>;

    fn text(self, field: Field) -> Result<String, ReadError>;

    /// Reads a time in nanoseconds since 1970.
    fn time(self, field: Field) -> Result<u64, ReadError>;

    /// Reads a trace id or a span id.
    fn id(self, field: Field) -> Result<Vec<u8>, ReadError>;

    /// Reads an `AnyValue` that holds a string, a number or a boolean, as text. Any other value is empty.
    fn scalar(self) -> Result<String, ReadError>;

    /// A quick prefilter. It returns false only if the message certainly does not contain this ASCII text.
    fn may_contain(self, text: &str) -> bool;
}

pub(super) fn malformed(problem: impl ToString) -> ReadError {
    ReadError::malformed("the export", problem)
}
