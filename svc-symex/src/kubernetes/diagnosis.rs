//! Determines from the status and events of Kubernetes why a Job's pod is not running.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};

/// A container that is waiting for one of these reasons will never start.
const PERMANENT_REASONS: [&str; 5] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "InvalidImageName",
    "RunContainerError",
];
const FAILED_PULLS: [&str; 2] = ["ErrImagePull", "ImagePullBackOff"];
const MAX_REASON_BYTES: usize = 1500;

#[derive(Debug, PartialEq)]
pub(super) struct PodProblem {
    pub(super) kind: ProblemKind,
    pub(super) reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ProblemKind {
    /// The problem may be temporary, for example until a node is added.
    Waiting,
    /// The kubelet retries the pull, but usually the image is missing or private.
    FailedPull,
    /// The pod was evicted or deleted, and another pod may succeed.
    Disrupted,
    /// Another pod would fail in the same way.
    Permanent,
}

/// `warning` is the last warning event of the pod, or of the Job if it has no pod.
pub(super) fn diagnose(job: Option<&Job>, pod: Option<&Pod>, warning: Option<&Event>) -> Option<PodProblem> {
    let Some(job) = job.filter(|job| job.metadata.deletion_timestamp.is_none()) else {
        return Some(PodProblem { kind: ProblemKind::Disrupted, reason: "its Job was deleted".into() });
    };
    let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let failure = conditions.into_iter().find(|it| it.type_.starts_with("Fail") && it.status == "True");
    if let Some(late) = failure.filter(|it| it.reason.as_deref() == Some("DeadlineExceeded")) {
        return problem(ProblemKind::Permanent, &late.reason, &late.message);
    }
    pod.and_then(of_pod)
        .or_else(|| {
            failure.map(|_| PodProblem { kind: ProblemKind::Disrupted, reason: "its pod was deleted".into() })
        })
        .or_else(|| warning.and_then(|it| problem(ProblemKind::Waiting, &it.reason, &it.message)))
}

fn of_pod(pod: &Pod) -> Option<PodProblem> {
    let status = pod.status.as_ref()?;
    let condition = |kind: &str, value: &str| {
        status.conditions.iter().flatten().find(|it| it.type_ == kind && it.status == value)
    };
    if let Some(disruption) = condition("DisruptionTarget", "True") {
        return problem(ProblemKind::Disrupted, &disruption.reason, &disruption.message);
    } else if pod.metadata.deletion_timestamp.is_some() {
        return Some(PodProblem { kind: ProblemKind::Disrupted, reason: "its pod was deleted".into() });
    } else if status.phase.as_deref() == Some("Failed") && status.reason.is_some() {
        return problem(ProblemKind::Permanent, &status.reason, &status.message);
    }
    let mut containers =
        [&status.init_container_statuses, &status.container_statuses].into_iter().flatten().flatten();
    containers.find_map(of_container).or_else(|| {
        let unscheduled = condition("PodScheduled", "False")?;
        problem(ProblemKind::Waiting, &unscheduled.reason, &unscheduled.message)
    })
}

fn of_container(container: &ContainerStatus) -> Option<PodProblem> {
    let state = container.state.as_ref()?;
    if let Some(end) = state.terminated.as_ref().filter(|end| end.exit_code != 0) {
        let message = format!(
            "{} ended with status {}. {}",
            container.name,
            end.exit_code,
            end.message.as_deref().unwrap_or_default()
        );
        return problem(ProblemKind::Permanent, &end.reason, &Some(message));
    }
    let waiting = state.waiting.as_ref()?;
    let kind = match waiting.reason.as_deref()? {
        reason if PERMANENT_REASONS.contains(&reason) => ProblemKind::Permanent,
        reason if FAILED_PULLS.contains(&reason) => ProblemKind::FailedPull,
        _ => return None,
    };
    problem(kind, &waiting.reason, &waiting.message)
}

fn problem(kind: ProblemKind, reason: &Option<String>, message: &Option<String>) -> Option<PodProblem> {
    let parts: Vec<_> =
        [reason, message].into_iter().flatten().map(|it| it.trim().trim_end_matches('.')).collect();
    let mut reason = parts.join(": ");
    reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
    Some(PodProblem { kind, reason })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn of(job: Value, pod: Value) -> Option<(ProblemKind, String)> {
        let (job, pod) =
            (from_value(json!({ "status": job })).unwrap(), from_value(json!({ "status": pod })).unwrap());
        diagnose(Some(&job), Some(&pod), None).map(|it| (it.kind, it.reason))
    }

    fn container(state: Value) -> Value {
        json!({ "containerStatuses": [{ "name": "runner", "state": state }] })
    }

    #[test]
    fn a_starting_pod_has_no_problem() {
        assert_eq!(of(json!({}), container(json!({ "waiting": { "reason": "PodInitializing" } }))), None);
    }

    #[test]
    fn an_exceeded_limit_is_permanent_and_a_drained_node_is_not() {
        let killed = container(json!({ "terminated": { "reason": "OOMKilled", "exitCode": 137 } }));
        let failed =
            |reason| json!({ "conditions": [{ "type": "Failed", "status": "True", "reason": reason }] });
        let out_of_memory = (ProblemKind::Permanent, "OOMKilled: runner ended with status 137".to_owned());
        assert_eq!(of(failed("BackoffLimitExceeded"), killed.clone()), Some(out_of_memory));
        assert_eq!(
            of(failed("DeadlineExceeded"), killed.clone()),
            Some((ProblemKind::Permanent, "DeadlineExceeded".into()))
        );
        let mut evicted = killed;
        evicted["conditions"] =
            json!([{ "type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI" }]);
        assert_eq!(of(json!({}), evicted), Some((ProblemKind::Disrupted, "EvictionByEvictionAPI".into())));
    }
}
