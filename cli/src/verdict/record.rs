//! All that checking a fix needs of an investigation, away from the server that made it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use inquest_proto::names::{ProgramName, id_of};
use inquest_proto::v1::{Blob, Investigation, TestSuite};
use prost::Message;

use crate::client::Client;
use crate::input;

const INVESTIGATION_FILE: &str = "investigation.json";
const SUITE_FILE: &str = "neighbours.pb";
const MAX_INVESTIGATION_BYTES: usize = 16 << 20;

pub(crate) struct Record {
    pub(crate) investigation: Investigation,
    /// The generated tests, as a `TestSuite` in protobuf's binary form.
    suite: Option<Vec<u8>>,
}

impl Record {
    /// A fix can be checked without tests that have expired.
    pub(crate) async fn download(client: &Client, mut investigation: Investigation) -> Self {
        let suite = match suite_of(&mut investigation).and_then(|suite| suite.as_ref()) {
            Some(blob) => client.download(&blob.name).await.ok(),
            None => None,
        };
        Self { investigation, suite }
    }

    /// Gives the investigation as one of this program, whose server then has its tests.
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

    pub(super) fn write(&self, directory: &Path) -> Result<()> {
        let json = serde_json::to_vec_pretty(&self.investigation)?;
        for (name, content) in [(INVESTIGATION_FILE, Some(&json)), (SUITE_FILE, self.suite.as_ref())] {
            content
                .map(|it| fs::write(directory.join(name), it))
                .transpose()
                .with_context(|| format!("cannot save {name}"))?;
        }
        Ok(())
    }

    pub(crate) fn read(directory: &Path) -> Result<Self> {
        let inside = (1..).map(|number| super::saved::numbered_directory(directory, number));
        let saved = inside.take_while(|it| it.join(INVESTIGATION_FILE).exists()).collect::<Vec<_>>();
        ensure!(
            saved.len() < 2,
            "{} holds several investigations; give the directory of one",
            directory.display()
        );
        let directory = saved.first().map_or(directory, |it| it.as_path());
        let path = directory.join(INVESTIGATION_FILE);
        ensure!(
            path.exists(),
            "{} has no {INVESTIGATION_FILE}; give the directory that `inquest investigate` or `inquest investigations download` saved",
            directory.display()
        );
        let investigation: Investigation =
            serde_json::from_str(&input::read_text(&path, MAX_INVESTIGATION_BYTES)?)
                .with_context(|| format!("{} is no saved investigation", path.display()))?;
        ensure!(ProgramName::of(&investigation.name).is_ok(), "{} is no saved investigation", path.display());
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
