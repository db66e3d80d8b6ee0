//! Implements `OperationsService`: service status, pausing, dead letters and backups.

use futures_util::future::{join_all, try_join_all};
use inquest_proto::{
    Empty,
    internal::v1::{ListLettersRequest, SettleLetterRequest},
    v1::{
        ClearDamageRequest, CreateBackupRequest, CreateBackupResponse, DeleteDeadLetterRequest,
        ListDeadLettersRequest, ListDeadLettersResponse, ListServicesRequest, ListServicesResponse,
        PauseServiceRequest, ReplayDeadLetterRequest, Replica, RestoreBackupRequest, ResumeServiceRequest,
        Service, operations_service_server::OperationsService, replica::State,
    },
};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    Caller, Page, Platform, ResultStream, backup, failed_precondition, hosting::PAUSES, ids,
    installation::InstalledService, invalid_field, newest_first, not_found, peers::map_peer_error,
};

type CallResult<T> = Result<Response<T>, Status>;

pub(super) struct OperationsApi(pub(super) Platform);

#[tonic::async_trait]
impl OperationsService for OperationsApi {
    type CreateBackupStream = ResultStream<CreateBackupResponse>;

    async fn list_services(&self, request: Request<ListServicesRequest>) -> CallResult<ListServicesResponse> {
        from_administrator(request)?;
        let services = try_join_all(InstalledService::all(&self.0).await?.iter().map(present)).await?;
        Ok(Response::new(ListServicesResponse { services }))
    }

    async fn pause_service(&self, request: Request<PauseServiceRequest>) -> CallResult<Service> {
        let name = from_administrator(request)?.name;
        let service = self.with_state("name", &name).await?;
        self.0.registry().create(&format!("{PAUSES}{}", service.name), &ids::random()).await?;
        present(&self.find("name", &name).await?).await.map(Response::new)
    }

    async fn resume_service(&self, request: Request<ResumeServiceRequest>) -> CallResult<Service> {
        let name = from_administrator(request)?.name;
        self.0.registry().delete(&format!("{PAUSES}{}", self.with_state("name", &name).await?.name)).await?;
        present(&self.find("name", &name).await?).await.map(Response::new)
    }

    async fn clear_damage(&self, request: Request<ClearDamageRequest>) -> CallResult<Empty> {
        from_administrator(request)?;
        for service in InstalledService::all(&self.0).await? {
            for ordinal in 0..service.configured_count().await? {
                let cleared = service.replica(ordinal).await?.clear_damage(ClearDamageRequest {}).await;
                cleared.map_err(map_peer_error(&service.name, ordinal))?;
            }
        }
        Ok(Response::new(Empty {}))
    }

    async fn list_dead_letters(
        &self,
        request: Request<ListDeadLettersRequest>,
    ) -> CallResult<ListDeadLettersResponse> {
        let request = from_administrator(request)?;
        let (page, mut letters) = (Page::new(request.page_size, &request.page_token)?, Vec::new());
        let services = match request.parent.as_str() {
            "services/-" => InstalledService::all(&self.0).await?,
            parent => vec![self.find("parent", parent).await?],
        };
        for service in services {
            for ordinal in 0..service.configured_count().await? {
                let request = ListLettersRequest { service: service.name.clone() };
                let listed = service.replica(ordinal).await?.list_letters(request).await;
                letters.extend(
                    listed.map_err(map_peer_error(&service.name, ordinal))?.into_inner().dead_letters,
                );
            }
        }
        letters.sort_by_key(|letter| newest_first(letter.create_time));
        let (dead_letters, next_page_token) = page.cut(letters);
        Ok(Response::new(ListDeadLettersResponse { dead_letters, next_page_token }))
    }

    async fn replay_dead_letter(&self, request: Request<ReplayDeadLetterRequest>) -> CallResult<Empty> {
        self.resolve_dead_letter(&from_administrator(request)?.name, true).await
    }

    async fn delete_dead_letter(&self, request: Request<DeleteDeadLetterRequest>) -> CallResult<Empty> {
        self.resolve_dead_letter(&from_administrator(request)?.name, false).await
    }

    async fn create_backup(
        &self,
        request: Request<CreateBackupRequest>,
    ) -> CallResult<Self::CreateBackupStream> {
        let names = from_administrator(request)?.services;
        let wanted = try_join_all(names.iter().map(|name| self.with_state("services", name))).await?;
        let mut services = InstalledService::all(&self.0).await?;
        services.retain(|it| {
            it.has_state() && (names.is_empty() || wanted.iter().any(|one| one.name == it.name))
        });
        backup::create(&self.0, services, names.is_empty()).await.map(Response::new)
    }

    async fn restore_backup(&self, request: Request<Streaming<RestoreBackupRequest>>) -> CallResult<Empty> {
        backup::restore(&self.0, from_administrator(request)?).await.map(|()| Response::new(Empty {}))
    }
}

impl OperationsApi {
    async fn find(&self, field: &str, name: &str) -> Result<InstalledService, Status> {
        let id = name
            .strip_prefix("services/")
            .ok_or_else(|| invalid_field(field, "must be services/{service}"))?;
        InstalledService::find(&self.0, id).await
    }

    async fn with_state(&self, field: &str, name: &str) -> Result<InstalledService, Status> {
        let service = self.find(field, name).await?;
        let problem =
            format!("{} keeps only a cache, so there is nothing to pause or to back up", service.name);
        service.has_state().then_some(service).ok_or_else(|| failed_precondition("NO_STATE", problem))
    }

    /// Replays or deletes a dead letter. Its id has the form `SERVICE-ORDINAL-NUMBER`.
    async fn resolve_dead_letter(&self, name: &str, replay: bool) -> CallResult<Empty> {
        let parts = name.split_once("/deadLetters/").and_then(|(service, id)| {
            let (ordinal, number) = id.split_once('-')?.1.split_once('-')?;
            Some((service, ordinal.parse().ok()?, number.parse().ok()?))
        });
        let (service, ordinal, number) = parts.ok_or_else(|| not_found("dead letter", name))?;
        let service = self.find("name", service).await?;
        if ordinal >= service.configured_count().await? {
            return Err(not_found("dead letter", name));
        }
        let request = SettleLetterRequest { service: service.name.clone(), number, replay };
        service
            .replica(ordinal)
            .await?
            .settle_letter(request)
            .await
            .map_err(map_peer_error(&service.name, ordinal))
    }
}

fn from_administrator<T>(request: Request<T>) -> Result<T, Status> {
    let (caller, message) = Caller::of(request)?;
    caller.require_administrator().map(|()| message)
}

async fn present(service: &InstalledService) -> Result<Service, Status> {
    let describe = async |ordinal| {
        let replica = service.describe(ordinal).await.map(|described| described.replica.unwrap_or_default());
        let replica = replica.unwrap_or_else(|status| Replica {
            state: State::Unreachable.into(),
            problem: status.message().into(),
            ..Replica::default()
        });
        Replica { ordinal, address: service.address(ordinal).await.unwrap_or_default(), ..replica }
    };
    let replicas = join_all((0..service.configured_count().await?).map(describe)).await;
    Ok(Service {
        name: format!("services/{}", service.name),
        paused: service.desired.pause.is_some(),
        replicas,
    })
}
