//! Sends a message as plain-text email through the operator's SMTP server.

use inquest_platform::outbound::Failure;
use inquest_platform::{blocking, failed_precondition, ids, invalid_field};
use inquest_proto::v1::NotificationMessage;
use lettre::message::Message;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::{Address, Transport};
use tonic::Status;

use super::fields::RECIPIENTS_FIELD;
use crate::notifications::MailServer;
use crate::notifications::wording::{Wording, one_line};

const MAX_RECIPIENTS: usize = 20;

pub(in crate::notifications) struct Recipients {
    server: MailServer,
    addresses: Vec<Address>,
}

impl Recipients {
    pub(super) fn new(server: Option<&MailServer>, given: &[String]) -> Result<Self, Status> {
        if !(1..=MAX_RECIPIENTS).contains(&given.len()) {
            return Err(invalid_field(RECIPIENTS_FIELD, format!("must be 1 to {MAX_RECIPIENTS} addresses")));
        }
        let parse = |text: &String| {
            let address = text.trim().parse::<Address>().ok().filter(|_| !text.contains(char::is_control));
            address
                .ok_or_else(|| invalid_field(RECIPIENTS_FIELD, format!("{text:?} is not an email address")))
        };
        let addresses = given.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let server = server.cloned().ok_or_else(|| {
            failed_precondition(
                "NO_MAIL_SERVER",
                "the server cannot send email; its operator must set a mail server with --smtp-url",
            )
        })?;
        let is_listed =
            |domain| server.domains.iter().any(|listed| listed.trim().eq_ignore_ascii_case(domain));
        match addresses.iter().map(Address::domain).find(|it| !server.domains.is_empty() && !is_listed(it)) {
            Some(domain) => Err(failed_precondition(
                "MAIL_DOMAIN_NOT_LISTED",
                format!(
                    "the server may not send email to {domain}; its operator lists domains with --mail-domains"
                ),
            )),
            None => Ok(Self { server, addresses }),
        }
    }

    pub(super) fn addresses(&self) -> String {
        self.addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(", ")
    }

    pub(super) async fn send(self, message: &NotificationMessage) -> Result<(), Failure> {
        let email = self
            .email(message)
            .map_err(|error| Failure::permanent(format!("the email cannot be written: {error}")))?;
        blocking(move || self.server.transport.send(&email)).await.map(drop).map_err(|error| Failure {
            is_retryable: !error.is_permanent(),
            ..Failure::permanent(format!(
                "the mail server rejected the email: {}",
                one_line(&error.to_string())
            ))
        })
    }

    fn email(&self, message: &NotificationMessage) -> Result<Message, lettre::error::Error> {
        // A mail client would decode a MIME encoded word in the subject, and show different text from what was sent.
        let subject = Wording::of(message, |text| text.replace("=?", "= ?")).title;
        let Wording { title, facts } = Wording::of(message, str::to_owned);
        let facts: String =
            facts.iter().flat_map(|(name, value)| [name, ": ", value.as_str(), "\n"]).collect();
        let message_id = |id: &str| format!("<{id}@{}>", self.server.from.email.domain());
        let mut email = Message::builder()
            .from(self.server.from.clone())
            .subject(subject)
            .message_id(Some(message_id(&message.id)))
            .raw_header(HeaderValue::new(
                HeaderName::new_from_ascii_str("Auto-Submitted"),
                "auto-generated".into(),
            ))
            .header(ContentType::TEXT_PLAIN);
        // This puts all email about a bucket into one thread.
        if let Some(bucket) = &message.bucket {
            email = email.references(message_id(&ids::derived(&[&bucket.name])));
        }
        let email = self.addresses.iter().fold(email, |email, address| email.to(address.clone().into()));
        email.body(format!("{title}\n\n{facts}\n{}\n", message.console_uri))
    }
}
