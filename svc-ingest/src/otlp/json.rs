//! Reads OTLP's JSON form. It follows protobuf's JSON mapping: `null` is a field's default, and a number may be a
//! string.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use inquest_ingest_engine::{ReadError, repaired_json};
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::message::{BOOL_VALUE, DOUBLE_VALUE, Field, INT_VALUE, Message, STRING_VALUE, malformed};

/// The longest id, which is a trace id.
const ID_BYTES: usize = 16;

/// The text of one well-formed value.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

/// Finds a field in an object.
struct Member(Field);

/// Visits the items of a list. The callback's error is returned as a value, so that serde does not wrap it.
struct Items<'a, 'v>(&'v mut dyn FnMut(Json<'a>) -> Result<(), ReadError>);

impl<'a> Json<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, ReadError> {
        serde_json::from_slice::<&RawValue>(bytes).map(|value| Self(value.get())).map_err(malformed)
    }

    fn member(self, field: Field) -> Result<Option<Self>, ReadError> {
        let found =
            serde_json::Deserializer::from_str(self.0).deserialize_map(Member(field)).map_err(malformed)?;
        Ok(found.map(|value| Self(value.get())).filter(|value| value.0 != "null"))
    }

    /// A string's content, or the text of a number or a boolean.
    fn literal(self, field: Field) -> Result<Option<String>, ReadError> {
        let Some(Self(text)) = self.member(field)? else { return Ok(None) };
        match text.as_bytes()[0] {
            b'"' => serde_json::from_str(text)
                .or_else(|_| serde_json::from_str(&repaired_json(text.as_bytes())))
                .map_err(malformed),
            b'{' | b'[' => Err(malformed(format_args!("{} is an object or a list", field.1))),
            _ => Ok(Some(text.to_owned())),
        }
    }
}

impl Message for Json<'_> {
    fn each(
        self,
        field: Field,
        visit: &mut dyn FnMut(Self) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        match self.member(field)? {
            Some(Self(list)) if list.starts_with('[') => {
                serde_json::Deserializer::from_str(list).deserialize_seq(Items(visit)).map_err(malformed)?
            }
            message => message.map_or(Ok(()), visit),
        }
    }

    fn text(self, field: Field) -> Result<String, ReadError> {
        self.literal(field).map(Option::unwrap_or_default)
    }

    /// An unreadable time becomes 0, because it is not worth losing the exception for.
    fn time(self, field: Field) -> Result<u64, ReadError> {
        let text = self.text(field)?;
        Ok(text.parse().or_else(|_| text.parse().map(|time: f64| time as u64)).unwrap_or_default())
    }

    /// OTLP requires hex digits, but protobuf's own libraries write base64, in either alphabet.
    fn id(self, field: Field) -> Result<Vec<u8>, ReadError> {
        let text = self.text(field)?;
        let as_base64 =
            || STANDARD_NO_PAD.decode(text.trim_end_matches('=').replace('-', "+").replace('_', "/"));
        let mut id = hex::decode(&text).or_else(|_| as_base64()).unwrap_or_default();
        id.truncate(ID_BYTES);
        Ok(id)
    }

    fn scalar(self) -> Result<String, ReadError> {
        for field in [STRING_VALUE, INT_VALUE, BOOL_VALUE] {
            if let Some(text) = self.literal(field)? {
                return Ok(text);
            }
        }
        let text = self.text(DOUBLE_VALUE)?;
        Ok(text.parse().map_or(text, |number: f64| number.to_string()))
    }

    fn may_contain(self, text: &str) -> bool {
        self.0.contains(text) || self.0.contains("\\u00")
    }
}

impl<'de> Visitor<'de> for Member {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "an object that may have {}", self.0.1)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let (Field(_, name, original_name), mut found) = (self.0, None);
        while let Some(key) = members.next_key::<String>()? {
            if key == name || key == original_name {
                found = Some(members.next_value()?);
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}

impl<'de> Visitor<'de> for Items<'de, '_> {
    type Value = Result<(), ReadError>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut visited = Ok(());
        while let Some(item) = items.next_element::<Option<&RawValue>>()? {
            visited = visited.and_then(|()| item.map_or(Ok(()), |item| self.0(Json(item.get()))));
        }
        Ok(visited)
    }
}
