//! Carries out jobs in pods, in the image of the build that they are about.
//!
//! `pods` finds a job its pod within the project's quota, and `cluster` makes and removes the Kubernetes Job behind
//! that, as `spec` describes it. In the pod, the `runner` calls the `endpoint`, which is all that it can reach. A `session`
//! then hands it the job with its blobs (`transfer`), and checks what comes back. `diagnosis` says why a pod fails.
//!
//! A pod serves one investigation. It takes that one's jobs in turn, since a start costs more than most of them.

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
    /// The name of the installation, with which its Jobs' names start.
    pub instance: String,
    /// The image that the runner is copied from.
    pub runner_image: String,
    /// The image for jobs that name none.
    pub default_image: String,
    /// Where the images that jobs name may come from.
    pub registries: Vec<ImageRegistry>,
    /// How many Jobs a project may have at once, unless it has a quota of its own.
    pub jobs_per_project: u32,
    /// A file with a pod template in JSON, which every pod starts from.
    pub template: Option<PathBuf>,
    /// Where this replica listens for runners. They are told this address.
    pub endpoint: SocketAddr,
    /// How long a pod may take to be scheduled, pulled and started.
    pub start_timeout: Duration,
    /// How long a pod may live, besides the budget of its first search.
    pub time_limit: Duration,
}
