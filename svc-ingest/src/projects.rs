//! Implements `ProjectService`, which manages projects and their tokens in the registry that all services share.

use std::time::Duration;

use inquest_platform::{Access, Caller, Page, Platform, TokenRecord, ids, invalid_field, not_found};
use inquest_proto::{
    Empty,
    names::ProjectName,
    time,
    v1::{
        CreateProjectRequest, CreateTokenRequest, DeleteTokenRequest, GetProjectRequest, ListProjectsRequest,
        ListProjectsResponse, ListTokensRequest, ListTokensResponse, Privacy, Project, RotateTokenRequest,
        Token, UpdateProjectRequest, project_service_server::ProjectService, token::Scope,
    },
};
use tonic::{Request, Response, Status};

use crate::dsn::Dsn;

const WATCHED: &str = "watched_environments";
const MAX_WATCHED_ENVIRONMENTS: usize = 32;

const MAX_DESCRIPTION_BYTES: usize = 256;
const DEFAULT_OVERLAP: Duration = Duration::from_secs(24 * 3600);
const MAX_OVERLAP: Duration = Duration::from_secs(366 * 24 * 3600);

pub(crate) struct ProjectApi(pub(crate) Platform);

impl ProjectApi {
    /// Adds the DSN to a token that still includes its secret.
    async fn with_dsn(&self, project: &ProjectName, token: Token) -> Result<Response<Token>, Status> {
        let number = match token.dsn_project.as_str() {
            "" => self.0.projects().find(project).await?.number.to_string(),
            existing => existing.to_owned(),
        };
        let url =
            self.0.public_url().split_once("://").filter(|_| token.scopes().any(|it| it == Scope::Ingest));
        let dsn = url.map(|(scheme, rest)| format!("{scheme}://{}@{rest}/{number}", token.secret));
        Ok(Response::new(Token { dsn: dsn.unwrap_or_default(), ..token }))
    }
}

/// Applies the settings in the mask. Without a mask, it applies every setting that is present in `wanted`.
fn change(project: &mut Project, wanted: &Project, mask: &[String]) -> Result<(), Status> {
    let (quota, new) = (project.quota.get_or_insert_default(), wanted.quota.unwrap_or_default());
    let limits = [
        ("quota.reports_per_minute", &mut quota.reports_per_minute, new.reports_per_minute),
        ("quota.labels_per_minute", &mut quota.labels_per_minute, new.labels_per_minute),
        ("quota.upload_mib_per_day", &mut quota.upload_mib_per_day, new.upload_mib_per_day),
        ("quota.investigations_per_hour", &mut quota.investigations_per_hour, new.investigations_per_hour),
        ("quota.concurrent_jobs", &mut quota.concurrent_jobs, new.concurrent_jobs),
    ];
    let (mut privacy, new) = (project.privacy.unwrap_or_default(), wanted.privacy.unwrap_or_default());
    let switches = [
        ("privacy.drop_variables", &mut privacy.drop_variables, new.drop_variables),
        ("privacy.drop_request_bodies", &mut privacy.drop_request_bodies, new.drop_request_bodies),
    ];
    let fields: Vec<&str> =
        limits.iter().map(|it| it.0).chain(switches.iter().map(|it| it.0)).chain([WATCHED]).collect();
    if let Some(path) = mask.iter().find(|path| !fields.iter().any(|field| covers(path, field))) {
        let problem = format!(
            "{path:?} cannot be changed; only the quota, the privacy and the watched environments can"
        );
        return Err(invalid_field("update_mask", problem));
    }
    set(limits, mask);
    set(switches, mask);
    project.privacy = (privacy != Privacy::default()).then_some(privacy);
    if mask.iter().any(|path| covers(path, WATCHED))
        || (mask.is_empty() && !wanted.watched_environments.is_empty())
    {
        project.watched_environments = checked_environments(&wanted.watched_environments)?;
    }
    Ok(())
}

fn checked_environments(names: &[String]) -> Result<Vec<String>, Status> {
    let field = "project.watched_environments";
    if names.len() > MAX_WATCHED_ENVIRONMENTS {
        return Err(invalid_field(field, format!("may have at most {MAX_WATCHED_ENVIRONMENTS} names")));
    }
    let checked = |name: &String| inquest_proto::names::checked_id("an environment", name.trim());
    names.iter().map(|name| checked(name).map_err(|problem| invalid_field(field, problem))).collect()
}

/// Updates the fields that the mask selects. Each field is given as its path, its current value and its new value.
fn set<'a, T: 'a>(
    fields: impl IntoIterator<Item = (&'a str, &'a mut Option<T>, Option<T>)>,
    mask: &[String],
) {
    for (field, value, wanted) in fields {
        if mask.iter().any(|path| covers(path, field)) || (mask.is_empty() && wanted.is_some()) {
            *value = wanted;
        }
    }
}

fn covers(path: &str, field: &str) -> bool {
    path == "*" || path == field || field.split('.').next() == Some(path)
}

#[tonic::async_trait]
impl ProjectService for ProjectApi {
    async fn create_project(
        &self,
        request: Request<CreateProjectRequest>,
    ) -> Result<Response<Project>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.require_administrator()?;
        let name =
            ProjectName::new(&request.project_id).map_err(|error| invalid_field("project_id", error))?;
        let creation_id = ids::for_request(name.id(), &request.request_id);
        let mut project = request.project.unwrap_or_default();
        project.watched_environments = checked_environments(&project.watched_environments)?;
        self.0.projects().create(&name, &creation_id, project).await.map(Response::new)
    }

    async fn update_project(
        &self,
        request: Request<UpdateProjectRequest>,
    ) -> Result<Response<Project>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.require_administrator()?;
        let (wanted, mask) =
            (request.project.unwrap_or_default(), request.update_mask.unwrap_or_default().paths);
        let name = ProjectName::parse(&wanted.name)?;
        self.0.projects().update(&name, |project| change(project, &wanted, &mask)).await.map(Response::new)
    }

    async fn get_project(&self, request: Request<GetProjectRequest>) -> Result<Response<Project>, Status> {
        let (caller, request) = Caller::of(request)?;
        let name = ProjectName::parse(&request.name)?;
        caller.authorize(Scope::Read, &name)?;
        Ok(Response::new(self.0.projects().find(&name).await?))
    }

    async fn list_projects(
        &self,
        request: Request<ListProjectsRequest>,
    ) -> Result<Response<ListProjectsResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let readable = self.0.projects().list().await?.into_iter().filter(|project| {
            ProjectName::parse(&project.name).is_ok_and(|name| caller.authorize(Scope::Read, &name).is_ok())
        });
        let (projects, next_page_token) = page.cut(readable);
        Ok(Response::new(ListProjectsResponse { projects, next_page_token }))
    }

    async fn create_token(&self, request: Request<CreateTokenRequest>) -> Result<Response<Token>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.require_administrator()?;
        let project = ProjectName::parse(&request.parent)?;
        self.0.projects().find(&project).await?;
        let Token { description, mut scopes, program, expire_time, .. } = request.token.unwrap_or_default();
        scopes.sort_unstable();
        scopes.dedup();
        let is_known = |scope: &i32| Scope::try_from(*scope).is_ok_and(|scope| scope != Scope::Unspecified);
        if scopes.is_empty() || !scopes.iter().all(is_known) {
            return Err(invalid_field("token.scopes", "give one or more of ingest, read and write"));
        }
        if description.len() > MAX_DESCRIPTION_BYTES {
            return Err(invalid_field(
                "token.description",
                format!("may have at most {MAX_DESCRIPTION_BYTES} bytes"),
            ));
        }
        if !program.is_empty() {
            project.program(&program).map_err(|error| invalid_field("token.program", error))?;
        }
        if expire_time
            .is_some_and(|end| time::system_time(end).is_none() || end.seconds < time::now().seconds)
        {
            return Err(invalid_field("token.expire_time", "must be in the future"));
        }
        let existing = Some(request.existing_dsn.as_str()).filter(|dsn| !dsn.is_empty()).map(Dsn::parse);
        let existing = existing.transpose().map_err(|problem| invalid_field("existing_dsn", problem))?;
        if existing.is_some() && scopes != [Scope::Ingest as i32] {
            return Err(invalid_field(
                "token.scopes",
                "must be only ingest, since the key of a DSN is public",
            ));
        }
        let name = project.child("tokens", &ids::for_request(&request.parent, &request.request_id));
        let token = Token {
            name,
            description,
            scopes,
            program,
            expire_time,
            create_time: Some(time::now()),
            dsn_project: existing.as_ref().map(|dsn| dsn.project.to_owned()).unwrap_or_default(),
            ..Token::default()
        };
        let record = TokenRecord::of_project(token, &project);
        let secret = existing.map_or_else(Access::new_secret, |dsn| dsn.key.to_owned());
        if !self.0.access().adopt(&secret, &record).await? {
            return Err(Status::already_exists("another token has the key of that DSN; revoke it first"));
        }
        self.with_dsn(&project, Token { secret, ..record.token }).await
    }

    async fn rotate_token(&self, request: Request<RotateTokenRequest>) -> Result<Response<Token>, Status> {
        let (caller, RotateTokenRequest { name, overlap }) = Caller::of(request)?;
        caller.require_administrator()?;
        let (project, _) = ProjectName::parse_child(&name, "tokens")?;
        let overlap = overlap.map_or(Some(DEFAULT_OVERLAP), time::duration).filter(|it| *it <= MAX_OVERLAP);
        let overlap = overlap.ok_or_else(|| invalid_field("overlap", "must be from zero to a year"))?;
        let token = self.0.access().rotate(&name, overlap).await?.ok_or_else(|| not_found("token", &name))?;
        self.with_dsn(&project, token).await
    }

    async fn list_tokens(
        &self,
        request: Request<ListTokensRequest>,
    ) -> Result<Response<ListTokensResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.require_administrator()?;
        let project = ProjectName::parse(&request.parent)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        self.0.projects().find(&project).await?;
        let records = self.0.access().list().await?.into_iter();
        let mut tokens: Vec<_> = records.filter(|it| it.project == project.id()).map(|it| it.token).collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        let (tokens, next_page_token) = page.cut(tokens);
        Ok(Response::new(ListTokensResponse { tokens, next_page_token }))
    }

    async fn delete_token(&self, request: Request<DeleteTokenRequest>) -> Result<Response<Empty>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.require_administrator()?;
        ProjectName::parse_child(&request.name, "tokens")?;
        match self.0.access().revoke(&request.name).await? {
            true => Ok(Response::new(Empty {})),
            false => Err(not_found("token", &request.name)),
        }
    }
}
