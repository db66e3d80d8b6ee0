//! The settings with which symex runs its jobs as Kubernetes Jobs.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use inquest_proto::internal::ImageRegistry;
use inquest_symex::{Cluster, KubernetesConfig};

use crate::{WrongCall, services::budget};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Kubernetes Jobs")]
pub(crate) struct JobSettings {
    /// Build and run programs in Jobs of this namespace, and not in this process's sandbox
    #[arg(long, env = "INQUEST_JOB_NAMESPACE", value_name = "NAME")]
    job_namespace: Option<String>,
    /// The name of this installation, with which its Jobs' names start
    #[arg(long, env = "INQUEST_JOB_INSTANCE", value_name = "NAME", default_value = "inquest")]
    job_instance: String,
    /// Inquest's own image, from which each pod copies the runner
    #[arg(long, env = "INQUEST_JOB_RUNNER_IMAGE", value_name = "REF")]
    job_runner_image: Option<String>,
    /// The image for builds that name none
    #[arg(long, env = "INQUEST_JOB_IMAGE", value_name = "REF")]
    job_image: Option<String>,
    /// Where the images of builds may come from, as HOST or HOST/PATH; {project} in it stands for the project's id.
    /// Repeat it for more
    #[arg(long, env = "INQUEST_JOB_REGISTRIES", value_name = "REGISTRY", value_delimiter = ',')]
    job_registries: Vec<ImageRegistry>,
    /// How many Jobs a project may have at once, unless it has a quota of its own
    #[arg(long, env = "INQUEST_JOBS_PER_PROJECT", value_name = "N", default_value_t = 4)]
    jobs_per_project: u32,
    /// A pod template in JSON, for the pods' resources, volumes and nodes
    #[arg(long, env = "INQUEST_JOB_TEMPLATE", value_name = "FILE")]
    job_template: Option<PathBuf>,
    /// The IP address at which pods reach this replica
    #[arg(long, env = "INQUEST_JOB_IP", value_name = "IP")]
    job_ip: Option<IpAddr>,
    /// The port for them; 0 picks a free one
    #[arg(long, env = "INQUEST_JOB_PORT", value_name = "PORT", default_value_t = 7422)]
    job_port: u16,
    /// How long a pod may take to be scheduled, pulled and started
    #[arg(long, env = "INQUEST_JOB_START_TIMEOUT", value_name = "TIME", default_value = "5m", value_parser = budget)]
    job_start_timeout: Duration,
    /// How long it may then live, besides the budget of its search
    #[arg(long, env = "INQUEST_JOB_TIME_LIMIT", value_name = "TIME", default_value = "2h", value_parser = budget)]
    job_time_limit: Duration,
}

impl JobSettings {
    pub(crate) async fn connect(self) -> Result<Option<Cluster>> {
        let Some(namespace) = self.job_namespace else { return Ok(None) };
        let (Some(runner_image), Some(default_image), Some(ip)) =
            (self.job_runner_image, self.job_image, self.job_ip)
        else {
            return Err(WrongCall(
                "--job-namespace needs --job-runner-image, --job-image and --job-ip".into(),
            )
            .into());
        };
        let config = KubernetesConfig {
            namespace,
            instance: self.job_instance,
            runner_image,
            default_image,
            registries: self.job_registries,
            jobs_per_project: self.jobs_per_project,
            template: self.job_template,
            endpoint: SocketAddr::new(ip, self.job_port),
            start_timeout: self.job_start_timeout,
            time_limit: self.job_time_limit,
        };
        Ok(Some(Cluster::connect(config).await?))
    }
}
