//! Merges the listings of several replicas for requests about all programs.

use inquest_platform::{Routing, listing, newest_first};
use inquest_proto::v1::{
    ListSessionsRequest, ListSessionsResponse, ListSpectraSetsRequest, ListSpectraSetsResponse, Session,
    SpectraSet,
};

listing!(ListSpectraSets: ListSpectraSetsRequest => ListSpectraSetsResponse, spectra_sets: SpectraSet,
    |_, set| newest_first(set.create_time));
listing!(ListSessions: ListSessionsRequest => ListSessionsResponse, sessions: Session,
    |_, session| newest_first(session.create_time));

pub(crate) fn routing() -> Routing {
    Routing::default().listed::<ListSpectraSets>().listed::<ListSessions>()
}
