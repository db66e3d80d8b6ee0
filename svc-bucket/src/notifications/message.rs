//! Collects the facts for a delivery's message.

use inquest_proto::names::{ProgramName, id_of};
use inquest_proto::v1::bucket_service_client::BucketServiceClient;
use inquest_proto::v1::investigation_service_client::InvestigationServiceClient;
use inquest_proto::v1::{
    Bucket, BucketFilter, Delivery, GetBucketRequest, GetInvestigationRequest, Investigation,
    ListBucketsRequest, NotificationMessage, NotificationType, Suspect, investigation::State,
};
use tonic::{Code, Response, Status};

use super::records::project_of;
use crate::{Service, present};

/// Builds the message. Returns `None` if the delivery's bucket or investigation no longer exists.
pub(super) async fn write(
    service: &Service,
    delivery: &Delivery,
) -> Result<Option<NotificationMessage>, Status> {
    let mut message = NotificationMessage {
        id: if delivery.name.is_empty() { inquest_platform::ids::random() } else { id_of(&delivery.name) },
        r#type: delivery.r#type,
        notification: delivery.notification.clone(),
        time: delivery.create_time,
        environment: delivery.environment.clone(),
        left_out: delivery.left_out,
        ..NotificationMessage::default()
    };
    if delivery.bucket.is_empty() {
        message.console_uri =
            service.config.page(&format!("{}/buckets", project_of(&delivery.notification)?));
        return Ok(Some(message));
    }
    let request = GetBucketRequest { name: delivery.bucket.clone() };
    let response = BucketServiceClient::new(service.platform.connection()).get_bucket(request).await;
    let Some(mut bucket) = found(response)? else { return Ok(None) };
    if !delivery.environment.is_empty() {
        narrow(service, &mut bucket, &delivery.environment).await?;
    }
    (message.line, message.console_uri) = (failing_line(&bucket), bucket.console_uri.clone());
    match delivery.r#type() {
        NotificationType::Verdict => {
            let Some(finished) = investigation(service, &delivery.investigation).await? else {
                return Ok(None);
            };
            message.console_uri = service.config.page(&finished.name);
            add_verdict(&mut message, finished);
        }
        // The commit that first introduced a bug does not explain why the bug is back.
        NotificationType::Regression => {}
        _ if bucket.investigation.is_empty() => {}
        _ => {
            let latest = investigation(service, &bucket.investigation).await?;
            if let Some(finished) = latest.filter(|it| it.state() != State::Cancelled) {
                add_verdict(&mut message, finished);
            }
        }
    }
    bucket.trace = bucket.trace.as_ref().map(present::head);
    bucket.suggestions.clear();
    Ok(Some(NotificationMessage { bucket: Some(bucket), ..message }))
}

/// Limits the bucket's hits, users and latest version to one environment.
async fn narrow(service: &Service, bucket: &mut Bucket, environment: &str) -> Result<(), Status> {
    let filter =
        BucketFilter { text: bucket.id.clone(), environment: environment.into(), ..Default::default() };
    let parent = ProgramName::of(&bucket.name)?.to_string();
    let request = ListBucketsRequest { parent, filter: Some(filter), ..Default::default() };
    let listed = BucketServiceClient::new(service.platform.connection()).list_buckets(request).await?;
    if let Some(there) = listed.into_inner().buckets.into_iter().find(|it| it.id == bucket.id) {
        (bucket.selected_count, bucket.selected_user_count) =
            (there.selected_count, there.selected_user_count);
        bucket.last_version = there.last_version;
    }
    Ok(())
}

async fn investigation(service: &Service, name: &str) -> Result<Option<Investigation>, Status> {
    let request = GetInvestigationRequest { name: name.to_owned() };
    found(InvestigationServiceClient::new(service.platform.connection()).get_investigation(request).await)
}

fn found<T>(response: Result<Response<T>, Status>) -> Result<Option<T>, Status> {
    match response {
        Err(status) if status.code() == Code::NotFound => Ok(None),
        response => response.map(|response| Some(response.into_inner())),
    }
}

fn add_verdict(message: &mut NotificationMessage, investigation: Investigation) {
    let Some(verdict) = investigation.verdict else { return };
    if let Some(line) = verdict.lines.into_iter().next() {
        message.line = line.name;
    }
    message.commit = verdict.commits.into_iter().next().map(|commit| Suspect { hunk: None, ..commit });
    (message.verdict, message.investigation) = (verdict.summary, investigation.name);
}

/// The line of the function that the signature blames, or else the innermost line that is not a library's.
fn failing_line(bucket: &Bucket) -> String {
    let frames = bucket.trace.iter().flat_map(|trace| &trace.frames);
    let mut own =
        frames.filter(|frame| frame.in_app != Some(false) && !frame.file.is_empty() && frame.line > 0);
    let is_blamed = |function: &str| bucket.signature.split(' ').any(|word| word == function);
    let frame = own.clone().find(|frame| is_blamed(&frame.function)).or_else(|| own.next());
    frame.map(|frame| format!("{}:{}", frame.file, frame.line)).unwrap_or_default()
}
