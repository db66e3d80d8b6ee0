//! Implements `EventService`, which streams a project's events to clients.

use std::future::ready;

use futures_util::{StreamExt, TryStreamExt, stream};
use inquest_proto::{
    events::{SUBJECT_PREFIX, TYPES},
    names::{ProgramName, Programs},
    v1::{Event, WatchEventsRequest, event_service_server::EventService, token::Scope},
};
use tonic::{Request, Response, Status};

use crate::{
    Caller, Error, Platform, ResultStream,
    bus::{EVENTS, Entry, Extent},
    invalid_field,
};

pub(super) struct EventApi(pub(super) Platform);

#[tonic::async_trait]
impl EventService for EventApi {
    type WatchEventsStream = ResultStream<Event>;

    async fn watch_events(
        &self,
        request: Request<WatchEventsRequest>,
    ) -> Result<Response<Self::WatchEventsStream>, Status> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.authorize(Scope::Read, programs.project())?;
        if let Some(unknown) = request.types.iter().find(|name| !TYPES.contains(&name.as_str())) {
            return Err(invalid_field("types", format!("{unknown:?} is not one of {}", TYPES.join(", "))));
        }
        let extent = self.0.log(EVENTS).extent().await?;
        let mut last = start(&request, extent)?;

        // Take an event's project from its NATS subject, because NATS permissions protect the subject and not the
        // payload.
        let subject_prefix = format!("{SUBJECT_PREFIX}.{}.", programs.project().id());
        let mut select = move |Entry { sequence, message, .. }| {
            if sequence > last + 1 {
                return Err(Error::CursorExpired);
            }
            let is_new = sequence > last;
            last = last.max(sequence);
            let payload = (is_new && message.subject.starts_with(&subject_prefix)).then_some(message.payload);
            let event = payload.and_then(|payload| Event::from_cloud_event(&payload).ok()).filter(|event| {
                ProgramName::parse(&event.source).is_ok_and(|program| programs.contains(&program))
                    && (request.types.is_empty() || request.types.contains(&event.r#type))
            });
            Ok(event.map(|event| Event { cursor: format!("{:x}-{sequence:x}", extent.epoch), ..event }))
        };
        let events = self.0.log(EVENTS).read_after(last).await?;
        let events = events
            .map_ok(|entries| stream::iter(entries).map(Ok))
            .try_flatten()
            .try_filter_map(move |entry| ready(select(entry)))
            .take_until(self.0.stopping().clone().cancelled_owned())
            .chain(stream::once(ready(Err(Error::Stopping))));
        Ok(Response::new(events.err_into().boxed()))
    }
}

/// The sequence after which the watch starts.
fn start(request: &WatchEventsRequest, extent: Extent) -> Result<u64, Status> {
    if request.cursor.is_empty() {
        return Ok(if request.from_oldest { extent.first - 1 } else { extent.last });
    }
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let cursor = request.cursor.split_once('-').and_then(|(epoch, sequence)| hex(epoch).zip(hex(sequence)));
    let (epoch, sequence) = cursor.ok_or_else(|| invalid_field("cursor", "was not issued by this server"))?;
    if epoch == extent.epoch && (extent.first - 1..=extent.last).contains(&sequence) {
        Ok(sequence)
    } else {
        Err(Error::CursorExpired.into())
    }
}
