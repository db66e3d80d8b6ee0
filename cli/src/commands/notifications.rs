//! `inquest notifications`: manages where a project's notifications are sent, and shows their deliveries.

use anyhow::{Result, ensure};
use inquest_client::{all_pages, json::enum_word};
use inquest_platform::outbound::SigningKey;
use inquest_proto::{
    names::id_of,
    v1::{
        CreateNotificationRequest, DeleteNotificationRequest, Delivery, GetNotificationRequest,
        ListDeliveriesRequest, ListNotificationsRequest, Notification, NotificationFilter, NotificationType,
        RetryDeliveryRequest, TestNotificationRequest, delivery, notification,
        notification_service_client::NotificationServiceClient,
    },
};
use serde_json::json;

use crate::{
    args::{ServerArgs, values},
    output::{self, Output, Table, note, plain},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Create a notification, which sends new buckets, regressions, spikes and verdicts to a webhook, Slack, email or
    /// an issue tracker
    Create(Create),
    /// List the project's notifications, and show which are failing
    List,
    /// Show a notification, with its last error
    Show {
        /// The notification's id or full name
        notification: String,
    },
    /// Send a test message now. For GitHub and GitLab, check that the issues can be read
    Test {
        /// The notification's id or full name
        notification: String,
    },
    /// Delete a notification, and drop its pending messages
    Delete {
        /// The notification's id or full name
        notification: String,
    },
    /// List the last week's deliveries, newest first
    Deliveries {
        /// Only this notification's deliveries
        notification: Option<String>,
        /// Only deliveries whose latest attempt failed
        #[arg(long)]
        failed: bool,
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// Retry a failed or pending delivery now
    Retry {
        /// The delivery's id or full name
        delivery: String,
    },
}

#[derive(clap::Args)]
struct Create {
    /// The webhook's URL, or the web address of a repository on GitHub or GitLab. The server's --webhook-hosts must
    /// include its host, which is `api.github.com` for github.com
    #[arg(
        long,
        env = "INQUEST_NOTIFICATION_URL",
        hide_env_values = true,
        required_unless_present = "recipients"
    )]
    url: Option<String>,
    /// Send email to this address, instead of posting to a URL. May be repeated up to 20 times
    #[arg(long = "email", value_name = "ADDRESS", value_delimiter = ',', conflicts_with = "url")]
    recipients: Vec<String>,
    /// The format of the messages [default: `email` with --email; inferred for hooks.slack.com, github.com and
    /// gitlab.com; otherwise `webhook`]
    #[arg(long)]
    format: Option<Format>,
    /// A webhook's signing key, a GitHub token that may write issues, or a GitLab token with the scope `api` [default:
    /// for a webhook, a new key that is printed once]
    #[arg(long, env = "INQUEST_NOTIFICATION_SECRET", hide_env_values = true)]
    secret: Option<String>,
    /// Only this program's buckets. May be repeated
    #[arg(long = "program", value_name = "NAME")]
    programs: Vec<String>,
    /// Only events in this environment. May be repeated
    #[arg(long = "environment", value_name = "NAME")]
    environments: Vec<String>,
    /// Only buckets that CODEOWNERS assigns to this team or person. May be repeated
    #[arg(long = "owner", value_name = "NAME")]
    owners: Vec<String>,
    /// Only these types of event, separated by commas
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<Type>,
    /// Send at most this many messages per hour. One digest then summarizes the rest [default: 30]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    per_hour: Option<u32>,
    /// What the notification is for
    #[arg(long)]
    description: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Signed JSON
    Webhook,
    /// A message for Slack's incoming webhooks
    Slack,
    /// Plain-text email
    Email,
    /// One GitHub issue for each bucket
    Github,
    /// One GitLab issue for each bucket
    Gitlab,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Type {
    New,
    Regression,
    Spike,
    Verdict,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let (mut service, parent) = (client.service(NotificationServiceClient::new), client.project.to_string());
    let name_of = |id: String| if id.contains('/') { id } else { client.project.child("notifications", &id) };
    match args.verb {
        Verb::Create(create) => {
            let mut notification = Notification::from(create);
            let key = notification.needs_signing_key().then(SigningKey::generate);
            notification.secret = key.clone().unwrap_or(notification.secret);
            let request =
                CreateNotificationRequest { parent, notification: Some(notification), ..Default::default() };
            let created = service.create_notification(request).await?.into_inner();
            // The server never returns a secret, so only a key that was generated here is printed.
            let created = Notification { secret: key.unwrap_or_default(), ..created };
            note(format!("Try it with `inquest notifications test {}`.", id_of(&created.name)));
            out.show(&created, || describe(&created))
        }
        Verb::List => {
            let list = service.list_notifications(ListNotificationsRequest { parent }).await?.into_inner();
            out.show(&list, || match list.notifications.is_empty() {
                true => "There is no notification. `inquest notifications create --url URL` creates one."
                    .to_owned(),
                false => table(&list.notifications).to_string(),
            })
        }
        Verb::Show { notification } => {
            let request = GetNotificationRequest { name: name_of(notification) };
            let notification = service.get_notification(request).await?.into_inner();
            out.show(&notification, || describe(&notification))
        }
        Verb::Test { notification } => {
            let request = TestNotificationRequest { name: name_of(notification) };
            let test = service.test_notification(request).await?.into_inner();
            ensure!(test.state() == delivery::State::Delivered, "the test failed: {}", test.last_error);
            out.show(&test, || "The test succeeded.")
        }
        Verb::Delete { notification } => {
            let name = name_of(notification);
            service.delete_notification(DeleteNotificationRequest { name: name.clone() }).await?;
            out.show(&json!({ "name": name }), || format!("Deleted {}.", plain(&id_of(&name))))
        }
        Verb::Deliveries { notification, failed, limit } => {
            let (parent, notification) = (client.programs(None)?.to_string(), notification.map(name_of));
            let request = ListDeliveriesRequest {
                parent,
                notification: notification.unwrap_or_default(),
                failed,
                ..Default::default()
            };
            let deliveries = all_pages(limit, async |page_size, page_token| {
                let request = ListDeliveriesRequest { page_size, page_token, ..request.clone() };
                let page = service.list_deliveries(request).await?.into_inner();
                Ok((page.deliveries, page.next_page_token))
            })
            .await?;
            out.show(&json!({ "deliveries": deliveries }), || match deliveries.is_empty() {
                true => "There is no such delivery.".to_owned(),
                false => delivery_table(&deliveries).to_string(),
            })
        }
        Verb::Retry { delivery } => {
            let request = RetryDeliveryRequest { name: client.name(None, "deliveries", &delivery)? };
            let delivery = service.retry_delivery(request).await?.into_inner();
            out.show(&delivery, || match delivery.state() {
                delivery::State::Pending => "It is being tried again.".to_owned(),
                state => format!("It was {} already.", enum_word(state.as_str_name())),
            })
        }
    }
}

impl From<Create> for Notification {
    fn from(create: Create) -> Self {
        let Create { programs, environments, owners, recipients, .. } = create;
        let format = create.format.map_or(notification::Format::Unspecified, |format| match format {
            Format::Webhook => notification::Format::Webhook,
            Format::Slack => notification::Format::Slack,
            Format::Email => notification::Format::Email,
            Format::Github => notification::Format::Github,
            Format::Gitlab => notification::Format::Gitlab,
        });
        let types = create.types.into_iter().map(|kind| match kind {
            Type::New => NotificationType::New as i32,
            Type::Regression => NotificationType::Regression as i32,
            Type::Spike => NotificationType::Spike as i32,
            Type::Verdict => NotificationType::Verdict as i32,
        });
        Self {
            format: format.into(),
            uri: create.url.unwrap_or_default(),
            secret: create.secret.unwrap_or_default(),
            recipients,
            filter: Some(NotificationFilter { programs, environments, owners, types: types.collect() }),
            messages_per_hour: create.per_hour.unwrap_or_default(),
            description: create.description.unwrap_or_default(),
            ..Self::default()
        }
    }
}

fn describe(notification: &Notification) -> String {
    let status = notification.status.clone().unwrap_or_default();
    let remark =
        |text: &str, remark: &str| if text.is_empty() { String::new() } else { format!("{text} ({remark})") };
    let counts = format!(
        "{} pending, {} failed, {} left out",
        status.pending_count, status.failed_count, status.left_out_count
    );
    let rows = [
        ("Notification", id_of(&notification.name)),
        ("Description", notification.description.clone()),
        ("Format", enum_word(notification.format().as_str_name())),
        ("Destination", notification.destination.clone()),
        ("Sends", notification.filter.clone().unwrap_or_default().summary()),
        ("Limit", format!("{} an hour", notification.messages_per_hour)),
        ("State", format!("{}; {counts}", enum_word(status.state().as_str_name()))),
        ("Last delivery", output::time(status.last_delivery_time)),
        ("Last error", remark(&status.last_error, &output::time(status.last_error_time))),
        ("Signing key", remark(&notification.secret, "it cannot be shown again")),
    ];
    let rows = rows.iter().filter(|(_, value)| !value.is_empty());
    rows.map(|(title, value)| format!("{title:<14} {}", plain(value))).collect::<Vec<_>>().join("\n")
}

fn table(notifications: &[Notification]) -> Table {
    let mut table =
        Table::new(["id", "format", "destination", "sends", "state", "pending", "failed", "last error"]);
    for notification in notifications {
        let status = notification.status.clone().unwrap_or_default();
        table.row([
            &id_of(&notification.name),
            &enum_word(notification.format().as_str_name()),
            &notification.destination,
            &notification.filter.clone().unwrap_or_default().summary(),
            &enum_word(status.state().as_str_name()),
            &status.pending_count,
            &status.failed_count,
            &status.last_error,
        ]);
    }
    table
}

fn delivery_table(deliveries: &[Delivery]) -> Table {
    let mut table =
        Table::new(["id", "notification", "created", "type", "about", "state", "attempts", "result"]);
    for delivery in deliveries {
        let about = delivery
            .left_out
            .map_or_else(|| delivery.signature.clone(), |it| format!("{} left out", it.total()));
        let next =
            delivery.next_attempt_time.map(|time| format!("next attempt at {}", output::time(Some(time))));
        let result = [delivery.last_error.as_str(), &delivery.issue_uri, next.as_deref().unwrap_or_default()];
        table.row([
            &id_of(&delivery.name),
            &id_of(&delivery.notification),
            &output::time(delivery.create_time),
            &delivery.r#type().word(),
            &about,
            &enum_word(delivery.state().as_str_name()),
            &delivery.attempt_count,
            &result.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; "),
        ]);
    }
    table
}
