//! Runs all five services and the console in one process, and saves the credentials for clients on this machine.

use anyhow::Result;
use inquest_client::Credentials;
use inquest_platform::{Access, Running, ServerConfig};
use inquest_proto::v1::{
    CreateTokenRequest, Token, project_service_client::ProjectServiceClient, token::Scope,
};

use crate::{AllServices, Service, default_project};

/// Starts the server. It reuses the administrator's token and the DSN from an earlier start in the same data directory.
pub async fn start(config: ServerConfig, services: AllServices) -> Result<(Running, Credentials)> {
    let data = config.data.clone();
    let earlier = Credentials::load(&data)?;
    let token = earlier.as_ref().map_or_else(Access::new_secret, |earlier| earlier.token.clone());
    // No other process forwards calls to this one, so listening on all interfaces needs no advertised address.
    let config = ServerConfig { advertise: config.grpc.ip().is_unspecified().then(String::new), ..config };
    let (mut services, console) = (services.into_list(&token), inquest_console::Config::default());
    services.push(Service::Console(console.clone()));
    let running = crate::start(config, services).await?;
    let dsn = dsn(&running, &token, earlier.as_ref().and_then(Credentials::dsn_key)).await?;
    console.default_dsn.get_or_init(|| dsn.clone());
    let credentials =
        Credentials { grpc: running.grpc.to_string(), http: running.http.to_string(), dsn, token };
    credentials.save(&data)?;
    Ok((running, credentials))
}

/// Returns the default project's DSN. Its key stays the same across restarts, unless it was revoked.
async fn dsn(running: &Running, admin_token: &str, earlier_key: Option<&str>) -> Result<String> {
    let admin = running.platform.connection_as(admin_token)?;
    let project = default_project(admin.clone()).await?;
    let key = match earlier_key {
        Some(key) if running.platform.access().authenticate(key).await.is_ok() => key.to_owned(),
        _ => {
            if earlier_key.is_some() {
                tracing::warn!(
                    "the DSN in credentials.json was revoked, rotated or damaged, so a new one is created"
                );
            }
            let token = Token {
                description: "The DSN".into(),
                scopes: vec![Scope::Ingest.into()],
                ..Token::default()
            };
            // There is no request id. A repeated id would replace the earlier key, which shipped programs may still
            // use.
            let request =
                CreateTokenRequest { parent: project.name, token: Some(token), ..Default::default() };
            ProjectServiceClient::new(admin).create_token(request).await?.into_inner().secret
        }
    };
    Ok(format!(
        "{}/{}",
        running.platform.public_url().replacen("://", &format!("://{key}@"), 1),
        project.number
    ))
}
