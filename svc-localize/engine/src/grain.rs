//! Merges the lines of spectra into functions or files.

use std::collections::HashMap;

use crate::{Location, Spectra, SpectraBuilder, SpectraError};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Grain {
    /// The elements are not merged.
    #[default]
    Line,
    Function,
    File,
}

impl Spectra {
    /// Merges the elements to this grain. A test covers a function or a file if it covers any of its lines. Returns
    /// `None` for [`Grain::Line`].
    pub fn coarsened(&self, grain: Grain) -> Result<Option<Spectra>, SpectraError> {
        let knows =
            |part: fn(&Location) -> &str| self.locations().iter().any(|location| !part(location).is_empty());
        match grain {
            Grain::Line => return Ok(None),
            Grain::Function if !knows(|location| &location.function) => {
                return Err(SpectraError::UnknownLocations("functions"));
            }
            Grain::File if !knows(|location| &location.file) => {
                return Err(SpectraError::UnknownLocations("files"));
            }
            Grain::Function | Grain::File => {}
        }
        let (mut columns, mut names, mut locations) = (HashMap::new(), Vec::new(), Vec::<Location>::new());
        let mut column_of = Vec::with_capacity(self.names().len());
        for (name, location) in self.names().iter().zip(self.locations()) {
            let name = match (grain, location.file.as_str(), location.function.as_str()) {
                (_, "", _) => name.clone(),
                (Grain::File, file, _) => file.to_owned(),
                (_, file, "") => format!("{file}: outside functions"),
                (_, file, function) => format!("{file}: {function}"),
            };
            let column = *columns.entry(name.clone()).or_insert(names.len());
            if column == names.len() {
                names.push(name);
                let file = || Location { file: location.file.clone(), ..Location::default() };
                locations.push(if grain == Grain::File { file() } else { location.clone() });
            }
            locations[column].line = locations[column].line.min(location.line);
            column_of.push(column as u32);
        }
        let mut builder = SpectraBuilder::with_locations(names, locations)?;
        for (row, test) in (0..).zip(self.tests()) {
            let covered = self.covered_by(row).iter().map(|&element| column_of[element as usize]);
            builder.add_test(test.clone(), covered.collect())?;
        }
        let mut coarse = builder.finish()?;
        coarse.is_coarse = true;
        Ok(Some(coarse))
    }
}
