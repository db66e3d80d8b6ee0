//! Implements `NotificationService`.

use inquest_platform::{
    Caller, Page, Result, Store, Txn, blocking, failed_precondition, ids, newest_first, not_found,
};
use inquest_proto::internal::v1::{StoredNotification, project_change::Change};
use inquest_proto::names::{ProgramName, Programs, ProjectName, id_of};
use inquest_proto::v1::notification_service_server::NotificationService;
use inquest_proto::v1::{
    CreateNotificationRequest, DeleteNotificationRequest, Delivery, GetNotificationRequest,
    ListDeliveriesRequest, ListDeliveriesResponse, ListNotificationsRequest, ListNotificationsResponse,
    Notification, NotificationType, RetryDeliveryRequest, TestNotificationRequest, delivery::State,
    token::Scope,
};
use inquest_proto::{Empty, time};
use tonic::{Request, Response, Status};

use super::records::{DELIVERIES, NOTIFICATIONS, delivery_key, window_key};
use super::sender::AttemptResult;
use super::{Notifier, catalog, check, queue, status};
use crate::records::{Bucket, Read, Stored, parse_bucket_id};
use crate::{Service, peers};

const MAX_NOTIFICATIONS: usize = 50;
const MAX_TESTS_PER_HOUR: u32 = 30;

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl NotificationService for Notifier {
    async fn create_notification(&self, request: Request<CreateNotificationRequest>) -> Reply<Notification> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        caller.authorize(Scope::Write, &project)?;
        let name = project.child(NOTIFICATIONS, &ids::for_request(&request.parent, &request.request_id));
        let checked = check::notification(self.config(), request.notification.unwrap_or_default())?;
        let notification = Notification { name: name.clone(), create_time: Some(time::now()), ..checked };
        let stored = catalog::seal(self.cipher().await?, notification);
        let create = move |_: &Service, txn: &mut Txn| {
            if let Some(earlier) = catalog::find(txn, &name)? {
                return Ok(earlier);
            }
            if txn.scan::<()>(&catalog::table(&project))?.len() >= MAX_NOTIFICATIONS {
                let problem =
                    format!("a project may have {MAX_NOTIFICATIONS} notifications; delete one first");
                return Err(failed_precondition("TOO_MANY_NOTIFICATIONS", problem));
            }
            catalog::add(txn, &stored)?;
            peers::publish(txn, &project, Change::AddedNotification(stored.clone()))?;
            Ok(stored)
        };
        let stored = self.service.write(create).await?;
        Ok(Response::new(status::with_status(catalog::public(&stored), &[])))
    }

    async fn get_notification(&self, request: Request<GetNotificationRequest>) -> Reply<Notification> {
        let (caller, GetNotificationRequest { name }) = Caller::of(request)?;
        let notifications = self.notifications(permitted(&caller, Scope::Read, &name)?).await?;
        match notifications.into_iter().find(|it| it.name == name) {
            Some(notification) => Ok(Response::new(notification)),
            None if self.service.store.replica().is_first() => Err(not_found("notification", &name)),
            // Only the first replica knows for certain, and this response is merged with its response.
            None => Ok(Response::new(Notification::default())),
        }
    }

    async fn list_notifications(
        &self,
        request: Request<ListNotificationsRequest>,
    ) -> Reply<ListNotificationsResponse> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        caller.authorize(Scope::Read, &project)?;
        Ok(Response::new(ListNotificationsResponse { notifications: self.notifications(project).await? }))
    }

    async fn delete_notification(&self, request: Request<DeleteNotificationRequest>) -> Reply<Empty> {
        let (caller, DeleteNotificationRequest { name }) = Caller::of(request)?;
        let project = permitted(&caller, Scope::Write, &name)?;
        let delete = move |_: &Service, txn: &mut Txn| {
            require(txn, &name)?;
            catalog::remove(txn, &name)?;
            peers::publish(txn, &project, Change::RemovedNotification(name))?;
            Ok(Response::new(Empty {}))
        };
        self.service.write(delete).await
    }

    async fn test_notification(&self, request: Request<TestNotificationRequest>) -> Reply<Delivery> {
        let (caller, TestNotificationRequest { name }) = Caller::of(request)?;
        permitted(&caller, Scope::Write, &name)?;
        let mut delivery = Delivery {
            notification: name.clone(),
            r#type: NotificationType::Test.into(),
            state: State::Delivered.into(),
            attempt_count: 1,
            create_time: Some(time::now()),
            ..Delivery::default()
        };
        let count = move |service: &Service, txn: &mut Txn| {
            let (stored, mut window) = (require(txn, &name)?, queue::window(service, txn, &name)?);
            if window.tests >= MAX_TESTS_PER_HOUR {
                let problem = format!("a notification may be tested {MAX_TESTS_PER_HOUR} times in an hour");
                return Err(Status::resource_exhausted(problem));
            }
            window.tests += 1;
            txn.put(window_key(&name)?, &window);
            Ok(stored)
        };
        let stored = self.service.write(count).await?;
        if let AttemptResult::Failed(failure) = self.attempt(&stored, &delivery).await {
            delivery.set_state(State::Failed);
            delivery.last_error = failure.message;
        }
        Ok(Response::new(Delivery { last_attempt_time: Some(time::now()), ..delivery }))
    }

    async fn list_deliveries(
        &self,
        request: Request<ListDeliveriesRequest>,
    ) -> Reply<ListDeliveriesResponse> {
        let (caller, request) = Caller::of(request)?;
        let (programs, store) = (Programs::parse(&request.parent)?, self.service.store.clone());
        caller.authorize(Scope::Read, programs.project())?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let mut names: Vec<_> = all(&store, programs.project())?.into_iter().map(|it| it.name).collect();
        if !request.notification.is_empty() {
            names.retain(|name| *name == request.notification);
            if names.is_empty() && store.replica().is_first() {
                return Err(not_found("notification", &request.notification));
            }
        }
        blocking(move || {
            let mut all = status::deliveries(&store, &programs)?;
            all.retain(|it| {
                names.contains(&it.notification) && !(request.failed && it.last_error.is_empty())
            });
            let total_size = all.len() as u64;
            let (deliveries, next_page_token) = page.cut_with(all, |it| with_signature(&store, it))?;
            Ok(Response::new(ListDeliveriesResponse { deliveries, next_page_token, total_size }))
        })
        .await
    }

    async fn retry_delivery(&self, request: Request<RetryDeliveryRequest>) -> Reply<Delivery> {
        let (caller, RetryDeliveryRequest { name }) = Caller::of(request)?;
        let (programs, id) = Programs::parse_child(&name, DELIVERIES)?;
        caller.authorize(Scope::Write, programs.project())?;
        let store = self.service.store.clone();
        let candidates = blocking(move || status::deliveries(&store, &programs)).await?;
        let found = candidates.into_iter().find(|it| id_of(&it.name) == id);
        let key = delivery_key(DELIVERIES, &found.ok_or_else(|| not_found("delivery", &name))?.name)?;
        let retry = move |service: &Service, txn: &mut Txn| {
            let load = |txn: &Txn| txn.get::<Delivery>(&key)?.ok_or_else(|| not_found("delivery", &name));
            let delivery = load(txn)?;
            require(txn, &delivery.notification)?;
            if [State::Failed, State::Pending].contains(&delivery.state()) {
                queue::wake(txn, &delivery.notification)?;
                queue::schedule(txn, Delivery { attempt_count: 0, ..delivery }, service.now())?;
            }
            Ok(Response::new(with_signature(txn, load(txn)?)?))
        };
        self.service.write(retry).await
    }
}

impl Notifier {
    /// A project's notifications, each with the status of this replica's deliveries.
    async fn notifications(&self, project: ProjectName) -> Result<Vec<Notification>> {
        let store = self.service.store.clone();
        blocking(move || {
            let notifications = all(&store, &project)?;
            let deliveries = status::deliveries(&store, &Programs::All(project))?;
            Ok(notifications.into_iter().map(|it| status::with_status(it, &deliveries)).collect())
        })
        .await
    }
}

/// A project's notifications, oldest first.
fn all(store: &Store, project: &ProjectName) -> Result<Vec<Notification>> {
    let all = store.scan(&catalog::table(project)).map(|entry| Ok(catalog::public(&entry?.1)));
    let mut all = all.collect::<Result<Vec<_>>>()?;
    all.sort_by_key(|it| newest_first(it.create_time).0);
    Ok(all)
}

/// Checks that the caller may use a notification, and returns its project.
fn permitted(caller: &Caller, scope: Scope, name: &str) -> Result<ProjectName, Status> {
    let (project, _) = ProjectName::parse_child(name, NOTIFICATIONS)?;
    caller.authorize(scope, &project).map(|()| project)
}

fn require(txn: &Txn, name: &str) -> Result<StoredNotification, Status> {
    catalog::find(txn, name)?.ok_or_else(|| not_found("notification", name))
}

fn with_signature(store: &impl Read, delivery: Delivery) -> Result<Delivery> {
    let Some(id) = parse_bucket_id(&id_of(&delivery.bucket)) else { return Ok(delivery) };
    let program = ProgramName::of(&delivery.bucket)?;
    let mut bucket = Bucket::load(store, &program, id)?;
    if let Some(survivor) = bucket.as_ref().and_then(|bucket| bucket.merged_into) {
        bucket = Bucket::load(store, &program, survivor)?;
    }
    Ok(Delivery {
        signature: bucket.map(|bucket| bucket.record.title.signature).unwrap_or_default(),
        ..delivery
    })
}
