//! Declares which replica answers each call, and how the replicas' lists are merged for calls about all programs.

use inquest_platform::{Routing, Server, listing, newest_first};
use inquest_proto::internal::v1::{alert_intake_service_server, snapshot_service_server};
use inquest_proto::names::ProjectName;
use inquest_proto::v1::{
    Alert, Build, CreateProgramRequest, ListAlertsRequest, ListAlertsResponse, ListBuildsRequest,
    ListBuildsResponse, ListProgramsRequest, ListProgramsResponse, ListReleasesRequest, ListReleasesResponse,
    Program, Release, UpdateProgramRequest, UpdateReleaseRequest, commit_search_service_server,
    fix_service_server,
};

listing!(ListPrograms: ListProgramsRequest => ListProgramsResponse, programs: Program, |_, program| program.id.clone());
listing!(ListBuilds: ListBuildsRequest => ListBuildsResponse, builds: Build, |_, build| newest_first(build.create_time));
listing!(ListReleases: ListReleasesRequest => ListReleasesResponse, releases: Release, |_, release| newest_first(release.create_time));
listing!(ListAlerts: ListAlertsRequest => ListAlertsResponse, alerts: Alert, |_, alert| newest_first(alert.create_time));

pub(crate) fn declare(server: &mut Server) {
    let routing = Routing::default()
        .by("CreateProgram", |request: CreateProgramRequest| {
            Some(ProjectName::parse(&request.parent).ok()?.program(&request.program_id).ok()?.to_string())
        })
        .by("UpdateProgram", |request: UpdateProgramRequest| Some(request.program?.name))
        .by("UpdateRelease", |request: UpdateReleaseRequest| Some(request.release?.name))
        .listed::<ListPrograms>()
        .listed::<ListBuilds>()
        .listed::<ListReleases>()
        .listed::<ListAlerts>();
    server.route(commit_search_service_server::SERVICE_NAME, routing);
    server.route(fix_service_server::SERVICE_NAME, Routing::default());
    server.route(snapshot_service_server::SERVICE_NAME, Routing::default());
    server.route(alert_intake_service_server::SERVICE_NAME, Routing::default());
}
