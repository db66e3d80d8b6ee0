//! Spectra of functions or files in place of lines.

use std::collections::HashMap;

use crate::{Place, Spectra, SpectraBuilder, SpectraError};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Grain {
    /// The elements as they are.
    #[default]
    Line,
    Function,
    File,
}

impl Spectra {
    /// A test covers a function or a file if it covers any of its lines. `None` for [`Grain::Line`].
    pub fn coarsened(&self, grain: Grain) -> Result<Option<Spectra>, SpectraError> {
        let knows = |part: fn(&Place) -> &str| self.places().iter().any(|place| !part(place).is_empty());
        match grain {
            Grain::Line => return Ok(None),
            Grain::Function if !knows(|place| &place.function) => {
                return Err(SpectraError::Unplaced("functions"));
            }
            Grain::File if !knows(|place| &place.file) => return Err(SpectraError::Unplaced("files")),
            Grain::Function | Grain::File => {}
        }
        let (mut columns, mut names, mut places) = (HashMap::new(), Vec::new(), Vec::<Place>::new());
        let mut column_of = Vec::with_capacity(self.names().len());
        for (name, place) in self.names().iter().zip(self.places()) {
            let name = match (grain, place.file.as_str(), place.function.as_str()) {
                (_, "", _) => name.clone(),
                (Grain::File, file, _) => file.to_owned(),
                (_, file, "") => format!("{file}: outside functions"),
                (_, file, function) => format!("{file}: {function}"),
            };
            let column = *columns.entry(name.clone()).or_insert(names.len());
            if column == names.len() {
                names.push(name);
                let file = || Place { file: place.file.clone(), ..Place::default() };
                places.push(if grain == Grain::File { file() } else { place.clone() });
            }
            places[column].line = places[column].line.min(place.line);
            column_of.push(column as u32);
        }
        let mut builder = SpectraBuilder::with_places(names, places)?;
        for (row, test) in (0..).zip(self.tests()) {
            let covered = self.covered_by(row).iter().map(|&element| column_of[element as usize]);
            builder.add_test(test.clone(), covered.collect())?;
        }
        let mut coarse = builder.finish()?;
        coarse.is_coarse = true;
        Ok(Some(coarse))
    }
}
