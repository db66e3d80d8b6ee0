//! Registers and updates programs.

use inquest_platform::{invalid_field, not_found};
use inquest_proto::internal::Image;
use inquest_proto::names::ProgramName;
use inquest_proto::time::now;
use inquest_proto::v1::{CreateProgramRequest, Program};
use tonic::Status;

use super::request_id::is_retry;
use crate::Service;
use crate::catalog::{self, ProgramRecord};
use crate::repositories::Address;

pub(super) const MAX_ADDRESS_BYTES: usize = 4096;
const CHANGEABLE: [&str; 4] = ["repository", "webhook_uri", "build_image", "*"];

pub(super) async fn create(
    service: &Service,
    name: &ProgramName,
    request: CreateProgramRequest,
) -> Result<Program, Status> {
    let wanted = request.program.unwrap_or_default();
    if let Some(first) = service.store.get(&catalog::program_key(name))? {
        return registered(name, first, &request.request_id);
    }
    let program = Program {
        name: name.to_string(),
        id: name.id().to_owned(),
        build_image: checked_image("program.build_image", &wanted.build_image)?,
        webhook_uri: service.webhook_sender.check(&wanted.webhook_uri)?,
        repository: check_repository(service, name, &wanted.repository).await?,
        create_time: Some(now()),
    };
    let (cipher, mut txn) = (service.cipher().await?, service.store.begin().await);
    if let Some(first) = txn.get(&catalog::program_key(name))? {
        return registered(name, first, &request.request_id);
    }
    let mut record = ProgramRecord { program, request_id: request.request_id, ..ProgramRecord::default() };
    record.seal_repository(cipher, &wanted.repository);
    record.seal_webhook(cipher, &wanted.webhook_uri);
    txn.put(catalog::program_key(name), &record);
    txn.commit().await?;
    Ok(record.program)
}

/// Answers a request to create a program that already exists. That succeeds only for a retry.
fn registered(name: &ProgramName, first: ProgramRecord, request_id: &str) -> Result<Program, Status> {
    match is_retry(&first.request_id, request_id) {
        true => Ok(first.program),
        false => Err(Status::already_exists(format!("the program {:?} is registered", name.id()))),
    }
}

/// Updates a program. A field that equals the value returned by the API is left unchanged, so it keeps its secret.
pub(super) async fn update(
    service: &Service,
    name: &ProgramName,
    wanted: Program,
    mask: &[String],
) -> Result<Program, Status> {
    if let Some(field) = mask.iter().find(|field| !CHANGEABLE.contains(&field.as_str())) {
        return Err(invalid_field(
            "update_mask",
            format!("{field:?} cannot be changed; only repository, webhook_uri and build_image can"),
        ));
    }
    let current = catalog::program(&service.store, name)?.program;
    let changes = |field: &str, value: &str, now: &str| {
        value != now
            && if mask.is_empty() {
                !value.is_empty()
            } else {
                mask.iter().any(|it| it == field || it == "*")
            }
    };
    let webhook = match changes("webhook_uri", &wanted.webhook_uri, &current.webhook_uri) {
        true => Some(service.webhook_sender.check(&wanted.webhook_uri)?),
        false => None,
    };
    let build_image = changes("build_image", &wanted.build_image, &current.build_image)
        .then(|| checked_image("program.build_image", &wanted.build_image))
        .transpose()?;
    let repository = match changes("repository", &wanted.repository, &current.repository) {
        true => Some(check_repository(service, name, &wanted.repository).await?),
        false => None,
    };

    let cipher = service.cipher().await?;
    let (mut txn, key) = (service.store.begin().await, catalog::program_key(name));
    let mut record: ProgramRecord = txn.get(&key)?.ok_or_else(|| not_found("program", &wanted.name))?;
    if let Some(public) = &repository {
        record.program.repository.clone_from(public);
        record.seal_repository(cipher, &wanted.repository);
    }
    if let Some(image) = build_image {
        record.program.build_image = image;
    }
    if let Some(public) = webhook {
        record.program.webhook_uri = public;
        record.seal_webhook(cipher, &wanted.webhook_uri);
    }
    txn.put(key, &record);
    txn.commit().await?;
    if let Some(public) = &repository {
        service.repositories.release(name, Some(&Address::new(name.project(), public)?)).await?;
    }
    Ok(record.program)
}

/// Validates an image reference. An empty reference means that there is no image.
pub(super) fn checked_image(field: &str, reference: &str) -> Result<String, Status> {
    let reference = reference.trim();
    if !reference.is_empty() {
        reference.parse::<Image>().map_err(|problem| invalid_field(field, problem))?;
    }
    Ok(reference.to_owned())
}

/// Checks that the repository can be read, and makes the program one of its owners. Returns the repository's address
/// without credentials.
async fn check_repository(service: &Service, name: &ProgramName, text: &str) -> Result<String, Status> {
    if text.len() > MAX_ADDRESS_BYTES {
        return Err(invalid_field("program.repository", format!("has more than {MAX_ADDRESS_BYTES} bytes")));
    }
    let address = Address::new(name.project(), text)?;
    service.ready.cancelled().await;
    service.repositories.fetch(&address).await?;
    service.repositories.read(&address, |_| Ok(())).await?;
    service.repositories.claim(name, &address).await?;
    Ok(address.public().to_owned())
}
