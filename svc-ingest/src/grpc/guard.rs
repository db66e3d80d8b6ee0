//! Admits a gRPC call as soon as its headers arrive, so that a flood is refused before it costs a task or a lookup.

use std::sync::{Arc, Mutex};

use axum::{
    body::Body,
    extract::Request,
    http::{Extensions, HeaderMap},
    response::Response,
};
use inquest_platform::{CallGuard, lock};
use tonic::Status;

use super::stream::STREAMING_METHOD;
use crate::{
    admission::{Overload, Owner, Ticket},
    drops::Protocol,
    intake::Intake,
    refusal::Refusal,
};

/// Carries a ticket to the call's handler. The wrapper is needed because a request's extensions must be `Clone`.
#[derive(Clone)]
struct Admitted(Arc<Mutex<Option<Ticket>>>);

pub(super) fn new(intake: Intake, protocol: Protocol) -> CallGuard {
    let refusals = [Overload::Requests, Overload::Memory, Overload::Backlog].map(|overload| {
        let refusal = Refusal::from(overload);
        (overload, Status::from(refusal.clone()).into_http::<()>().into_parts().0.headers, refusal)
    });
    Arc::new(move |request: &mut Request| {
        // A stream has a ticket for each of its messages.
        if request.uri().path().ends_with(STREAMING_METHOD) {
            return None;
        }
        match intake.admission.enter(Owner::of_call(request.headers(), request.extensions())) {
            Ok(ticket) => {
                request.extensions_mut().insert(Admitted(Arc::new(Mutex::new(Some(ticket)))));
                None
            }
            Err(overload) => {
                let (_, headers, refusal) = refusals.iter().find(|(known, ..)| *known == overload)?;
                intake.drops.refused(protocol, refusal);
                let mut response = Response::new(Body::empty());
                response.headers_mut().clone_from(headers);
                Some(response)
            }
        }
    })
}

/// Returns the call's ticket. A call from within the process has bypassed the guard, and is admitted here.
pub(super) fn ticket(
    intake: &Intake,
    headers: &HeaderMap,
    extensions: &Extensions,
) -> Result<Ticket, Overload> {
    let admitted = extensions.get::<Admitted>().and_then(|admitted| lock(&admitted.0).take());
    admitted.map_or_else(|| intake.admission.enter(Owner::of_call(headers, extensions)), Ok)
}
