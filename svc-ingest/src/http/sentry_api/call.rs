//! Authenticates a call to Sentry's web API, and resolves the projects and the release that it names.

use std::collections::HashMap;

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{HeaderMap, StatusCode},
};
use bytes::Bytes;
use inquest_ingest_engine::multipart::{self, Part};
use inquest_platform::{Caller, Connection, bearer};
use inquest_proto::{
    names::ProjectName,
    v1::{
        ListProgramsRequest, Program, commit_search_service_client::CommitSearchServiceClient, token::Scope,
    },
};
use serde::{Deserialize, de::DeserializeOwned};
use tonic::Code;

use super::error::{ApiError, ApiResult};
use crate::{
    admission::{Owner, Ticket},
    http::request::HttpRequest,
    intake::Intake,
    refusal::Refusal,
    third_party,
    workers::Cost,
};

/// The project that `inquest up` creates.
const DEFAULT_PROJECT: &str = "default";

pub(super) struct Call {
    pub(super) intake: Intake,
    pub(super) caller: Caller,
    /// A connection to the gRPC services that uses the caller's token.
    pub(super) connection: Connection,
    parameters: HashMap<String, String>,
    query: Vec<(String, String)>,
    pub(super) headers: HeaderMap,
}

/// A request's body, which is read only once the caller's scope has been checked.
pub(super) struct Body {
    http_request: HttpRequest,
    ticket: Ticket,
}

pub(super) struct Api(pub(super) Call, pub(super) Body);

/// What a Sentry project maps to: an Inquest project, or one program of the token's project.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) project: ProjectName,
    pub(super) program: Option<String>,
}

/// A project's slug or number.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Slug {
    Text(String),
    Number(u64),
}

/// A release's name, which is `PROGRAM@VERSION` or only a version, as in an event.
#[derive(Clone)]
pub(super) struct ReleaseName {
    pub(super) whole: String,
    pub(super) program: Option<String>,
    pub(super) version: String,
}

impl FromRequest<Intake> for Api {
    type Rejection = ApiError;

    async fn from_request(request: Request, intake: &Intake) -> ApiResult<Self> {
        let (mut head, body) = request.into_parts();
        let parameters = Path::from_request_parts(&mut head, intake).await;
        let Ok(mut http_request) = HttpRequest::from_request(Request::from_parts(head, body), intake).await;
        let hint = "send a token of `inquest tokens create` as `Authorization: Bearer TOKEN`, or in SENTRY_AUTH_TOKEN";
        let token = bearer(&http_request.headers)
            .ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, hint))?
            .to_owned();
        let mut ticket = http_request.enter(Some(&token))?;
        let caller = http_request.caller(Some(&token)).await?;
        ticket.assign(Owner::project(caller.project().unwrap_or_default())).map_err(Refusal::from)?;
        let call = Call {
            intake: intake.clone(),
            caller,
            connection: intake.platform.connection_as(&token)?,
            parameters: parameters
                .map(|Path(all)| all)
                .map_err(|error| ApiError::invalid(error.body_text()))?,
            query: http_request.query(),
            headers: http_request.headers.clone(),
        };
        Ok(Self(call, Body { http_request, ticket }))
    }
}

impl Call {
    /// Returns a parameter from the path or the query.
    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        let in_query = || self.query.iter().find(|(own, _)| own == name).map(|(_, value)| value);
        self.parameters.get(name).or_else(in_query).map(String::as_str)
    }

    /// The release that the path names. sentry-cli writes a slash in it as the replacement character.
    pub(super) fn release(&self) -> ApiResult<ReleaseName> {
        ReleaseName::parse(&self.parameter("version").unwrap_or_default().replace('\u{fffd}', "/"))
    }

    /// Returns the token's project. For an administrator, this is the project named like the organization, or else
    /// `default`, or else the first project.
    pub(super) async fn default_project(&self, scope: Scope) -> ApiResult<ProjectName> {
        let mut all = self.projects(scope).await?;
        let rank = |it: &ProjectName| (Some(it.id()) != self.parameter("org"), it.id() != DEFAULT_PROJECT);
        all.sort_by_key(rank);
        all.into_iter().next().ok_or_else(|| {
            ApiError::invalid("there is no project; create one with `inquest projects create`")
        })
    }

    /// Returns the projects for which the token is valid.
    pub(super) async fn projects(&self, scope: Scope) -> ApiResult<Vec<ProjectName>> {
        let Some(own) = self.caller.project() else {
            let all = self.intake.platform.projects().list().await?;
            return Ok(all
                .iter()
                .map(|project| ProjectName::parse(&project.name))
                .collect::<Result<_, _>>()?);
        };
        let own = ProjectName::new(own)?;
        self.caller.authorize(scope, &own)?;
        Ok(vec![own])
    }

    /// Returns the project in the path, or else the projects in `slugs`, or else all of the token's projects.
    pub(super) async fn targets(&self, slugs: &[Slug], scope: Scope) -> ApiResult<Vec<Target>> {
        if self.parameters.contains_key("project") {
            return Ok(vec![self.target(scope).await?]);
        }
        let mut targets = Vec::new();
        for slug in slugs {
            targets.push(match slug {
                Slug::Text(slug) => self.target_of(slug, scope).await?,
                Slug::Number(number) => self.target_of(&number.to_string(), scope).await?,
            });
        }
        if targets.is_empty() {
            targets.extend(
                self.projects(scope).await?.into_iter().map(|project| Target { project, program: None }),
            );
        }
        Ok(targets)
    }

    /// Like [`Call::targets`], but falls back to one project. A call that adds something must not add it to all
    /// projects.
    pub(super) async fn targets_or_default(&self, slugs: &[Slug]) -> ApiResult<Vec<Target>> {
        match slugs.is_empty() {
            true => Ok(vec![self.target(Scope::Write).await?]),
            false => self.targets(slugs, Scope::Write).await,
        }
    }

    /// Returns the project in the path, or else [`Call::default_project`].
    pub(super) async fn target(&self, scope: Scope) -> ApiResult<Target> {
        match self.parameters.get("project") {
            Some(slug) => self.target_of(slug, scope).await,
            None => Ok(Target { project: self.default_project(scope).await?, program: None }),
        }
    }

    async fn target_of(&self, slug: &str, scope: Scope) -> ApiResult<Target> {
        let projects = self.intake.platform.projects();
        let named = async {
            let name = projects.by_number_or_id(slug).await?;
            projects.find(&name).await.map(|_| name)
        };
        match named.await {
            Ok(project) => {
                self.caller.authorize(scope, &project)?;
                return Ok(Target { project, program: None });
            }
            Err(status) if matches!(status.code(), Code::NotFound | Code::InvalidArgument) => {}
            Err(status) => return Err(status.into()),
        }
        let project = self.default_project(scope).await?;
        if self.caller.program() == Some(slug)
            || self.programs(&project).await?.iter().any(|it| it.id == slug)
        {
            return Ok(Target { project, program: Some(slug.to_owned()) });
        }
        // The status is not 404, because sentry-cli would hide the message.
        Err(ApiError::invalid(format_args!(
            "{slug:?} is neither a project nor a registered program of the project {id}; \
             use --project {id}, or `inquest programs register`",
            id = project.id()
        )))
    }

    /// Lists a project's registered programs. The caller's access to the project must have been checked.
    pub(super) async fn programs(&self, project: &ProjectName) -> ApiResult<Vec<Program>> {
        let service = CommitSearchServiceClient::new(self.intake.platform.connection());
        all_pages(|page_token| {
            let request =
                ListProgramsRequest { parent: project.to_string(), page_size: i32::MAX, page_token };
            let mut service = service.clone();
            async move {
                let page = service.list_programs(request).await?.into_inner();
                Ok((page.programs, page.next_page_token))
            }
        })
        .await
    }
}

/// Collects all pages of a listing. `page` returns one page's items and the token of the next page.
pub(super) async fn all_pages<T, F: Future<Output = ApiResult<(Vec<T>, String)>>>(
    page: impl Fn(String) -> F,
) -> ApiResult<Vec<T>> {
    let (mut all, mut token) = page(String::new()).await?;
    while !token.is_empty() {
        let (items, next) = page(token).await?;
        all.extend(items);
        token = next;
    }
    Ok(all)
}

impl Body {
    async fn bytes(&mut self, limit: usize) -> ApiResult<Bytes> {
        Ok(self.http_request.body(limit, &mut self.ticket).await?)
    }

    /// Reads a multipart form, which must be complete.
    pub(super) async fn form(&mut self, limit: usize) -> ApiResult<Vec<Part>> {
        let bytes = self.bytes(limit).await?;
        let content_type = self.http_request.header("content-type").to_owned();
        let cost = Cost::times(1, bytes.len());
        let parse = move || multipart::parts(&content_type, bytes);
        let parts = self.http_request.intake.workers.run(self.ticket.project(), cost, parse).await?;
        match parts.iter().any(|part| part.is_truncated) {
            true => Err(ApiError::invalid("the form is cut short")),
            false => Ok(parts),
        }
    }

    pub(super) async fn json<T: DeserializeOwned + Send + 'static>(&mut self, limit: usize) -> ApiResult<T> {
        let bytes = self.bytes(limit).await?;
        let cost = Cost::times(8, bytes.len());
        let parse = move || serde_json::from_str(&inquest_text::decode(&bytes));
        let parsed = self.http_request.intake.workers.run(self.ticket.project(), cost, parse).await;
        parsed.map_err(|error| {
            ApiError::invalid(format_args!("the body is not the JSON that this route expects: {error}"))
        })
    }
}

impl ReleaseName {
    pub(super) fn parse(text: &str) -> ApiResult<Self> {
        let whole = text.trim();
        let (program, version) = match whole.rsplit_once('@') {
            Some((program, version)) if !program.is_empty() => {
                (third_party::name(program), third_party::name(version))
            }
            _ => (String::new(), third_party::name(whole)),
        };
        if version.is_empty() {
            return Err(ApiError::invalid(format_args!("the release {whole:?} has no version")));
        }
        Ok(Self { whole: whole.to_owned(), program: Some(program).filter(|it| !it.is_empty()), version })
    }
}
