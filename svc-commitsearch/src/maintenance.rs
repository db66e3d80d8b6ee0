//! Background maintenance: updates stored programs at start-up, and then renews snapshots once a day.

use std::time::Duration;

use inquest_platform::Result;

use crate::repositories::Address;
use crate::{Error, Service, api, catalog, secrets};

const INTERVAL: Duration = Duration::from_secs(24 * 3600);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) async fn run(service: Service) -> Result<()> {
    while let Err(error) = prepare(&service).await {
        tracing::warn!(%error, "repositories cannot be read yet");
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
    service.ready.cancel();
    loop {
        let renewed = api::renew_deployed_snapshots(&service).await;
        let renewed = renewed.inspect_err(|error| tracing::warn!(%error, "snapshots could not be renewed"));
        tokio::time::sleep(if renewed.is_ok() { INTERVAL } else { RETRY_INTERVAL }).await;
    }
}

/// Updates the programs that were stored by an earlier release or restored from a backup.
async fn prepare(service: &Service) -> Result<()> {
    secrets::reseal_all(service).await?;
    for program in catalog::all_programs(&service.store)? {
        let record_owner = async {
            let address = Address::new(
                program.project(),
                &catalog::program(&service.store, &program)?.program.repository,
            )?;
            service.repositories.add_owner(&program, &address).await
        };
        // Other errors mean that the repository is gone or no longer listed, so it needs no owner.
        if let Err(Error::Platform(error)) = record_owner.await {
            return Err(error);
        }
    }
    Ok(())
}
