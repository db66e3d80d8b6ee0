//! Builds the specification of the Kubernetes Job that runs a runner.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, EmptyDirVolumeSource, EnvVar, PodSecurityContext, PodTemplateSpec,
    ResourceRequirements, SeccompProfile, SecurityContext, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::ObjectMeta;
use serde_json::Value;

/// The user id in Inquest's own images.
const USER: i64 = 65532;
/// The directory in Inquest's image that holds the runner with its loader and libraries, so that it can start in any
/// other image.
const RUNNER_SOURCE: &str = "/usr/local/lib/inquest-runner/.";
const RUNNER_DIRECTORY: &str = "/inquest";
const COMMAND: [&str; 7] = [
    "/inquest/tini",
    "--",
    "/inquest/ld.so",
    "--library-path",
    RUNNER_DIRECTORY,
    "/inquest/inquest",
    "runner",
];
/// The default resources, for values that the template does not set.
const REQUESTS: [(&str, &str); 2] = [("cpu", "250m"), ("memory", "512Mi")];
const LIMITS: [(&str, &str); 3] = [("cpu", "2"), ("memory", "8Gi"), ("ephemeral-storage", "20Gi")];
/// How long a finished Job is kept so that its status can be read. Kubernetes then deletes it, even if symex is down.
const SECONDS_AFTER_END: i32 = 60;

/// The settings that differ between Jobs.
pub(super) struct JobParameters {
    pub(super) labels: BTreeMap<String, String>,
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) image: String,
    pub(super) variables: Vec<(&'static str, String)>,
    pub(super) lifetime: Duration,
}

/// Builds a Job. The template chooses the pod's node, resources, volumes and user, but cannot weaken the settings of
/// the `restricted` Pod Security Standard.
pub(super) fn job(
    name: String,
    template: &PodTemplateSpec,
    runner_image: &str,
    parameters: &JobParameters,
) -> Job {
    let mut pod = template.spec.clone().unwrap_or_default();
    let mut main = pod.containers.first().cloned().unwrap_or_default();
    main.resources = Some(with_defaults(main.resources.unwrap_or_default()));
    main.termination_message_policy = Some("FallbackToLogsOnError".into());
    main.security_context = Some(SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".into()]) }),
        ..SecurityContext::default()
    });
    let copier = Container {
        name: "copy-runner".into(),
        image: Some(runner_image.into()),
        command: Some(["cp", "-RL", RUNNER_SOURCE, RUNNER_DIRECTORY].map(String::from).into()),
        volume_mounts: Some(vec![mount("inquest-runner", RUNNER_DIRECTORY, false)]),
        env: None,
        env_from: None,
        ..main.clone()
    };
    let variables =
        parameters.variables.iter().map(|(name, value)| (*name, value.as_str())).chain([("TMPDIR", "/tmp")]);
    let variable = |(name, value): (&str, &str)| EnvVar {
        name: name.into(),
        value: Some(value.into()),
        value_from: None,
    };
    main.env.get_or_insert_default().extend(variables.map(variable));
    let mounts = [mount("inquest-runner", RUNNER_DIRECTORY, true), mount("inquest-scratch", "/tmp", false)];
    pod.volumes.get_or_insert_default().extend(mounts.iter().map(|mount| Volume {
        name: mount.name.clone(),
        empty_dir: Some(EmptyDirVolumeSource::default()),
        ..Volume::default()
    }));
    main.volume_mounts.get_or_insert_default().extend(mounts);
    let command = Some(COMMAND.map(String::from).into());
    pod.containers = vec![Container {
        name: "runner".into(),
        image: Some(parameters.image.clone()),
        command,
        args: None,
        ..main
    }];
    pod.init_containers = Some(vec![copier]);

    let given = pod.security_context.unwrap_or_default();
    let confined = SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None };
    pod.security_context = Some(PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: given.run_as_user.or(Some(USER)),
        run_as_group: given.run_as_group.or(Some(USER)),
        seccomp_profile: given.seccomp_profile.filter(|it| it.type_ == "Localhost").or(Some(confined)),
        ..given
    });
    pod.automount_service_account_token = Some(false);
    pod.enable_service_links = Some(false);
    pod.restart_policy = Some("Never".into());
    pod.termination_grace_period_seconds = Some(2);

    let mut metadata = template.metadata.clone().unwrap_or_default();
    metadata.labels.get_or_insert_default().extend(parameters.labels.clone());
    metadata.annotations.get_or_insert_default().extend(parameters.annotations.clone());
    Job {
        metadata: ObjectMeta { name: Some(name), ..metadata.clone() },
        spec: Some(JobSpec {
            backoff_limit: Some(0),
            // A replacement pod could not use the token, and would not count against any quota.
            pod_replacement_policy: Some("Failed".into()),
            active_deadline_seconds: Some(parameters.lifetime.as_secs() as i64),
            ttl_seconds_after_finished: Some(SECONDS_AFTER_END),
            template: PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) },
            ..JobSpec::default()
        }),
        status: None,
    }
}

fn mount(name: &str, path: &str, is_read_only: bool) -> VolumeMount {
    VolumeMount {
        name: name.into(),
        mount_path: path.into(),
        read_only: Some(is_read_only),
        ..VolumeMount::default()
    }
}

fn with_defaults(mut resources: ResourceRequirements) -> ResourceRequirements {
    // A default request could exceed a limit that the template sets.
    if resources.limits.is_none() {
        resources
            .requests
            .get_or_insert_with(|| REQUESTS.map(|(name, it)| (name.into(), Quantity(it.into()))).into());
    }
    for (name, limit) in LIMITS {
        resources.limits.get_or_insert_default().entry(name.into()).or_insert(Quantity(limit.into()));
    }
    // Without a request, the scheduler would reserve the whole limit.
    resources
        .requests
        .get_or_insert_default()
        .entry("ephemeral-storage".into())
        .or_insert(Quantity("0".into()));
    resources
}

/// Parses a pod template. Unknown keys are rejected, since a typing error would silently drop a setting.
pub(super) fn template(json: &str) -> Result<PodTemplateSpec, String> {
    let template: PodTemplateSpec = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let given = serde_json::from_str(json).map_err(|error| error.to_string())?;
    match lost_key(&given, &serde_json::json!(template)) {
        Some(key) => Err(format!("it has the unknown key {key}")),
        None => Ok(template),
    }
}

/// The first key that `given` has and `kept` lacks.
fn lost_key<'v>(given: &'v Value, kept: &Value) -> Option<&'v str> {
    match given {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .find_map(|(key, value)| kept.get(key).map_or(Some(key.as_str()), |kept| lost_key(value, kept))),
        Value::Array(items) => items.iter().enumerate().find_map(|(at, item)| lost_key(item, &kept[at])),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_with_an_unknown_key_is_refused() {
        assert!(template(r#"{"spec": {"containers": [{"name": "runner"}], "affinity": null}}"#).is_ok());
        for (json, key) in [
            (r#"{"template": {}}"#, "template"),
            (r#"{"spec": {"containers": [{"name": "runner", "resource": {}}]}}"#, "resource"),
        ] {
            assert_eq!(template(json), Err(format!("it has the unknown key {key}")));
        }
    }
}
