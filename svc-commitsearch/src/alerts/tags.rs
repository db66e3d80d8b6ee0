//! The meaning of an alert's tags, which Alertmanager and the API call `labels`.

use inquest_proto::v1::Alert;

/// The first of these tags whose value is a registered program names the alert's program. `RING_TAGS` are used in the
/// same way to find the ring.
pub(super) const PROGRAM_TAGS: [&str; 5] = ["program", "service", "app", "application", "job"];
pub(super) const RING_TAGS: [&str; 4] = ["ring", "environment", "env", "stage"];
/// Tags that describe where an alert fired or how it is routed, and not its cause.
const ROUTING_TAGS: [&str; 9] =
    ["severity", "instance", "pod", "node", "namespace", "cluster", "team", "prometheus", "version"];

/// The text of an alert that commits are searched for.
pub(super) fn symptom(alert: &Alert) -> String {
    let is_routing_tag = |name: &str| [&PROGRAM_TAGS[..], &RING_TAGS, &ROUTING_TAGS].concat().contains(&name);
    let mut labels: Vec<_> =
        alert.labels.iter().filter(|(name, _)| !is_routing_tag(name) && *name != "alertname").collect();
    let mut annotations: Vec<_> =
        alert.annotations.iter().filter(|(name, _)| !name.to_lowercase().ends_with("url")).collect();
    labels.sort();
    annotations.sort_by_key(|(name, _)| (*name != "summary", *name));
    let values = annotations.into_iter().chain(labels).map(|(_, value)| value.as_str());
    [alert.title.as_str()].into_iter().chain(values).collect::<Vec<_>>().join("\n")
}
