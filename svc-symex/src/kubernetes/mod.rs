//! Runs jobs in Kubernetes pods, in the container image of the build under investigation.
//!
//! `pods` finds a pod for each job within the project's quota. `cluster` creates and deletes the pod's Kubernetes Job,
//! which `spec` describes. In the pod, the `runner` connects to the `endpoint`, the only address that it can reach. A
//! `session` then sends the job and its blobs (`transfer`), and checks the results. `diagnosis` explains why a pod
//! fails.
//!
//! A pod serves one investigation and runs its jobs one after another, because starting a pod takes longer than most
//! jobs.

mod cluster;
mod diagnosis;
mod endpoint;
mod pods;
mod runner;
mod session;
mod spec;
mod transfer;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use inquest_proto::internal::ImageRegistry;

pub use cluster::Cluster;
pub(crate) use pods::Pods;
pub use runner::run_in_pod;

/// The operator's settings for Kubernetes Jobs.
#[derive(Clone, Debug)]
pub struct KubernetesConfig {
    pub namespace: String,
    /// The name of the installation, which is the prefix of its Jobs' names.
    pub instance: String,
    /// The image that the runner is copied from.
    pub runner_image: String,
    /// The image for jobs that name none.
    pub default_image: String,
    /// The registries from which jobs may use images.
    pub registries: Vec<ImageRegistry>,
    /// How many Jobs a project may have at once, unless it has a quota of its own.
    pub jobs_per_project: u32,
    /// A JSON file with the pod template that every pod is based on.
    pub template: Option<PathBuf>,
    /// The address on which this replica listens for runners. Runners are given the same address.
    pub endpoint: SocketAddr,
    /// How long a pod may take to be scheduled, pulled and started.
    pub start_timeout: Duration,
    /// How long a pod may live, in addition to the budget of its first search.
    pub time_limit: Duration,
}
