//! Reads OTLP's binary protobuf form.

use inquest_ingest_engine::ReadError;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::message::{BOOL_VALUE, DOUBLE_VALUE, Field, INT_VALUE, Message, STRING_VALUE, malformed};

/// The longest id, which is a trace id.
const ID_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Protobuf<'a>(pub(super) &'a [u8]);

enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Protobuf<'a> {
    fn values(
        self,
        field: Field,
        mut visit: impl FnMut(Value<'a>) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        let mut rest = self.0;
        while !rest.is_empty() {
            let (number, wire_type) = decode_key(&mut rest).map_err(malformed)?;
            let cut = || malformed("a field goes past the end of its message");
            let value = match wire_type {
                WireType::Varint => Value::Number(decode_varint(&mut rest).map_err(malformed)?),
                WireType::SixtyFourBit => {
                    let bytes = rest.split_off(..8).and_then(|bytes| bytes.try_into().ok());
                    Value::Number(u64::from_le_bytes(bytes.ok_or_else(cut)?))
                }
                WireType::LengthDelimited => {
                    let length = usize::try_from(decode_varint(&mut rest).map_err(malformed)?);
                    Value::Bytes(length.ok().and_then(|length| rest.split_off(..length)).ok_or_else(cut)?)
                }
                _ => {
                    skip_field(wire_type, number, &mut rest, DecodeContext::default()).map_err(malformed)?;
                    continue;
                }
            };
            if number == field.0 {
                visit(value)?;
            }
        }
        Ok(())
    }

    fn last(self, field: Field) -> Result<Option<Value<'a>>, ReadError> {
        let mut last = None;
        self.values(field, |value| {
            last = Some(value);
            Ok(())
        })?;
        Ok(last)
    }

    fn bytes(self, field: Field) -> Result<&'a [u8], ReadError> {
        match self.last(field)? {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            Some(Value::Number(_)) => Err(wrong_type(field)),
            None => Ok(&[]),
        }
    }

    fn number(self, field: Field) -> Result<Option<u64>, ReadError> {
        match self.last(field)? {
            Some(Value::Number(number)) => Ok(Some(number)),
            Some(Value::Bytes(_)) => Err(wrong_type(field)),
            None => Ok(None),
        }
    }
}

impl Message for Protobuf<'_> {
    fn each(
        self,
        field: Field,
        visit: &mut dyn FnMut(Self) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        self.values(field, |value| match value {
            Value::Bytes(bytes) => visit(Self(bytes)),
            Value::Number(_) => Err(wrong_type(field)),
        })
    }

    fn text(self, field: Field) -> Result<String, ReadError> {
        self.bytes(field).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    fn time(self, field: Field) -> Result<u64, ReadError> {
        self.number(field).map(Option::unwrap_or_default)
    }

    fn id(self, field: Field) -> Result<Vec<u8>, ReadError> {
        self.bytes(field).map(|id| id[..id.len().min(ID_BYTES)].to_vec())
    }

    fn scalar(self) -> Result<String, ReadError> {
        Ok(match (self.number(BOOL_VALUE)?, self.number(INT_VALUE)?, self.number(DOUBLE_VALUE)?) {
            (Some(truth), ..) => (truth != 0).to_string(),
            (_, Some(whole), _) => whole.cast_signed().to_string(),
            (.., Some(bits)) => f64::from_bits(bits).to_string(),
            _ => self.text(STRING_VALUE)?,
        })
    }

    fn may_contain(self, text: &str) -> bool {
        memchr::memmem::find(self.0, text.as_bytes()).is_some()
    }
}

fn wrong_type(field: Field) -> ReadError {
    malformed(format_args!("{} has the wrong wire type", field.2))
}
