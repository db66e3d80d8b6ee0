//! Implements `ErasureService`. It belongs to ingest because ingest has the keys with which user ids are hashed.

use inquest_platform::{Caller, Page, Platform, Server, Store, invalid_field};
use inquest_proto::{
    names::{ProgramName, Programs, ProjectName},
    v1::{
        EraseBucketRequest, EraseProgramRequest, EraseProjectRequest, EraseSampleRequest, EraseUserRequest,
        Erasure, GetBucketRequest, GetErasureRequest, ListErasuresRequest, ListErasuresResponse,
        bucket_service_client::BucketServiceClient,
        erase_user_request::Who,
        erasure::Kind,
        erasure_service_server::{ErasureService, ErasureServiceServer},
        token::Scope,
    },
};
use tonic::{Code, Request, Response, Status};

use crate::senders::Senders;

type RpcResult<T> = Result<Response<T>, Status>;

struct ErasureApi(Platform);

pub(crate) fn start(server: &mut Server, store: &Store) {
    server.platform().coordinate_erasures(store);
    server.add_service(ErasureServiceServer::new(ErasureApi(server.platform().clone())));
}

#[tonic::async_trait]
impl ErasureService for ErasureApi {
    async fn erase_user(&self, request: Request<EraseUserRequest>) -> RpcResult<Erasure> {
        let (caller, EraseUserRequest { parent, who }) = Caller::of(request)?;
        let project = ProjectName::parse(&parent)?;
        caller.authorize(Scope::Write, &project)?;
        let hash = match who {
            Some(Who::User(user)) if !user.trim().is_empty() => inquest_platform::ids::user_hash(
                &Senders::new(self.0.clone()).user_key(&project).await?,
                &user,
            ),
            // The hash 0 is rejected, because all reports without a user have it.
            Some(Who::UserHash(hash)) => u64::from_str_radix(&hash, 16)
                .ok()
                .filter(|number| *number != 0 && is_hex(&hash, 16))
                .ok_or_else(|| invalid_field("user_hash", "must be 16 hex digits, as a sample shows them"))?,
            _ => return Err(invalid_field("user", "must be the id that the user's reports gave")),
        };
        self.request(&caller, &project, Kind::User, format!("{hash:016x}")).await
    }

    async fn erase_sample(&self, request: Request<EraseSampleRequest>) -> RpcResult<Erasure> {
        let (caller, EraseSampleRequest { name }) = Caller::of(request)?;
        let parts = name.split_once("/buckets/").zip(name.rsplit_once("/samples/"));
        let form = "must be projects/*/programs/*/buckets/*/samples/*";
        let ((programs, _), (_, id)) = parts.ok_or_else(|| invalid_field("name", form))?;
        let programs = Programs::parse(programs)?;
        caller.authorize(Scope::Write, programs.project())?;
        if !is_hex(id, 32) {
            return Err(invalid_field("name", "a report's id is 32 hex digits"));
        }
        self.request(&caller, programs.project(), Kind::Sample, id.to_lowercase()).await
    }

    async fn erase_bucket(&self, request: Request<EraseBucketRequest>) -> RpcResult<Erasure> {
        let (caller, EraseBucketRequest { name }) = Caller::of(request)?;
        let (programs, id) = Programs::parse_child(&name, "buckets")?;
        caller.authorize(Scope::Write, programs.project())?;
        let mut buckets = BucketServiceClient::new(self.0.connection());
        let name = match (buckets.get_bucket(GetBucketRequest { name: name.clone() }).await, &programs) {
            (Ok(bucket), _) => bucket.into_inner().name,
            // The request is accepted anyway, and the bucket service does its part when it is available again.
            (Err(status), Programs::One(_)) if status.code() == Code::Unavailable && is_hex(&id, 16) => name,
            (Err(status), _) => return Err(status),
        };
        self.request(&caller, programs.project(), Kind::Bucket, name).await
    }

    async fn erase_program(&self, request: Request<EraseProgramRequest>) -> RpcResult<Erasure> {
        let (caller, EraseProgramRequest { name }) = Caller::of(request)?;
        caller.require_administrator()?;
        let program = ProgramName::parse(&name)?;
        self.request(&caller, program.project(), Kind::Program, program.to_string()).await
    }

    async fn erase_project(&self, request: Request<EraseProjectRequest>) -> RpcResult<Erasure> {
        let (caller, EraseProjectRequest { name }) = Caller::of(request)?;
        caller.require_administrator()?;
        let project = ProjectName::parse(&name)?;
        self.request(&caller, &project, Kind::Project, project.to_string()).await
    }

    async fn get_erasure(&self, request: Request<GetErasureRequest>) -> RpcResult<Erasure> {
        let (caller, GetErasureRequest { name }) = Caller::of(request)?;
        let (project, _) = ProjectName::parse_child(&name, "erasures")?;
        // A token that may request an erasure may also check its progress.
        caller.authorize(Scope::Write, &project).or_else(|_| caller.authorize(Scope::Read, &project))?;
        self.0.erasures().get(&name).await.map(Response::new)
    }

    async fn list_erasures(&self, request: Request<ListErasuresRequest>) -> RpcResult<ListErasuresResponse> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        caller.authorize(Scope::Read, &project)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let (erasures, next_page_token) = page.cut(self.0.erasures().list(&project).await?);
        Ok(Response::new(ListErasuresResponse { erasures, next_page_token }))
    }
}

impl ErasureApi {
    async fn request(
        &self,
        caller: &Caller,
        project: &ProjectName,
        kind: Kind,
        target: String,
    ) -> RpcResult<Erasure> {
        self.0.projects().find(project).await?;
        Ok(Response::new(self.0.erasures().request(project, kind, target, caller.name()).await?))
    }
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
