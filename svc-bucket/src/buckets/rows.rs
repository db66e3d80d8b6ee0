//! The cached rows of one table, and which of them have changed.

use std::collections::{BTreeSet, HashMap, hash_map::Entry};

use inquest_platform::{Result, Txn};
use inquest_proto::names::ProgramName;

use crate::records::{Read, Stored, missing_row};

pub(crate) struct Rows<T: Stored> {
    program: ProgramName,
    loaded: HashMap<T::Id, Option<T>>,
    changed: BTreeSet<T::Id>,
}

impl<T: Stored> Rows<T> {
    pub(super) fn new(program: &ProgramName) -> Self {
        Self { program: program.clone(), loaded: HashMap::new(), changed: BTreeSet::new() }
    }

    pub(crate) fn find(&mut self, store: &impl Read, id: T::Id) -> Result<Option<&T>> {
        Ok(self.slot(store, id)?.as_ref())
    }

    /// Loads a row that must exist, because another row refers to it.
    pub(crate) fn get(&mut self, store: &impl Read, id: T::Id) -> Result<&T> {
        self.find(store, id)?.ok_or_else(|| missing_row(T::TABLE, id))
    }

    pub(crate) fn edit(&mut self, store: &impl Read, id: T::Id) -> Result<&mut T> {
        self.changed.insert(id);
        self.slot(store, id)?.as_mut().ok_or_else(|| missing_row(T::TABLE, id))
    }

    pub(super) fn insert(&mut self, id: T::Id, row: T) {
        self.changed.insert(id);
        self.loaded.insert(id, Some(row));
    }

    pub(super) fn remove(&mut self, store: &impl Read, id: T::Id) -> Result<T> {
        self.changed.insert(id);
        self.slot(store, id)?.take().ok_or_else(|| missing_row(T::TABLE, id))
    }

    /// The ids of the rows that were changed but not deleted.
    pub(super) fn edited(&self) -> Vec<T::Id> {
        self.changed.iter().copied().filter(|id| self.loaded.get(id).is_some_and(Option::is_some)).collect()
    }

    pub(super) fn change_count(&self) -> usize {
        self.changed.len()
    }

    /// Writes the changed rows, and passes each to `on_row`. A deleted row is passed as `None`.
    pub(super) fn save(mut self, txn: &mut Txn, mut on_row: impl FnMut(T::Id, Option<&T>)) {
        for id in self.changed {
            let row = self.loaded.remove(&id).flatten();
            on_row(id, row.as_ref());
            match row {
                Some(row) => txn.put(T::key(&self.program, id), &row.pack()),
                None => txn.delete(T::key(&self.program, id)),
            }
        }
    }

    fn slot(&mut self, store: &impl Read, id: T::Id) -> Result<&mut Option<T>> {
        Ok(match self.loaded.entry(id) {
            Entry::Occupied(slot) => slot.into_mut(),
            Entry::Vacant(slot) => slot.insert(T::load(store, &self.program, id)?),
        })
    }
}
