//! The settings page for notifications, with the deliveries that have failed.

use axum::response::{IntoResponse, Redirect, Response};
use inquest_platform::{ids, outbound::SigningKey};
use inquest_proto::{
    names::{Programs, id_of},
    v1::{
        CreateNotificationRequest, DeleteNotificationRequest, Delivery, ListDeliveriesRequest,
        ListDeliveriesResponse, ListNotificationsRequest, Notification, NotificationFilter, NotificationType,
        RetryDeliveryRequest, TestNotificationRequest, delivery, notification::Format,
        notification_service_client::NotificationServiceClient, notification_status::State,
    },
};
use maud::{Markup, html};

use crate::{
    components,
    context::RequestContext,
    error::{PageError, PageResult},
    fields::Fields,
    formatting::{ago, badge, counted, enum_word, number, sentence},
    urls::page_of,
};

const FORMATS: [(Format, &str); 5] = [
    (Format::Slack, "Slack"),
    (Format::Webhook, "Signed webhook"),
    (Format::Email, "Email"),
    (Format::Github, "GitHub issues"),
    (Format::Gitlab, "GitLab issues"),
];

pub(crate) async fn show(ctx: RequestContext) -> PageResult {
    page(&ctx, html! {}, &Fields::default()).await
}

pub(crate) async fn submit(ctx: RequestContext, form: Fields) -> PageResult<Response> {
    let (mut service, name) = (ctx.service(NotificationServiceClient::new), form.get("name").to_owned());
    let notice = match form.get("do") {
        "create" => match create(&ctx, &form).await {
            Ok(None) => None,
            Ok(Some(key)) => Some(html! {
                section.card role="status" {
                    h2 { "The webhook's signing key" }
                    (components::copyable(&key))
                    p.muted { "Give it to the receiver, which checks each message with it. It cannot be shown again." }
                }
            }),
            // Show the form again as it was filled in, with the error above it.
            Err(PageError::Failed(code, cause)) => {
                return Ok((code, page(&ctx, components::warning(&cause), &form).await?).into_response());
            }
            Err(problem) => return Err(problem),
        },
        "test" => {
            let test = service.test_notification(TestNotificationRequest { name }).await?.into_inner();
            Some(match test.state() {
                delivery::State::Delivered => {
                    html! { .notice.good role="status" { "The test succeeded." } }
                }
                _ => components::warning(&format!("the test failed: {}", test.last_error)),
            })
        }
        "delete" => service.delete_notification(DeleteNotificationRequest { name }).await.map(|_| None)?,
        "retry" => service.retry_delivery(RetryDeliveryRequest { name }).await.map(|_| None)?,
        _ => return Err(PageError::unknown_action()),
    };
    Ok(match notice {
        Some(notice) => page(&ctx, notice, &Fields::default()).await?.into_response(),
        None => Redirect::to(&format!("/{}", ctx.path)).into_response(),
    })
}

/// Creates the notification, and returns its signing key if a key was generated.
async fn create(ctx: &RequestContext, form: &Fields) -> PageResult<Option<String>> {
    let format = Format::from_str_name(form.get("format")).unwrap_or_default();
    let mut types: Vec<i32> = form
        .all("type")
        .iter()
        .filter_map(|name| NotificationType::from_str_name(name))
        .map(i32::from)
        .collect();
    if types.is_empty() {
        return Err(PageError::bad_request("choose at least one type of event"));
    } else if types.len() == NotificationType::SELECTABLE.len() {
        types.clear();
    }
    let [programs, environments, owners] = ["programs", "environments", "owners"].map(|name| form.list(name));
    let mut notification = Notification {
        format: format.into(),
        secret: form.get("secret").to_owned(),
        filter: Some(NotificationFilter { programs, environments, owners, types }),
        messages_per_hour: match form.get("limit") {
            "" => 0,
            limit => limit.parse().map_err(|_| {
                PageError::bad_request("the number of messages per hour must be a whole number")
            })?,
        },
        description: form.get("description").to_owned(),
        ..Notification::default()
    };
    match format {
        Format::Email => notification.recipients = form.list("to"),
        _ => notification.uri = form.get("to").to_owned(),
    }
    let key = notification.needs_signing_key().then(SigningKey::generate);
    notification.secret = key.clone().unwrap_or(notification.secret);
    let (parent, request_id) = (ctx.project()?.to_string(), form.get("request_id").to_owned());
    // A reload submits the form again. The server then keeps the first key, so the new key must not be shown.
    let id = ids::for_request(&parent, &request_id);
    let is_repeat = list(ctx).await?.iter().any(|known| id_of(&known.name) == id);
    let request = CreateNotificationRequest { parent, notification: Some(notification), request_id };
    ctx.service(NotificationServiceClient::new).create_notification(request).await?;
    Ok(key.filter(|_| !is_repeat))
}

async fn list(ctx: &RequestContext) -> PageResult<Vec<Notification>> {
    let request = ListNotificationsRequest { parent: ctx.project()?.to_string() };
    Ok(ctx
        .service(NotificationServiceClient::new)
        .list_notifications(request)
        .await?
        .into_inner()
        .notifications)
}

async fn page(ctx: &RequestContext, notice: Markup, form: &Fields) -> PageResult {
    let (project, notifications) = (ctx.project()?, list(ctx).await?);
    let request = ListDeliveriesRequest {
        parent: Programs::All(project.clone()).to_string(),
        page_size: 10,
        page_token: ctx.query.get("page").to_owned(),
        failed: true,
        ..Default::default()
    };
    let failed = ctx.service(NotificationServiceClient::new).list_deliveries(request).await?.into_inner();
    let content = html! {
        p.muted { "Get notified of new bugs, regressions, spikes and verdicts, or have an issue opened for each bug." }
        (notice)
        section.card.flush aria-label="Notifications" {
            @if notifications.is_empty() { p.empty { "None yet, so nobody is notified when something breaks." } }
            @for notification in &notifications { (entry(notification)) }
        }
        @if failed.total_size > 0 { (failures(ctx, &failed, &notifications)) }
        .writing { (components::card("Add a notification", &new_form(form))) }
    };
    super::page(ctx, &content)
}

/// Returns a notification's display name.
fn title(notification: &Notification) -> &str {
    if notification.description.is_empty() { &notification.destination } else { &notification.description }
}

fn entry(notification: &Notification) -> Markup {
    let status = notification.status.clone().unwrap_or_default();
    let format =
        FORMATS.iter().find(|(format, _)| *format == notification.format()).map_or("", |(_, name)| name);
    let tone = match status.state() {
        State::Working => "good",
        State::Failing => "bad",
        State::Idle | State::Unspecified => "plain",
    };
    let counts = [
        (status.pending_count, "pending"),
        (status.failed_count, "failed"),
        (status.left_out_count, "left out"),
    ];
    html! {
        .entry {
            div {
                b { (title(notification)) } " " span.badge.(tone) { (enum_word(status.state().as_str_name())) }
                .sub { (format) @if !notification.description.is_empty() { " · " (notification.destination) } }
                .sub {
                    "Sends " (notification.filter.clone().unwrap_or_default().summary())
                    " · up to " (number(notification.messages_per_hour)) " an hour"
                    @if status.last_delivery_time.is_some() { " · last delivered " (ago(status.last_delivery_time)) }
                    @for (count, what) in counts { @if count > 0 { " · " (number(count)) " " (what) } }
                }
                @if status.state() == State::Failing { .sub.problem { (sentence(&status.last_error)) } }
            }
            form.writing method="post" {
                input type="hidden" name="name" value=(notification.name);
                button name="do" value="test" { "Test" }
                details {
                    summary.button.danger { "Delete" }
                    button.danger name="do" value="delete" { "Delete permanently" }
                }
            }
        }
    }
}

fn failures(ctx: &RequestContext, page: &ListDeliveriesResponse, notifications: &[Notification]) -> Markup {
    let receiver =
        |it: &Delivery| notifications.iter().find(|known| known.name == it.notification).map_or("", title);
    html! {
        h2 { "Failed deliveries" span.badge.bad { (number(page.total_size)) } }
        section.card.flush aria-label="Failed deliveries" {
            @for it in &page.deliveries {
                .entry {
                    div {
                        @if let Some(left_out) = it.left_out { b { (counted(left_out.total(), "message")) " left out" } }
                        @else if it.signature.is_empty() { b { "A bucket that is gone" } }
                        @else { a.strong href=(page_of(&it.bucket)) data-row { (it.signature) } }
                        " " (badge(&it.r#type().word()))
                        .sub {
                            "To " (receiver(it)) " · " (counted(it.attempt_count, "attempt")) ", the last " (ago(it.last_attempt_time))
                            @if it.next_attempt_time.is_some() { " · will be tried again" } @else { " · given up" }
                        }
                        .sub.problem { (sentence(&it.last_error)) }
                    }
                    form.writing method="post" {
                        input type="hidden" name="name" value=(it.name);
                        button name="do" value="retry" { "Retry now" }
                    }
                }
            }
        }
        p.actions { (components::pager(&ctx.query, &page.next_page_token)) }
    }
}

/// Renders the form for a new notification, filled in from a rejected `form` if there is one. The URL and the secret
/// are never sent back.
fn new_form(form: &Fields) -> Markup {
    let text = |caption, name, hint| html! { label { span { (caption) } input name=(name) value=(form.get(name)) placeholder=(hint); } };
    let is_ticked = |kind: NotificationType| {
        form.get("do").is_empty() || form.all("type").iter().any(|it| it == kind.as_str_name())
    };
    let types =
        NotificationType::SELECTABLE.into_iter().zip(["New bugs", "Regressions", "Spikes", "Verdicts"]);
    html! {
        form.stacked method="post" autocomplete="off" {
            (components::request_id())
            .pair.fields {
                (components::select("Format", "format", form.get("format"), FORMATS.map(|(format, name)| (format.as_str_name(), name))))
                (text("Description", "description", "Optional, such as #on-call"))
            }
            label {
                span { "The webhook's URL, the repository's address, or email addresses" }
                input name="to" required placeholder="https://hooks.slack.com/services/…";
            }
            label {
                span { "A token for GitHub or GitLab, or a webhook's signing key" }
                input name="secret" type="password" autocomplete="new-password" placeholder="A webhook without one gets a new key";
            }
            .ticks role="group" aria-label="Types of event" {
                @for (kind, name) in types {
                    label.tick { input type="checkbox" name="type" value=(kind.as_str_name()) checked[is_ticked(kind)]; (name) }
                }
            }
            .pair.fields {
                (text("Programs, separated by commas", "programs", "All"))
                (text("Environments", "environments", "All"))
                (text("Owners", "owners", "All"))
                label { span { "Messages an hour" } input name="limit" type="number" min="1" max="1000" value=(form.get("limit")) placeholder="30"; }
            }
            div { button.primary name="do" value="create" { "Add" } }
        }
    }
}
