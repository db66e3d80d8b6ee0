//! Tests of email, sent to a fake SMTP server.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};

use base64::{Engine, engine::general_purpose::STANDARD};
use inquest_bucket::{Config, MailServer};
use inquest_proto::v1::{delivery::State, *};

use super::only;
use crate::{Service, eventually, report};

/// The commands of the envelope, and then the lines of the message.
type Email = (Vec<String>, Vec<String>);

/// A service with a fake mail server. `query` is appended to the server's URL.
async fn start(query: &str) -> (Service, Receiver<Email>) {
    let (listener, (sender, emails)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let url = format!("smtp://me:sesame@{}{query}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| converse(&stream, &sender)));
    let mut config = Config::default();
    config.notifications.mail =
        Some(MailServer::new(&url, "Inquest <inquest@example.com>", vec!["example.com".into()]).unwrap());
    (Service::start(config).await, emails)
}

/// Accepts mail only after a login, and only with the commands in the order of RFC 5321. It offers no STARTTLS.
fn converse(mut stream: &TcpStream, emails: &Sender<Email>) {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let mut say = |text: &str| drop(write!(stream, "{text}\r\n"));
    let (login, mut is_logged_in) = (format!("AUTH PLAIN {}", STANDARD.encode("\0me\0sesame")), false);
    let mut envelope = Vec::new();
    say("220 ready");
    while let Some(line) = lines.next() {
        match (line.split([' ', ':']).next().unwrap(), envelope.len()) {
            ("EHLO", _) => say("250-hello\r\n250 AUTH PLAIN"),
            ("AUTH", _) if line == login => {
                is_logged_in = true;
                say("235 welcome");
            }
            ("RCPT", _) if line.contains("nobody@") => say("550 no such mailbox"),
            ("RCPT", _) if line.contains("busy@") => say("451 try again later"),
            ("MAIL", 0) | ("RCPT", 1..) if is_logged_in => {
                envelope.push(line);
                say("250 ok");
            }
            ("DATA", 2..) => {
                say("354 go on");
                let message = lines.by_ref().take_while(|line| line != ".").collect();
                let _ = emails.send((std::mem::take(&mut envelope), message));
                say("250 queued");
            }
            ("QUIT", _) => return say("221 bye"),
            _ => say("503 bad sequence of commands"),
        }
    }
}

fn to(addresses: &[&str]) -> Notification {
    Notification { recipients: addresses.iter().map(|it| (*it).to_owned()).collect(), ..Default::default() }
}

#[tokio::test]
async fn an_email_reaches_its_recipients_and_users_text_adds_no_header() {
    let (mut service, emails) = start("").await;
    service
        .add(Notification {
            filter: only(NotificationType::Verdict),
            ..to(&["a@example.com", "b@example.com"])
        })
        .await;
    service.solve().await;
    let (envelope, lines) = eventually(async || emails.try_recv().ok()).await;
    assert_eq!(
        envelope,
        ["MAIL FROM:<inquest@example.com>", "RCPT TO:<a@example.com>", "RCPT TO:<b@example.com>"]
    );
    for line in ["Auto-Submitted: auto-generated", "Affected: 3 users, 3 hits", "Line: price.c:7"] {
        assert!(lines.contains(&line.to_owned()), "{lines:#?}");
    }

    service.add(to(&["a@example.com"])).await;
    let mut hostile = crate::accepted(Report { program: "=?utf-8?q?x?=".into(), ..report("save", "") });
    hostile.trace.as_mut().unwrap().kind = "Oops\r\nBcc: eve".into();
    service.queue(hostile).await;
    let (envelope, lines) = eventually(async || emails.try_recv().ok()).await;
    let head = lines.split(String::is_empty).next().unwrap().join("\n").replace("\n ", " ");
    assert!(
        head.contains("\nSubject: New bug in = ?utf-8?q?x?=: Oops Bcc: eve in save from main\n"),
        "{head}"
    );
    assert!(envelope.len() == 2 && !head.contains("\nBcc"), "{head}");
}

#[tokio::test]
async fn the_server_s_refusals_are_told_apart_and_only_listed_domains_get_email() {
    let (mut service, _emails) = start("").await;
    let (gone, busy) =
        (service.add(to(&["nobody@example.com"])).await, service.add(to(&["busy@example.com"])).await);
    service.submit_new(report("pay", "")).await;
    for (name, state, cause) in
        [(gone, State::Failed, "no such mailbox"), (busy, State::Pending, "try again later")]
    {
        let delivery = service.attempted(&name, 1, 1).await;
        assert!(delivery.state() == state && delivery.last_error.contains(cause), "{delivery:?}");
    }
    for (address, cause) in
        [("a@example.org", "--mail-domains"), ("a@example.com\r\nDATA", "not an email address")]
    {
        assert!(service.try_to_add(to(&[address])).await.unwrap_err().message().contains(cause));
    }
}

#[tokio::test]
async fn nothing_is_sent_in_the_clear_when_tls_is_required() {
    let (service, emails) = start("?tls=required").await;
    let test = service.test(&service.add(to(&["a@example.com"])).await).await;
    assert!(test.last_error.contains("STARTTLS") && emails.try_recv().is_err(), "{test:?}");
}
