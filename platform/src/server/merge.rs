//! Merges the responses of all replicas into one response.

use std::collections::VecDeque;

use axum::http::{HeaderMap, header::AUTHORIZATION, request::Parts, uri::PathAndQuery};
use futures_util::future::try_join_all;
use prost::Message;
use tonic::{Extensions, Request, Status, client::Grpc, metadata::MetadataMap};
use tonic_prost::ProstCodec;

use super::headers::{FORWARDED, ROUTED};
use crate::{
    Page, Platform, invalid_field,
    paging::{self, MAX_BYTES},
    peers::{map_peer_error, unreachable},
    telemetry::TRACEPARENT,
};

/// Sends a call to every replica, with the original caller's token.
#[derive(Clone)]
pub struct FanOut {
    platform: Platform,
    path: PathAndQuery,
    headers: HeaderMap,
}

/// A method that returns pages of a list. See [`listing!`](crate::listing).
pub trait Listing: 'static {
    const METHOD: &'static str;
    type Request: Message + Default + Clone;
    type Response: Message + Default;
    type Item: Message;

    fn page(request: &mut Self::Request) -> (i32, &mut String);
    fn items(response: &mut Self::Response) -> (&mut Vec<Self::Item>, &mut String);
    /// An item's sort key. The lowest key comes first.
    fn rank(request: &Self::Request, item: &Self::Item) -> impl Ord;
    /// Adds a response's totals, which are its fields other than the page, to `_sum`.
    fn add(_sum: &mut Self::Response, _part: &Self::Response) {}
}

/// Declares a [`Listing`] from its request, its response, the field of items and their sort key.
#[macro_export]
macro_rules! listing {
    ($method:ident: $request:ty => $response:ty, $field:ident: $item:ty, |$r:pat_param, $i:pat_param| $rank:expr
        $(, sum $total:ident)?) => {
        pub(crate) struct $method;

        impl $crate::Listing for $method {
            const METHOD: &'static str = stringify!($method);
            type Request = $request;
            type Response = $response;
            type Item = $item;

            fn page(request: &mut $request) -> (i32, &mut String) {
                (request.page_size, &mut request.page_token)
            }

            fn items(response: &mut $response) -> (&mut Vec<$item>, &mut String) {
                (&mut response.$field, &mut response.next_page_token)
            }

            fn rank($r: &$request, $i: &$item) -> impl Ord {
                $rank
            }

            $(fn add(sum: &mut $response, part: &$response) {
                sum.$total += part.$total;
            })?
        }
    };
}

impl FanOut {
    pub(super) fn new(platform: Platform, call: &Parts) -> Self {
        let kept = [AUTHORIZATION.as_str(), TRACEPARENT, ROUTED];
        let mut headers: HeaderMap = call
            .headers
            .iter()
            .filter(|(name, _)| kept.contains(&name.as_str()))
            .map(|(a, b)| (a.clone(), b.clone()))
            .collect();
        headers.insert(FORWARDED, 1.into());
        Self {
            platform,
            path: call.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")),
            headers,
        }
    }

    /// Returns every replica's response, by ordinal. Fails if any replica fails, because a partial result would
    /// mislead.
    pub async fn call_all<R, A>(&self, request: &R) -> Result<Vec<A>, Status>
    where
        R: Message + Clone + 'static,
        A: Message + Default + 'static,
    {
        try_join_all((0..self.platform.replica().count()).map(|ordinal| self.ask(ordinal, request.clone())))
            .await
    }

    async fn ask<R, A>(&self, ordinal: u32, request: R) -> Result<A, Status>
    where
        R: Message + 'static,
        A: Message + Default + 'static,
    {
        let (peers, metadata) = (&self.platform.peers, MetadataMap::from_headers(self.headers.clone()));
        let mut client = Grpc::new(peers.channel(peers.name(), ordinal).await?);
        client.ready().await.map_err(|_| unreachable(peers.name(), ordinal))?;
        let request = Request::from_parts(metadata, Extensions::default(), request);
        let answer = client.unary(request, self.path.clone(), ProstCodec::default()).await;
        Ok(answer.map_err(map_peer_error(peers.name(), ordinal))?.into_inner())
    }

    /// Merges one page from the replicas' pages. The merged page token holds each replica's offset.
    pub(super) async fn list<L: Listing>(self, mut request: L::Request) -> Result<L::Response, Status> {
        let (count, (size, token)) = (self.platform.replica().count() as usize, L::page(&mut request));
        let offsets = match token.as_str() {
            "" => Some(vec![0; count]),
            token => token.split('.').map(paging::offset_of).collect(),
        };
        let offsets = offsets.filter(|offsets: &Vec<usize>| offsets.len() == count);
        let mut offsets =
            offsets.ok_or_else(|| invalid_field("page_token", "was not issued by this server"))?;
        let size = Page::new(size, "")?.end();
        let asked = (0..).zip(&offsets).map(|(ordinal, offset)| {
            let mut request = request.clone();
            *L::page(&mut request).1 = paging::token_of(*offset);
            self.ask::<_, L::Response>(ordinal, request)
        });
        let (mut merged, mut queues) = (L::Response::default(), Vec::new());
        for mut part in try_join_all(asked).await? {
            L::add(&mut merged, &part);
            let (items, next) = L::items(&mut part);
            queues.push((VecDeque::from(std::mem::take(items)), !next.is_empty()));
        }
        let ((page, next), mut bytes) = (L::items(&mut merged), 0);
        // Stop when a replica's page runs out, because its next item is unknown and may sort before all others.
        while page.len() < size
            && bytes <= MAX_BYTES
            && queues.iter().all(|(items, more)| !(items.is_empty() && *more))
        {
            let heads = queues.iter().enumerate().filter_map(|(at, (items, _))| Some((at, items.front()?)));
            let Some((best, _)) = heads.min_by_key(|(_, item)| L::rank(&request, item)) else { break };
            page.extend(queues[best].0.pop_front().inspect(|item| bytes += item.encoded_len()));
            offsets[best] += 1;
        }
        if queues.iter().any(|(items, more)| *more || !items.is_empty()) {
            *next = offsets.into_iter().map(paging::token_of).collect::<Vec<_>>().join(".");
        }
        Ok(merged)
    }
}
