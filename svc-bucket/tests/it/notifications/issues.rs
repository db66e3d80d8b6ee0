//! Tests of issues, against fakes of GitHub and GitLab that reject what the real APIs would reject.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use inquest_proto::v1::{delivery::State, event::Data, notification::Format, *};
use inquest_tests::{Listener, Received};
use serde_json::{Value, json};

use super::{change, config, only};
use crate::{Service, report};

const TOKEN: &str = "token-sesame";

#[derive(Default)]
struct Repository {
    /// Titles and texts, oldest first.
    issues: Vec<(String, String)>,
    /// Issues' numbers and the comments' texts.
    comments: Vec<(usize, String)>,
    /// Replaces the response to the next POST, which still takes effect.
    lost_answer: Option<&'static str>,
}

struct Tracker {
    format: Format,
    listener: Listener,
    repository: Arc<Mutex<Repository>>,
}

impl Tracker {
    fn start(format: Format) -> Self {
        let repository = Arc::<Mutex<Repository>>::default();
        let shared = repository.clone();
        let listener = Listener::start(move |request| {
            let mut repository = shared.lock().unwrap();
            let (status, body) = repository.answer(format, request);
            let lost = repository.lost_answer.take_if(|_| request.method == "POST");
            lost.map_or((status, body.to_string().into()), |status| (status, Vec::new()))
        });
        Self { format, listener, repository }
    }

    fn notification(&self, token: &str) -> Notification {
        let uri = format!("http://{}/acme/shop.git", self.listener.address);
        Notification { format: self.format.into(), uri, secret: token.into(), ..Default::default() }
    }

    fn page(&self, number: usize) -> String {
        let separator = if self.format == Format::Github { "" } else { "/-" };
        format!("http://{}/acme/shop{separator}/issues/{number}", self.listener.address)
    }

    /// The number of issues, and the issue of each comment.
    fn contents(&self) -> (usize, Vec<usize>) {
        let repository = self.repository.lock().unwrap();
        (repository.issues.len(), repository.comments.iter().map(|(number, _)| *number).collect())
    }
}

impl Repository {
    fn answer(&mut self, format: Format, request: &Received) -> (&'static str, Value) {
        let header = |name: &str| request.headers.get(name).map_or("", String::as_str);
        let (is_known, base, [text, number, comments]) = match format {
            Format::Github => (
                header("authorization") == format!("Bearer {TOKEN}")
                    && header("accept") == "application/vnd.github+json"
                    && header("x-github-api-version") == "2022-11-28"
                    && !header("user-agent").is_empty(),
                "/api/v3/repos/acme/shop/issues",
                ["body", "number", "comments"],
            ),
            _ => (
                header("private-token") == TOKEN,
                "/api/v4/projects/acme%2Fshop/issues",
                ["description", "iid", "notes"],
            ),
        };
        if !is_known {
            return ("401 Unauthorized", json!({ "message": "Bad credentials" }));
        }
        let is_json = header("content-type") == "application/json";
        let body: Value = serde_json::from_slice(&request.body).ok().filter(|_| is_json).unwrap_or_default();
        let field = |name: &str| body[name].as_str().unwrap_or_default().to_owned();
        // The id is global across repositories, so a client must not use it in a path.
        let shown = |at: usize, content: &str| json!({ "id": 9000 + at, number: at + 1, text: content });
        let rest = request.path.strip_prefix(base).unwrap_or("elsewhere");
        let commented = (1..=self.issues.len()).find(|issue| rest == format!("/{issue}/{comments}"));
        match (request.method.as_str(), rest, commented) {
            ("GET", "?state=all&per_page=100", _) => {
                ("200 OK", self.issues.iter().enumerate().rev().map(|(at, (_, it))| shown(at, it)).collect())
            }
            ("POST", "", _) if (1..=255).contains(&field("title").chars().count()) => {
                self.issues.push((field("title"), field(text)));
                ("201 Created", shown(self.issues.len() - 1, &field(text)))
            }
            ("POST", _, Some(issue)) if !field("body").is_empty() => {
                self.comments.push((issue, field("body")));
                ("201 Created", json!({ "id": 1 }))
            }
            _ => ("422 Unprocessable Entity", json!({ "message": "Validation Failed" })),
        }
    }
}

#[tokio::test]
async fn a_bucket_gets_one_linked_issue_and_the_issue_gets_the_verdict() {
    for tracker in [Format::Github, Format::Gitlab].map(Tracker::start) {
        let mut service = Service::start(config(&tracker.listener)).await;
        let notification =
            Notification { filter: only(NotificationType::New), ..tracker.notification(TOKEN) };
        let name = service.add(notification).await;
        assert_eq!((service.test(&name).await.state(), tracker.contents()), (State::Delivered, (0, vec![])));
        let bucket = service.submit_new(report("pay", "")).await;
        assert_eq!(service.attempted(&name, 1, 1).await.issue_uri, tracker.page(1));
        assert_eq!(service.bucket(&bucket.name).await.tickets, [tracker.page(1)]);

        service.solve().await;
        assert_eq!(service.attempted(&name, 2, 1).await.issue_uri, tracker.page(1));
        assert_eq!(tracker.contents(), (1, vec![1]));
        let Repository { issues, comments, .. } = std::mem::take(&mut *tracker.repository.lock().unwrap());
        assert_eq!(issues[0].0, format!("till: {}", bucket.signature));
        assert!(issues[0].1.contains(&format!("[Open in Inquest](<{}>)", bucket.console_uri)), "{issues:?}");
        let commit = "\n- **Verified commit:** `0123456789` \
                      `Fix 'x' <!channel> @all & [a](http://b) #1 /close Bcc: eve@example.com` by `Zoë`\n";
        assert!(comments[0].1.contains(commit), "{comments:?}");

        let refused = service.add(tracker.notification("wrong")).await;
        assert!(service.test(&refused).await.last_error.ends_with("status 401: Bad credentials"));
    }
}

#[tokio::test]
async fn a_lost_answer_or_a_second_notification_opens_no_second_issue() {
    for tracker in [Format::Github, Format::Gitlab].map(Tracker::start) {
        let config = config(&tracker.listener);
        let mut service = Service::start(config.clone()).await;
        service.add(tracker.notification(TOKEN)).await;
        service.add(tracker.notification(TOKEN)).await;
        tracker.repository.lock().unwrap().lost_answer = Some("502 Bad Gateway");
        let program = "@all".repeat(30);
        let bucket = service.submit_new(Report { program, ..report(&"pay".repeat(20), "") }).await;
        service.attempted("", 1, 1).await;
        config.clock.advance(Duration::from_secs(60));
        assert_eq!(service.attempted("", 1, 2).await.issue_uri, tracker.page(1));
        assert_eq!(tracker.contents(), (1, vec![]));
        assert!(!tracker.repository.lock().unwrap().issues[0].0.contains("@all"));
        assert_eq!(service.bucket(&bucket.name).await.tickets, [tracker.page(1)]);
    }
}

#[tokio::test]
async fn events_go_to_the_issue_of_a_merged_bucket_or_to_one_that_a_person_linked() {
    let tracker = Tracker::start(Format::Github);
    tracker.repository.lock().unwrap().issues.push(("Written by hand".into(), String::new()));
    let mut service = Service::start(config(&tracker.listener)).await;
    let name = service
        .add(Notification { filter: only(NotificationType::Spike), ..tracker.notification(TOKEN) })
        .await;
    let mut buckets = Vec::new();
    for function in ["linked", "merged", "heir"] {
        buckets.push(service.submit_new(report(function, "")).await);
    }
    let link =
        LinkTicketRequest { name: buckets[0].name.clone(), ticket: tracker.page(1), ..Default::default() };
    service.buckets().link_ticket(link).await.unwrap();
    for (count, bucket) in (1..).zip(&buckets) {
        if count == 3 {
            let merge = MergeBucketsRequest {
                name: bucket.name.clone(),
                others: vec![buckets[1].name.clone()],
                ..Default::default()
            };
            service.buckets().merge_buckets(merge).await.unwrap();
        }
        service.publish(Data::BucketSpiking(change(bucket, 1, ""))).await;
        service.attempted(&name, count, 1).await;
    }
    assert_eq!(tracker.contents(), (2, vec![1, 2]));
}
