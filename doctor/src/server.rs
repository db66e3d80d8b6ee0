//! Checks NATS, a running server's services, and the damage that they have recorded.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use inquest_client::{Client, services};
use inquest_platform::{DamageLog, NatsConfig};
use inquest_proto::{
    names::id_of,
    v1::{Damage, ListProjectsRequest, project_service_client::ProjectServiceClient, replica::State},
};

use crate::Check;

/// Checks that NATS is reachable and has JetStream.
pub async fn nats(config: Option<NatsConfig>) -> Check {
    let version = async { anyhow::Ok(config.context("name it with --nats")?.check().await?) };
    Check::new("nats", "a cluster", version.await.map(|version| format!("{version}, with JetStream")))
}

/// Checks every service of a server, and also returns the damage that they have recorded. `client` is an error if no
/// connection could be set up.
pub async fn server(client: Result<Client>) -> (Vec<Check>, Vec<Damage>) {
    let mut damage = Vec::new();
    let checks = async { check_services(client?, &mut damage).await }.await;
    (checks.unwrap_or_else(|error| vec![Check::new::<&str>("server", "its clients", Err(error))]), damage)
}

/// Returns a failed check for each damaged file that a server has reported, or that is recorded in the directory
/// `data`.
pub fn damage(mut reported: Vec<Damage>, data: Option<&Path>) -> Vec<Check> {
    reported.extend(data.and_then(|data| DamageLog::of(data).list().ok()).unwrap_or_default());
    // Remove duplicates: the services of one process share a damage log, and `data` may belong to that process.
    let notes: BTreeSet<_> =
        reported.iter().map(|it| format!("{}: {} {}", it.file, it.problem, it.remedy)).collect();
    notes.into_iter().map(|note| Check::new::<&str>("damage", "", Err(anyhow!(note)))).collect()
}

async fn check_services(client: Client, damage: &mut Vec<Damage>) -> Result<Vec<Check>> {
    let services = match services::list(&client).await {
        Err(status) if status.code() == tonic::Code::PermissionDenied => {
            client.service(ProjectServiceClient::new).list_projects(ListProjectsRequest::default()).await?;
            return Ok(vec![Check::new(
                "server",
                "its clients",
                Ok("it answers; an administrator's token would show more"),
            )]);
        }
        services => services?,
    };
    damage.extend(services.iter().flat_map(|it| &it.replicas).flat_map(|it| it.damage.clone()));
    let health = |name: &str| {
        let service = services.iter().find(|it| id_of(&it.name) == name).context("it has never run")?;
        if let Some(replica) = service.replicas.iter().find(|it| it.state() != State::Serving) {
            bail!("{}", replica.problem);
        }
        let letters: u64 = service.replicas.iter().map(|it| it.dead_letter_count).sum();
        ensure!(letters == 0, "it has dead letters; see `inquest dead-letters list`");
        let versions = service.replicas.iter().map(|it| it.version.as_str()).collect::<BTreeSet<_>>();
        Ok(format!("{} serving, at {}", service.replicas.len(), Vec::from_iter(versions).join(" and ")))
    };
    let names = [
        inquest_ingest::NAME,
        inquest_bucket::NAME,
        inquest_symex::NAME,
        inquest_localize::NAME,
        inquest_commitsearch::NAME,
    ];
    Ok(names.map(|name| Check::new(name, "investigations", health(name))).into())
}
