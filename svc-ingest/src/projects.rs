//! `ProjectService`: projects and their tokens, in the registry that all services share.

use inquest_platform::{Access, Caller, Page, Platform, Role, TokenRecord, ids, invalid_field, not_found};
use inquest_proto::{
    Empty,
    names::ProjectName,
    time,
    v1::{
        CreateProjectRequest, CreateTokenRequest, DeleteTokenRequest, GetProjectRequest, ListProjectsRequest,
        ListProjectsResponse, ListTokensRequest, ListTokensResponse, Project, Token,
        project_service_server::ProjectService, token::Scope,
    },
};
use tonic::{Request, Response, Status};

const PROJECTS: &str = "projects.";
const NUMBERS: &str = "project-numbers.";
const MAX_DESCRIPTION_BYTES: usize = 256;

pub(crate) struct Projects(pub(crate) Platform);

#[derive(Clone, PartialEq, prost::Message)]
struct ProjectRecord {
    #[prost(message, required, tag = "1")]
    project: Project,
    /// Tells a retry of the call that made it from another call.
    #[prost(string, tag = "2")]
    creation_id: String,
}

impl Projects {
    pub(crate) async fn find(&self, name: &ProjectName) -> Result<Project, Status> {
        let record = self.record(name).await?;
        record.map(|record| record.project).ok_or_else(|| not_found("project", name.id()))
    }

    /// A DSN names its project by number.
    pub(crate) async fn by_number_or_id(&self, text: &str) -> Result<ProjectName, Status> {
        let id = match text.parse::<u32>() {
            Ok(number) => self.0.registry().get::<String>(&format!("{NUMBERS}{number}")).await?,
            Err(_) => None,
        };
        Ok(ProjectName::new(id.as_deref().unwrap_or(text))?)
    }

    async fn record(&self, name: &ProjectName) -> Result<Option<ProjectRecord>, Status> {
        Ok(self.0.registry().get(&format!("{PROJECTS}{}", name.id())).await?)
    }

    /// Replicas may race for a number, and the registry lets only one have it.
    async fn claim_number(&self, name: &ProjectName) -> Result<u32, Status> {
        let registry = self.0.registry();
        let mut number = registry.list::<String>(NUMBERS).await?.len() as u32 + 1;
        while !registry.create(&format!("{NUMBERS}{number}"), &name.id().to_owned()).await? {
            number += 1;
        }
        Ok(number)
    }
}

#[tonic::async_trait]
impl ProjectService for Projects {
    async fn create_project(
        &self,
        request: Request<CreateProjectRequest>,
    ) -> Result<Response<Project>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.may_administer()?;
        let name =
            ProjectName::new(&request.project_id).map_err(|error| invalid_field("project_id", error))?;
        let creation_id = ids::for_request(name.id(), &request.request_id);
        if self.record(&name).await?.is_none() {
            let number = self.claim_number(&name).await?;
            let project = Project { name: name.to_string(), number, create_time: Some(time::now()) };
            let record = ProjectRecord { project, creation_id: creation_id.clone() };
            self.0.registry().create(&format!("{PROJECTS}{}", name.id()), &record).await?;
        }
        match self.record(&name).await? {
            Some(record) if record.creation_id == creation_id => Ok(Response::new(record.project)),
            _ => Err(Status::already_exists(format!("the project {} exists already", name.id()))),
        }
    }

    async fn get_project(&self, request: Request<GetProjectRequest>) -> Result<Response<Project>, Status> {
        let (caller, request) = Caller::of(request)?;
        let name = ProjectName::parse(&request.name)?;
        caller.may(Scope::Read, &name)?;
        Ok(Response::new(self.find(&name).await?))
    }

    async fn list_projects(
        &self,
        request: Request<ListProjectsRequest>,
    ) -> Result<Response<ListProjectsResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let records = self.0.registry().list::<ProjectRecord>(PROJECTS).await?;
        let readable = records.into_iter().map(|(_, record)| record.project).filter(|project| {
            ProjectName::parse(&project.name).is_ok_and(|name| caller.may(Scope::Read, &name).is_ok())
        });
        let (projects, next_page_token) = page.cut(readable);
        Ok(Response::new(ListProjectsResponse { projects, next_page_token }))
    }

    async fn create_token(&self, request: Request<CreateTokenRequest>) -> Result<Response<Token>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.may_administer()?;
        let project = ProjectName::parse(&request.parent)?;
        self.find(&project).await?;
        let Token { description, mut scopes, program, .. } = request.token.unwrap_or_default();
        scopes.sort_unstable();
        scopes.dedup();
        let is_known = |scope: &i32| Scope::try_from(*scope).is_ok_and(|scope| scope != Scope::Unspecified);
        if scopes.is_empty() || !scopes.iter().all(is_known) {
            return Err(invalid_field("token.scopes", "give one or more of ingest, read and write"));
        }
        if description.len() > MAX_DESCRIPTION_BYTES {
            return Err(invalid_field(
                "token.description",
                format!("may have {MAX_DESCRIPTION_BYTES} bytes"),
            ));
        }
        if !program.is_empty() {
            project.program(&program).map_err(|error| invalid_field("token.program", error))?;
        }
        let name = project.child("tokens", &ids::for_request(&request.parent, &request.request_id));
        let token = Token {
            name,
            description,
            scopes,
            program,
            secret: String::new(),
            create_time: Some(time::now()),
        };
        let record = TokenRecord { token, role: Role::Project.into(), project: project.id().into() };
        let secret = Access::new_secret();
        self.0.access().install(&secret, &record).await?;
        Ok(Response::new(Token { secret, ..record.token }))
    }

    async fn list_tokens(
        &self,
        request: Request<ListTokensRequest>,
    ) -> Result<Response<ListTokensResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.may_administer()?;
        let project = ProjectName::parse(&request.parent)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        self.find(&project).await?;
        let records = self.0.access().list().await?.into_iter();
        let mut tokens: Vec<_> = records.filter(|it| it.project == project.id()).map(|it| it.token).collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        let (tokens, next_page_token) = page.cut(tokens);
        Ok(Response::new(ListTokensResponse { tokens, next_page_token }))
    }

    async fn delete_token(&self, request: Request<DeleteTokenRequest>) -> Result<Response<Empty>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.may_administer()?;
        ProjectName::parse_child(&request.name, "tokens")?;
        match self.0.access().revoke(&request.name).await? {
            true => Ok(Response::new(Empty {})),
            false => Err(not_found("token", &request.name)),
        }
    }
}
