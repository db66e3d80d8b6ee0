//! Parses JSON or MessagePack into a tree of values within a memory budget. A limit on the input's size is not enough,
//! because a few bytes can encode an object that takes hundreds.

use std::{cell::Cell, fmt};

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::limits;

/// The size of the first node of an object's B-tree.
const OBJECT_BYTES: usize = 640;
/// The size of one item or entry, including its container's spare capacity.
const ITEM_BYTES: usize = 128;
/// The fields of a frame that a report can do without. They are most of a Python or JavaScript event.
const OPTIONAL_IN_FRAMES: [&str; 4] = ["pre_context", "context_line", "post_context", "vars"];
/// The optional fields are skipped once this much memory is used, and beyond this depth, so that they never cause an
/// event to be rejected.
const OPTIONAL_BYTES: usize = limits::TREE_BYTES / 4;
const OPTIONAL_DEPTH: u8 = 16;

/// The memory that the trees of one request have used so far.
#[derive(Default)]
pub(crate) struct TreeBudget(Cell<usize>);

/// Deserialises one value, and charges its memory to the budget.
#[derive(Clone, Copy)]
pub(crate) struct Builder<'a> {
    budget: &'a TreeBudget,
    /// Whether the value is a list of frames, or one frame.
    is_frame: bool,
    /// Inside an optional field, how many more levels are read.
    optional_levels: Option<u8>,
}

impl TreeBudget {
    pub(crate) fn builder(&self) -> Builder<'_> {
        Builder { budget: self, is_frame: false, optional_levels: None }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.get() > limits::TREE_BYTES
    }

    fn charge<E: Error>(&self, bytes: usize) -> Result<(), E> {
        self.0.set(self.0.get() + bytes);
        if self.is_full() { Err(E::custom("it has too many values")) } else { Ok(()) }
    }
}

impl Builder<'_> {
    /// Returns the builder for a member of this value, or `None` if the member is skipped.
    fn member(self, key: Option<&str>) -> Option<Self> {
        let is_optional = self.is_frame && key.is_some_and(|key| OPTIONAL_IN_FRAMES.contains(&key));
        let Some(levels) = self.optional_levels.or(is_optional.then_some(OPTIONAL_DEPTH)) else {
            return Some(Self { is_frame: key.map_or(self.is_frame, |key| key == "frames"), ..self });
        };
        let levels = levels.checked_sub(1).filter(|_| self.budget.0.get() < OPTIONAL_BYTES)?;
        Some(Self { is_frame: false, optional_levels: Some(levels), ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        self.budget.charge(value.len()).map(|()| value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(member) = self.member(None) {
            let Some(item) = items.next_element_seed(member)? else { return Ok(Value::Array(list)) };
            self.budget.charge(ITEM_BYTES)?;
            list.push(item);
        }
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Value::Array(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let Some(member) = self.member(Some(&key)) else {
                entries.next_value::<IgnoredAny>()?;
                continue;
            };
            self.budget.charge(key.len() + if object.is_empty() { OBJECT_BYTES } else { ITEM_BYTES })?;
            let value = entries.next_value_seed(member)?;
            object.insert(key, value);
        }
        Ok(Value::Object(object))
    }
}
