//! The options with which symex runs its jobs as Kubernetes Jobs.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use inquest_client::UsageError;
use inquest_proto::internal::ImageRegistry;
use inquest_symex::KubernetesConfig;

use super::values;

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes Jobs")]
pub(crate) struct KubernetesArgs {
    /// Build and run programs in Kubernetes Jobs in this namespace, instead of in this process's sandbox. It needs
    /// --job-runner-image, --job-image and --job-ip
    #[arg(long, env = "INQUEST_JOB_NAMESPACE", value_name = "NAME")]
    job_namespace: Option<String>,
    /// The name of this installation, which is the prefix of its Jobs' names
    #[arg(long, env = "INQUEST_JOB_INSTANCE", value_name = "NAME", default_value = "inquest")]
    job_instance: String,
    /// Inquest's own image, from which each pod copies the runner
    #[arg(long, env = "INQUEST_JOB_RUNNER_IMAGE", value_name = "REF")]
    job_runner_image: Option<String>,
    /// The image for builds that name no image
    #[arg(long, env = "INQUEST_JOB_IMAGE", value_name = "REF")]
    job_image: Option<String>,
    /// A registry that builds' images may come from, as HOST or HOST/PATH. `{project}` stands for the project's id. May
    /// be repeated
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
    /// The port at which pods reach this replica. Port 0 picks a free port
    #[arg(long, env = "INQUEST_JOB_PORT", value_name = "PORT", default_value_t = 7422)]
    job_port: u16,
    /// How long a pod may take to be scheduled, pulled and started
    #[arg(long, env = "INQUEST_JOB_START_TIMEOUT", value_name = "TIME", default_value = "5m", value_parser = values::duration)]
    job_start_timeout: Duration,
    /// How long a pod may run after it has started, in addition to the budget of its search
    #[arg(long, env = "INQUEST_JOB_TIME_LIMIT", value_name = "TIME", default_value = "2h", value_parser = values::duration)]
    job_time_limit: Duration,
}

impl KubernetesArgs {
    pub(crate) fn into_config(self) -> Result<Option<KubernetesConfig>> {
        let Some(namespace) = self.job_namespace else { return Ok(None) };
        let (Some(runner_image), Some(default_image), Some(ip)) =
            (self.job_runner_image, self.job_image, self.job_ip)
        else {
            return Err(UsageError(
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
        Ok(Some(config))
    }
}
