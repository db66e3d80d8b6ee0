//! Creates and deletes Jobs through the Kubernetes API.
//!
//! Each of a project's Jobs is named after one slot in the project's quota. The API server allows only one Job per
//! name, and reserves the name until the Job's pod is gone, so the quota holds across replicas and crashes.

use std::collections::HashSet;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use inquest_platform::{Error, Replica, ids, lock};
use inquest_proto::names::ProjectName;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod, PodTemplateSpec};
use kube::api::{DeleteParams, ListParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use tokio::sync::Notify;

use super::diagnosis::{PodProblem, diagnose};
use super::{KubernetesConfig, spec};

/// Network policies select pods by these two pod labels.
const NAME_LABEL: (&str, &str) = ("app.kubernetes.io/name", "inquest-job");
const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
const REPLICA_LABEL: &str = "inquest/replica";
const PROJECT_LABEL: &str = "inquest/project";
const ID_LABEL: &str = "inquest/id";
const SWEEP_INTERVAL: Duration = Duration::from_secs(15);
/// After this time, a Job is deleted without waiting for its pod. A pod on a responsive node is gone much sooner.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(30);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// A Job's name consists of the instance, the project's digest and the slot, and must fit in a pod label.
const MAX_INSTANCE_BYTES: usize = 44;

/// A connection to Kubernetes.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    config: KubernetesConfig,
    template: PodTemplateSpec,
    jobs: Api<Job>,
    pods: Api<Pod>,
    events: Api<Event>,
    /// The ids of the Jobs that this process is using. The sweep deletes this replica's other Jobs.
    wanted: Mutex<HashSet<String>>,
    sweep_now: Notify,
}

/// Ownership of a Job. Dropping the lease deletes the Job.
pub(super) struct Lease {
    cluster: Cluster,
    id: String,
    name: String,
}

impl Cluster {
    /// Connects with the pod's service account, or with the settings in `KUBECONFIG`.
    pub async fn connect(config: KubernetesConfig) -> Result<Self, Error> {
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        let instance = &config.instance;
        if !(1..=MAX_INSTANCE_BYTES).contains(&instance.len()) || !instance.bytes().all(is_plain) {
            let problem = format!(
                "--job-instance takes up to {MAX_INSTANCE_BYTES} lower-case letters, digits and hyphens"
            );
            return Err(Error::Invalid(problem));
        }
        let template = match &config.template {
            Some(path) => {
                let text =
                    inquest_text::decode(&fs::read(path).map_err(Error::io("read", path))?).to_string();
                spec::template(&text).map_err(|problem| {
                    Error::Invalid(format!("{} is not a pod template in JSON: {problem}", path.display()))
                })?
            }
            None => PodTemplateSpec::default(),
        };
        let unreachable =
            |cause: &dyn std::fmt::Display| Error::Invalid(format!("cannot log in to Kubernetes: {cause}"));
        let mut login = kube::Config::infer().await.map_err(|error| unreachable(&error))?;
        login.read_timeout = Some(REQUEST_TIMEOUT);
        let client = Client::try_from(login).map_err(|error| unreachable(&error))?;
        Ok(Self(Arc::new(Inner {
            jobs: Api::namespaced(client.clone(), &config.namespace),
            pods: Api::namespaced(client.clone(), &config.namespace),
            events: Api::namespaced(client, &config.namespace),
            wanted: Mutex::default(),
            sweep_now: Notify::new(),
            config,
            template,
        })))
    }

    pub(super) fn config(&self) -> &KubernetesConfig {
        &self.0.config
    }

    /// Lists the free slots of a project's quota with their Job names, in order.
    pub(super) async fn free_slots(
        &self,
        project: &ProjectName,
        quota: u32,
    ) -> kube::Result<Vec<(u32, String)>> {
        let prefix = format!("{}-{}-", self.config().instance, &ids::derived(&[project.id()])[..12]);
        let listed = self.list(&format!(",{PROJECT_LABEL}={}", label_of(project))).await?;
        let taken: HashSet<_> =
            listed.iter().map(ResourceExt::name_any).filter(|it| it.starts_with(&prefix)).collect();
        let free =
            (0..quota).map(|slot| (slot, format!("{prefix}{slot}"))).filter(|(_, it)| !taken.contains(it));
        // After a quota has been lowered, Jobs may still occupy slots beyond it.
        Ok(free.take((quota as usize).saturating_sub(taken.len())).collect())
    }

    /// Creates a Job. Returns `None` if another Job has the name, or if the namespace's resource quota is exhausted.
    pub(super) async fn create(
        &self,
        name: String,
        (replica, project): (Replica, &ProjectName),
        mut parameters: spec::JobParameters,
    ) -> kube::Result<Option<Lease>> {
        // Create the lease first, so that the Job is deleted even if the response is lost.
        let lease = Lease { cluster: self.clone(), id: ids::random(), name: name.clone() };
        lock(&self.0.wanted).insert(lease.id.clone());
        let labels = [
            NAME_LABEL,
            (INSTANCE_LABEL, &self.config().instance),
            (REPLICA_LABEL, &replica.ordinal().to_string()),
            (PROJECT_LABEL, label_of(project)),
            (ID_LABEL, &lease.id),
        ];
        parameters.labels.extend(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let job = spec::job(name, &self.0.template, &self.config().runner_image, &parameters);
        match self.0.jobs.create(&PostParams::default(), &job).await {
            Ok(_) => Ok(Some(lease)),
            Err(kube::Error::Api(status))
                if status.is_already_exists() || status.message.contains("exceeded quota") =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Periodically deletes this replica's unused Jobs, including any left from before a crash.
    pub(super) async fn sweep_regularly(self, replica: Replica) -> inquest_platform::Result<()> {
        loop {
            if let Err(error) = self.sweep(replica).await {
                tracing::warn!(%error, "cannot delete unused Jobs; the next sweep will retry");
            }
            let _ = tokio::time::timeout(SWEEP_INTERVAL, self.0.sweep_now.notified()).await;
        }
    }

    async fn sweep(&self, replica: Replica) -> kube::Result<()> {
        for job in self.list("").await? {
            let label = |key| job.labels().get(key).cloned().unwrap_or_default();
            // Replica 0 takes over the Jobs of replicas that no longer exist.
            let owner = label(REPLICA_LABEL).parse().ok().filter(|it| *it < replica.count()).unwrap_or(0);
            if owner != replica.ordinal() || lock(&self.0.wanted).contains(&label(ID_LABEL)) {
                continue;
            }
            let removal = match &job.metadata.deletion_timestamp {
                None => DeleteParams::foreground(),
                // The pod of a lost node is never deleted, and would occupy its Job's slot forever.
                Some(since) if SystemTime::from(since.0).elapsed().is_ok_and(|it| it > REMOVAL_TIMEOUT) => {
                    DeleteParams::background()
                }
                Some(_) => continue,
            };
            let this_one = Preconditions { uid: job.uid(), resource_version: None };
            match self.0.jobs.delete(&job.name_any(), &removal.preconditions(this_one)).await {
                Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => {}
                removed => drop(removed?),
            }
        }
        Ok(())
    }

    async fn list(&self, more_labels: &str) -> kube::Result<Vec<kube::core::PartialObjectMeta<Job>>> {
        let ((key, name), instance) = (NAME_LABEL, &self.config().instance);
        let selector = format!("{key}={name},{INSTANCE_LABEL}={instance}{more_labels}");
        Ok(self.0.jobs.list_metadata(&ListParams::default().labels(&selector)).await?.items)
    }
}

impl Lease {
    /// Returns the problem that stops the Job's pod from running, if any.
    pub(super) async fn problem(&self) -> kube::Result<Option<PodProblem>> {
        let Inner { jobs, pods, events, .. } = &*self.cluster.0;
        let job = jobs.get_opt(&self.name).await?.filter(|job| job.labels().get(ID_LABEL) == Some(&self.id));
        let pod =
            pods.list(&ListParams::default().labels(&format!("{ID_LABEL}={}", self.id))).await?.items.pop();
        // Only events explain why a pod is not admitted, or lacks its volumes or network.
        let subject =
            pod.as_ref().and_then(ResourceExt::uid).or_else(|| job.as_ref()?.uid()).unwrap_or_default();
        let warnings = ListParams::default().fields(&format!("involvedObject.uid={subject},type=Warning"));
        let warning = events.list(&warnings).await?.items.pop();
        Ok(diagnose(job.as_ref(), pod.as_ref(), warning.as_ref()))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.cluster.0.wanted).remove(&self.id);
        self.cluster.0.sweep_now.notify_one();
    }
}

/// The pod label for a project. A project's id may end in a hyphen, but a pod label may not.
fn label_of(project: &ProjectName) -> &str {
    project.id().trim_end_matches('-')
}
