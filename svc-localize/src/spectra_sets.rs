//! Stores spectra, and loads them again.

use std::sync::Arc;

use inquest_localize_engine::{MAX_ELEMENTS, MAX_TESTS, Spectra, SpectraError};
use inquest_platform::{MAX_BLOB_BYTES, blocking, not_found};
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::time;
use inquest_proto::v1::{self, Blob, SpectraSet, UploadSpectraRequest};
use prost::Message;
use tonic::{Status, Streaming};

use crate::error::Error;
use crate::messages;
use crate::records::{BLOB_LIFETIME, SPECTRA_SETS, UPLOADS, key};
use crate::service::Localize;

impl Localize {
    pub(crate) fn spectra_set(&self, program: &ProgramName, id: &str) -> Result<SpectraSet, Status> {
        let stored = self.store.get(&key(program, SPECTRA_SETS, id))?;
        stored.ok_or_else(|| not_found("spectra set", &program.child(SPECTRA_SETS, id)))
    }

    /// The newest spectra that were uploaded for a build, unless they have expired.
    pub(crate) fn uploaded_for(
        &self,
        program: &ProgramName,
        build: &str,
    ) -> Result<Option<SpectraSet>, Status> {
        let newest: Option<SpectraSet> = self.store.get(&key(program, UPLOADS, build))?;
        let age = |set: &SpectraSet| time::system_time(set.create_time?)?.elapsed().ok();
        Ok(newest.filter(|set| age(set).is_none_or(|age| age < BLOB_LIFETIME)))
    }

    /// Stores the matrix as a blob. The caller stores the record that is returned.
    pub(crate) async fn store_matrix(
        &self,
        program: &ProgramName,
        id: &str,
        build: String,
        matrix: Arc<Spectra>,
    ) -> Result<SpectraSet, Status> {
        let spectra = matrix.clone();
        Ok(SpectraSet {
            name: program.child(SPECTRA_SETS, id),
            build,
            content: Some(self.put_matrix(program.project(), matrix).await?),
            element_count: spectra.names().len() as u32,
            failing_count: spectra.failing_tests().len() as u32,
            passing_count: spectra.passing_count(),
            create_time: Some(time::now()),
            investigation: String::new(),
        })
    }

    pub(crate) async fn put_matrix(
        &self,
        project: &ProjectName,
        matrix: Arc<Spectra>,
    ) -> Result<Blob, Status> {
        let whole = matrix.clone();
        let content = blocking(move || messages::encoded(whole)).await;
        let blob = self.platform.blobs().put(project, content, BLOB_LIFETIME).await?;
        self.last_spectra.set(&blob.name, matrix);
        Ok(blob)
    }

    /// Loads a blob that this service stored.
    pub(crate) async fn matrix(&self, project: &ProjectName, blob: &Blob) -> Result<Arc<Spectra>, Status> {
        if let Some(matrix) = self.last_spectra.get(&blob.name) {
            return Ok(matrix);
        }
        let matrix = build_matrix(self.platform.blobs().get_message(project, blob).await?).await?;
        self.last_spectra.set(&blob.name, matrix.clone());
        Ok(matrix)
    }
}

pub(crate) async fn build_matrix(message: v1::Spectra) -> Result<Arc<Spectra>, Error> {
    Ok(Arc::new(blocking(move || messages::spectra_of(message)).await?))
}

/// Joins the parts of an upload, and fails as soon as they exceed a limit.
pub(crate) async fn receive(
    first: Option<v1::Spectra>,
    mut rest: Streaming<UploadSpectraRequest>,
) -> Result<v1::Spectra, Status> {
    let (mut whole, mut bytes) = (v1::Spectra::default(), 0);
    let mut next = Some(first.unwrap_or_default());
    while let Some(part) = next {
        bytes += part.encoded_len();
        whole.elements.extend(part.elements);
        whole.tests.extend(part.tests);
        for (count, limit, what) in [
            (whole.elements.len(), MAX_ELEMENTS, "elements"),
            (whole.tests.len(), MAX_TESTS, "tests"),
            (bytes, MAX_BLOB_BYTES, "bytes"),
        ] {
            if count > limit {
                return Err(Error::from(SpectraError::TooLarge { what, limit }).into());
            }
        }
        next = rest.message().await?.map(|request| request.part.unwrap_or_default());
    }
    Ok(whole)
}
