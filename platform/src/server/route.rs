//! Routes a call to the replica that owns the call's resource.
//!
//! The resource name is the first field of the request, unless the method's [`Routing`] says otherwise.
//!
//! | Resource name | Answered by |
//! |---|---|
//! | A program, or a resource in a program | The program's owner |
//! | One resource, with `-` for the program | The replica that has the resource |
//! | Any other name, in a method that merges | All replicas together |
//! | Any other name | The first replica |

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderValue, request::Parts},
    middleware::Next,
    response::Response,
};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use inquest_proto::names::{ProgramName, ProjectName};
use prost::Message;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;
use tonic_types::StatusExt;

use super::{
    forward::forward_to,
    headers::ROUTED,
    merge::{FanOut, Listing},
};
use crate::{Caller, Platform, replica::partition};

const PREFIX_BYTES: usize = 5;
/// A longer message is not inspected here, because generated servers reject it anyway.
const MAX_MESSAGE_BYTES: usize = 4 << 20;

type NameExtractor = Box<dyn Fn(&[u8]) -> Option<String> + Send + Sync>;
type Merger = Box<dyn Fn(FanOut, Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// The methods of a gRPC service that are not routed by their first field alone.
#[derive(Default)]
pub struct Routing {
    names: HashMap<&'static str, NameExtractor>,
    merges: HashMap<&'static str, Merger>,
}

impl Routing {
    /// Routes a method by the resource name that `name` extracts from its request.
    #[must_use]
    pub fn by<R: Message + Default + 'static>(
        mut self,
        method: &'static str,
        name: fn(R) -> Option<String>,
    ) -> Self {
        self.names.insert(method, Box::new(move |message| name(R::decode(message).ok()?)));
        self
    }

    /// Answers a method's calls about all programs by merging the responses of all replicas.
    #[must_use]
    pub fn merged<R, A, F>(mut self, method: &'static str, merge: fn(FanOut, R) -> F) -> Self
    where
        R: Message + Default + 'static,
        A: Message + 'static,
        F: Future<Output = Result<A, Status>> + Send + 'static,
    {
        let serve = move |fan_out: FanOut, request: Request| {
            let answer = tower::service_fn(move |request: tonic::Request<R>| {
                merge(fan_out.clone(), request.into_inner()).map(|answer| answer.map(tonic::Response::new))
            });
            async move {
                tonic::server::Grpc::new(ProstCodec::<A, R>::default())
                    .unary(answer, request)
                    .await
                    .map(Body::new)
            }
            .boxed()
        };
        self.merges.insert(method, Box::new(serve));
        self
    }

    /// Like [`Routing::merged`], for a method that returns pages of a list.
    #[must_use]
    pub fn listed<L: Listing>(self) -> Self {
        self.merged(L::METHOD, |fan_out, request| fan_out.list::<L>(request))
    }
}

pub(super) struct RoutingTable {
    pub(super) platform: Platform,
    pub(super) routings: BTreeMap<&'static str, Routing>,
}

pub(super) async fn dispatch(
    State(table): State<Arc<RoutingTable>>,
    request: Request,
    next: Next,
) -> Response {
    table.dispatch(request, next).await.unwrap_or_else(Status::into_http)
}

impl RoutingTable {
    async fn dispatch(&self, request: Request, next: Next) -> Result<Response, Status> {
        let (platform, uri) = (&self.platform, request.uri().clone());
        let (service, method) = uri.path().trim_start_matches('/').split_once('/').unwrap_or_default();
        let is_administrator = request.extensions().get().is_some_and(Caller::is_administrator);
        let replica = platform.replica();
        let Some(routing) = self.routings.get(service).filter(|_| replica.count() > 1 || is_administrator)
        else {
            return Ok(next.run(request).await);
        };
        let (mut head, body) = request.into_parts();
        let (first, body) = peek(body).await?;
        let message = first.get(PREFIX_BYTES..).unwrap_or_default();
        let name =
            routing.names.get(method).map_or_else(|| String::decode(message).ok(), |name| name(message));
        let words: Vec<&str> = name.iter().flat_map(|name| name.split('/')).collect();
        let Some(project) = words.get(1).and_then(|id| ProjectName::new(id).ok()) else {
            // The name is invalid, and any replica can report that.
            return Ok(next.run(Request::from_parts(head, body)).await);
        };
        // Other tokens are refused for a mistyped project, but an administrator would only get empty lists.
        if is_administrator {
            platform.projects().find(&project).await?;
        }
        let is_routed =
            head.headers.insert(ROUTED, HeaderValue::from_static("1")).is_some() || replica.count() == 1;
        let is_lookup = words.len() > 4 && words[2..4] == ["programs", "-"];
        let owner = match (ProgramName::of(name.as_deref().unwrap_or_default()), routing.merges.get(method)) {
            (Ok(program), _) => replica.owner(partition(&program)),
            (_, merge) if is_routed && (is_lookup || merge.is_some()) => replica.ordinal(),
            _ if is_lookup => return self.find_resource(head, first, &words.join("/")).await,
            (_, Some(merge)) => {
                return Ok(merge(FanOut::new(platform.clone(), &head), Request::from_parts(head, body)).await);
            }
            (_, None) => 0,
        };
        let request = Request::from_parts(head, body);
        match owner == replica.ordinal() {
            true => Ok(next.run(request).await),
            false if is_routed => {
                Err(Status::unavailable("the replicas disagree on the number of replicas; retry later"))
            }
            false => forward_to(platform, platform.peers.name(), owner, request).await,
        }
    }

    /// Calls the replicas in turn, until one has the resource.
    async fn find_resource(&self, head: Parts, message: Bytes, name: &str) -> Result<Response, Status> {
        let (mut absent, mut down) = (None, None);
        for ordinal in 0..self.platform.replica().count() {
            let request = Request::from_parts(head.clone(), Body::from(message.clone()));
            let response = forward_to(&self.platform, self.platform.peers.name(), ordinal, request).await;
            let response = response.unwrap_or_else(Status::into_http);
            let is_of_name =
                |it: &Status| it.get_details_resource_info().is_some_and(|it| it.resource_name == name);
            match Status::from_header_map(response.headers()) {
                Some(status) if status.code() == Code::NotFound && is_of_name(&status) => {
                    absent = Some(status)
                }
                Some(status) if status.code() == Code::Unavailable => down = Some(status),
                _ => return Ok(response),
            }
        }
        Err(down.or(absent).expect("there is a replica"))
    }
}

/// Reads the first gRPC message with its prefix, or as much of it as arrives. Also returns the complete body.
async fn peek(body: Body) -> Result<(Bytes, Body), Status> {
    let (mut rest, mut start, mut wanted) = (body.into_data_stream().fuse(), Vec::new(), PREFIX_BYTES);
    while start.len() < wanted {
        let Some(chunk) = rest.next().await else { break };
        start.extend(chunk.map_err(|_| Status::cancelled("the request was cut off"))?);
        if let Some([_, length @ ..]) = start.first_chunk::<PREFIX_BYTES>() {
            let length = u32::from_be_bytes(*length) as usize;
            wanted = PREFIX_BYTES + if length > MAX_MESSAGE_BYTES { 0 } else { length };
        }
    }
    let start = Bytes::from(start);
    Ok((start.slice(..wanted.min(start.len())), Body::from_stream(stream::iter([Ok(start)]).chain(rest))))
}
