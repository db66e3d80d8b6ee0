//! A self-contained copy of an investigation, with which a fix can be checked after the server is gone.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use inquest_client::Client;
use inquest_proto::{
    names::{ProgramName, id_of},
    v1::{Blob, Investigation, TestSuite},
};
use prost::Message;

use crate::files;

const INVESTIGATION_FILE: &str = "investigation.json";
const SUITE_FILE: &str = "neighbours.pb";
const MAX_INVESTIGATION_BYTES: usize = 16 << 20;

/// An investigation, and the generated tests that it refers to.
pub struct Record {
    pub investigation: Investigation,
    /// The generated tests, as a `TestSuite` in protobuf's binary form.
    suite: Option<Vec<u8>>,
}

impl Record {
    /// Downloads the investigation's tests. A failed download is ignored, since a fix can be checked without tests that
    /// have expired.
    pub async fn download(client: &Client, mut investigation: Investigation) -> Self {
        let suite = match suite_of(&mut investigation).and_then(|suite| suite.as_ref()) {
            Some(blob) => client.download(&blob.name).await.ok(),
            None => None,
        };
        Self { investigation, suite }
    }

    /// Uploads the tests, and returns the investigation renamed so that it belongs to `program`.
    pub(crate) async fn upload(self, client: &Client, program: &ProgramName) -> Result<Investigation> {
        let Self { mut investigation, suite } = self;
        investigation.name = program.child("investigations", &id_of(&investigation.name));
        if let Some(blob) = suite_of(&mut investigation) {
            *blob = match suite {
                Some(suite) => Some(client.upload(suite).await?),
                None => None,
            };
        }
        Ok(investigation)
    }

    pub(crate) fn write(&self, directory: &Path) -> Result<()> {
        let json = serde_json::to_vec_pretty(&self.investigation)?;
        for (name, content) in [(INVESTIGATION_FILE, Some(&json)), (SUITE_FILE, self.suite.as_ref())] {
            content
                .map(|it| fs::write(directory.join(name), it))
                .transpose()
                .with_context(|| format!("cannot save {name}"))?;
        }
        Ok(())
    }

    /// Reads the record in `directory`, or in its only `reproducer` subdirectory.
    pub fn read(directory: &Path) -> Result<Self> {
        let directory = &single_investigation_in(directory)?;
        let path = directory.join(INVESTIGATION_FILE);
        ensure!(
            path.exists(),
            "{} has no {INVESTIGATION_FILE}; give the directory that `inquest investigate` or `inquest investigations download` saved",
            directory.display()
        );
        let investigation: Investigation =
            serde_json::from_str(&files::read_text(&path, MAX_INVESTIGATION_BYTES)?)
                .with_context(|| format!("{} is not a saved investigation", path.display()))?;
        ensure!(
            ProgramName::of(&investigation.name).is_ok(),
            "{} is not a saved investigation",
            path.display()
        );
        let path = directory.join(SUITE_FILE);
        let suite = path
            .exists()
            .then(|| fs::read(&path))
            .transpose()
            .with_context(|| format!("cannot read {}", path.display()))?;
        let tests = suite.as_deref().map(TestSuite::decode).transpose();
        tests.with_context(|| format!("{} is damaged; investigate again", path.display()))?;
        Ok(Self { investigation, suite })
    }
}

fn suite_of(investigation: &mut Investigation) -> Option<&mut Option<Blob>> {
    Some(&mut investigation.reproduction.as_mut()?.tests.as_mut()?.suite)
}

/// Returns the directory for the investigation with this number, counted from 1, among those saved in `parent`.
pub(crate) fn numbered_directory(parent: &Path, number: u32) -> PathBuf {
    parent.join(if number == 1 { "reproducer".into() } else { format!("reproducer-{number}") })
}

/// Returns the one investigation that is saved below `directory`, or `directory` itself if there is none.
pub(crate) fn single_investigation_in(directory: &Path) -> Result<PathBuf> {
    let inside = (1..).map(|number| numbered_directory(directory, number));
    let mut saved: Vec<_> = inside.take_while(|it| it.join(INVESTIGATION_FILE).exists()).collect();
    ensure!(
        saved.len() < 2,
        "{} holds several investigations; give the directory of one",
        directory.display()
    );
    Ok(saved.pop().unwrap_or_else(|| directory.to_owned()))
}
