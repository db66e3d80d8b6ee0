//! Finds a pod for each job: an idle pod of the same investigation, or a new pod within the project's quota.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use inquest_platform::{CancellationToken, Error, Platform, ResultStream, Server, lock, metrics};
use inquest_proto::internal::Image;
use inquest_proto::internal::v1::Assignment;
use inquest_proto::internal::v1::carry_out_response::News;
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::{Job, JobProgress, job};
use inquest_runtimes::Downloads;
use tokio::sync::{Notify, mpsc, oneshot};
use tonic::{Status, service::Routes};

use super::cluster::{Cluster, Lease};
use super::diagnosis::ProblemKind;
use super::endpoint::{Endpoint, Link};
use super::session::{Session, SessionError};
use super::spec::JobParameters;
use crate::attempt::Attempt;
use crate::failure::is_retryable;
use crate::workers::Workers;
use crate::{Config, Failure, validate};

/// Jobs wait here instead of in their task queue, so that one project's backlog does not block another project.
const MAX_WAITING: usize = 4096;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How often the status of a pod is checked until it connects.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long an idle pod waits for its investigation's next job: when other jobs need its slot, and when none do.
const IDLE_TIMES: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(30));
/// After waiting this long for its new pod, a job takes a pod that has become idle instead.
const PREFER_IDLE_POD_AFTER: Duration = Duration::from_secs(5);
/// How long failed image pulls are tolerated. The kubelet tries twice in this time.
const PULL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for Kubernetes to report why a pod has disappeared.
const DIAGNOSIS_TIMEOUT: Duration = Duration::from_secs(15);
/// A job fails after losing its pod this many times, because it may be the cause.
const MAX_ATTEMPTS: u32 = 4;

type NewsSender = mpsc::Sender<Result<News, Status>>;

pub(crate) struct Pods {
    this: Weak<Self>,
    platform: Platform,
    cluster: Cluster,
    endpoint: Endpoint,
    /// The environment variables that tell a runner how to reach the endpoint.
    variables: Vec<(&'static str, String)>,
    /// The operator's settings, without a job.
    assignment: Assignment,
    wait_queues: Mutex<HashMap<ProjectName, Weak<WaitQueue>>>,
    idle: Mutex<Vec<(Instant, Pod)>>,
    became_idle: Notify,
}

/// A project's jobs that are waiting for a slot. Searches and other jobs take turns separately.
#[derive(Default)]
struct WaitQueue {
    turns: [tokio::sync::Mutex<()>; 2],
    others_waiting: AtomicUsize,
}

/// What a job needs of its pod.
#[derive(Clone)]
struct PodRequirements {
    program: ProgramName,
    /// The name of the job's investigation, or else of the job.
    used_by: String,
    image: String,
    /// Whether commits get none of the image's extra files. A runner fixes this setting at its first job.
    omits_image_files: bool,
    /// The budget of a search.
    budget: Option<Duration>,
}

struct Pod {
    requirements: PodRequirements,
    lease: Lease,
    end: Instant,
    /// The runner's connection, or the receiver for it until the runner has connected.
    link: Result<Link, oneshot::Receiver<Link>>,
    /// The names of the blobs that the runner has.
    cached_blobs: HashSet<String>,
}

impl Pods {
    pub(crate) fn start(server: &Server, cluster: Cluster, config: &Config) -> Result<Arc<Self>, Error> {
        let (platform, endpoint, tls) =
            (server.platform().clone(), Endpoint::default(), &server.config().tls);
        let address = server
            .serve_on_own_port(cluster.config().endpoint, Routes::new(endpoint.clone().into_server()))?;
        let scheme = if tls.identity.is_some() { "https" } else { "http" };
        let mut variables = vec![("INQUEST_RUNNER_SERVER", format!("{scheme}://{address}"))];
        variables.extend(tls.name.clone().map(|name| ("INQUEST_RUNNER_TLS_NAME", name)));
        if let Some(path) = &tls.authority {
            let content = std::fs::read(path).map_err(Error::io("read", path))?;
            variables.push(("INQUEST_RUNNER_TLS_CA", inquest_text::decode(&content).into_owned()));
        }
        let assignment = Assignment {
            job: None,
            thread_count: config.threads as u32,
            read_only: config.host.read_only.iter().map(|path| path.display().to_string()).collect(),
            download_hosts: match &config.host.downloads {
                Downloads::Only(hosts) => hosts.iter().map(ToString::to_string).collect(),
                Downloads::Off | Downloads::Anywhere => Vec::new(),
            },
        };
        platform.spawn("the sweep of Jobs", cluster.clone().sweep_regularly(platform.replica()));
        let (wait_queues, idle, became_idle) = Default::default();
        let pods = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            platform,
            cluster,
            endpoint,
            variables,
            assignment,
            wait_queues,
            idle,
            became_idle,
        });
        let shared = pods.clone();
        pods.platform.spawn("the sweep of idle pods", async move {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                lock(&shared.idle).retain(|(since, _)| since.elapsed() < IDLE_TIMES.1);
            }
        });
        Ok(pods)
    }

    fn requirements_of(&self, job: &Job) -> Result<PodRequirements, String> {
        let (config, program) =
            (self.cluster.config(), ProgramName::of(&job.name).map_err(|it| it.to_string())?);
        let image = job.target.as_ref().map(|target| target.image.clone()).unwrap_or_default();
        if let Some(named) =
            Some(&image).filter(|it| !it.is_empty()).map(|it| it.parse::<Image>()).transpose()?
            && !config.registries.iter().any(|registry| registry.allows(program.project(), &named))
        {
            return Err(format!(
                "the image {named} is not from a registry that the operator has listed; list it in jobs.registries or --job-registries"
            ));
        }
        let budget = match &job.work {
            Some(job::Work::Generate(work)) => Some(validate::budget(work)?),
            _ => None,
        };
        let used_by = if job.investigation.is_empty() { &job.name } else { &job.investigation }.clone();
        let omits_image_files = job.target.as_ref().is_some_and(|target| target.omit_image_files);
        Ok(PodRequirements { program, used_by, image, omits_image_files, budget })
    }

    async fn quota(&self, project: &ProjectName) -> Result<u32, Status> {
        let own = self.platform.projects().quota(project).await?.concurrent_jobs;
        Ok(own.unwrap_or(self.cluster.config().jobs_per_project))
    }

    /// Waits for a suitable idle pod, or for a free slot in which to create a pod.
    async fn find(&self, requirements: &PodRequirements) -> Result<Result<Pod, String>, Status> {
        tokio::select! {
            biased;
            pod = self.await_idle(requirements) => Ok(Ok(pod)),
            pod = self.create_in_turn(requirements) => pod,
        }
    }

    async fn await_idle(&self, requirements: &PodRequirements) -> Pod {
        loop {
            let became_idle = self.became_idle.notified();
            match self.take_idle(requirements) {
                Some(pod) => return pod,
                None => became_idle.await,
            }
        }
    }

    fn take_idle(&self, requirements: &PodRequirements) -> Option<Pod> {
        let time = requirements.budget.unwrap_or_default() + self.cluster.config().time_limit / 2;
        let fits = |Pod { requirements: other, end, .. }: &Pod| {
            (&other.program, &other.used_by, &other.image)
                == (&requirements.program, &requirements.used_by, &requirements.image)
                && other.omits_image_files == requirements.omits_image_files
                && Instant::now() + time < *end
        };
        let mut idle = lock(&self.idle);
        // Prefer the most recently used pod, so that surplus pods time out.
        idle.iter().rposition(|(_, pod)| fits(pod)).map(|at| idle.remove(at).1)
    }

    /// Creates a pod when a slot is free. Short jobs have priority, because they complete investigations that have
    /// already started. Searches also leave the last slot free for them.
    async fn create_in_turn(&self, requirements: &PodRequirements) -> Result<Result<Pod, String>, Status> {
        let (project, is_search) = (requirements.program.project(), requirements.budget.is_some());
        let wait_queue = self.wait_queue(project);
        let _counted = (!is_search).then(|| CountGuard::new(&wait_queue.others_waiting));
        let _turn = wait_queue.turns[usize::from(is_search)].lock().await;
        loop {
            let quota = self.quota(project).await?;
            if quota == 0 {
                return Ok(Err("the project's quota allows no Kubernetes Jobs".into()));
            }
            if !is_search || wait_queue.others_waiting.load(Relaxed) == 0 {
                let created = async {
                    let free = self.cluster.free_slots(project, quota).await?;
                    let slot = match is_search {
                        true => free.first().filter(|(slot, _)| *slot + 1 < quota.max(2)),
                        false => free.last(),
                    };
                    let Some((_, name)) = slot else { return Ok(None) };
                    self.create(name.clone(), requirements).await
                };
                match created.await {
                    Ok(Some(pod)) => return Ok(Ok(pod)),
                    Ok(None) => lock(&self.idle).retain(|(since, pod)| {
                        pod.requirements.program.project() != project || since.elapsed() < IDLE_TIMES.0
                    }),
                    Err(kube::Error::Api(status)) if [400, 403, 404, 422].contains(&status.code) => {
                        return Ok(Err(format!("Kubernetes refuses the Job: {}", status.message)));
                    }
                    Err(error) => {
                        return Err(Status::unavailable(format!("cannot reach Kubernetes: {error}")));
                    }
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn wait_queue(&self, project: &ProjectName) -> Arc<WaitQueue> {
        let mut wait_queues = lock(&self.wait_queues);
        wait_queues.retain(|_, wait_queue| wait_queue.strong_count() > 0);
        let wait_queue = wait_queues.get(project).and_then(Weak::upgrade).unwrap_or_default();
        wait_queues.insert(project.clone(), Arc::downgrade(&wait_queue));
        wait_queue
    }

    async fn create(&self, name: String, requirements: &PodRequirements) -> kube::Result<Option<Pod>> {
        let (config, (token, call)) = (self.cluster.config(), self.endpoint.issue_token());
        let lifetime = config.start_timeout + config.time_limit + requirements.budget.unwrap_or_default();
        let parameters = JobParameters {
            labels: BTreeMap::new(),
            annotations: [("inquest/for".to_owned(), requirements.used_by.clone())].into(),
            image: if requirements.image.is_empty() { &config.default_image } else { &requirements.image }
                .clone(),
            variables: self.variables.iter().cloned().chain([("INQUEST_RUNNER_TOKEN", token)]).collect(),
            lifetime,
        };
        let lease = self
            .cluster
            .create(name, (self.platform.replica(), requirements.program.project()), parameters)
            .await?;
        let end = Instant::now() + lifetime;
        Ok(lease.map(|lease| Pod {
            requirements: requirements.clone(),
            lease,
            end,
            link: Err(call),
            cached_blobs: HashSet::new(),
        }))
    }

    /// Runs a job in a pod, and returns the job's final update.
    async fn work(
        &self,
        mut pod: Pod,
        job: Job,
        attempt: u32,
        finish_early: &CancellationToken,
        dispatcher: &NewsSender,
    ) -> Result<News, Status> {
        let without_pod = |when: &str, (kind, reason)| match kind {
            ProblemKind::Disrupted if attempt < MAX_ATTEMPTS => {
                Err(Status::unavailable(format!("a pod was lost: {reason}")))
            }
            _ => Ok(failed(Failure::Pod(format!("the job's pod {when}: {reason}")))),
        };
        let mut link = loop {
            let call = match pod.link {
                Ok(link) => break link,
                Err(call) => call,
            };
            // The cluster may have less capacity than the quota, and another pod of the investigation may have become
            // idle.
            let other = async {
                tokio::time::sleep(PREFER_IDLE_POD_AFTER).await;
                self.await_idle(&pod.requirements).await
            };
            let started = tokio::select! {
                started = self.await_call(&pod.lease, call, dispatcher) => Ok(started),
                other = other => Err(other),
            };
            let count = |outcome| metrics::KUBERNETES_JOBS.with_label_values(&[outcome]).inc();
            match started {
                Ok(Ok(link)) => {
                    count("started");
                    break link;
                }
                Ok(Err(problem)) => {
                    count("failed");
                    return without_pod("did not start", problem);
                }
                Err(other) => pod = other,
            }
        };
        let is_wanted_again = !job.investigation.is_empty();
        let session = Session {
            link: &mut link,
            cached_blobs: &mut pod.cached_blobs,
            blobs: self.platform.blobs(),
            program: &pod.requirements.program,
        };
        match session
            .run(Assignment { job: Some(job), ..self.assignment.clone() }, finish_early, dispatcher)
            .await
        {
            Ok(last) => {
                if is_wanted_again {
                    lock(&self.idle).push((Instant::now(), Pod { link: Ok(link), ..pod }));
                    self.became_idle.notify_waiters();
                }
                Ok(last)
            }
            Err(SessionError::Platform(error)) if is_retryable(&error) => Err(error.into()),
            Err(SessionError::Platform(error)) => Ok(failed(Failure::Pod(error.to_string()))),
            Err(SessionError::Lost) => without_pod("ended early", diagnose_lost_pod(&pod.lease).await),
        }
    }

    async fn await_call(
        &self,
        lease: &Lease,
        call: oneshot::Receiver<Link>,
        dispatcher: &NewsSender,
    ) -> Result<Link, (ProblemKind, String)> {
        let watch = async {
            let (started, mut first_failed_pull) = (Instant::now(), None);
            let mut reason =
                "Kubernetes gives no reason; a network policy may be blocking its connection to symex"
                    .to_owned();
            let mut activity = "waiting for a pod".to_owned();
            while started.elapsed() < self.cluster.config().start_timeout {
                let _ = dispatcher
                    .send(Ok(News::Progress(JobProgress {
                        activity: activity.clone(),
                        ..Default::default()
                    })))
                    .await;
                tokio::time::sleep(CHECK_INTERVAL).await;
                let Ok(Some(problem)) = lease.problem().await else { continue };
                let is_final = match problem.kind {
                    ProblemKind::Waiting => false,
                    ProblemKind::FailedPull => {
                        first_failed_pull.get_or_insert_with(Instant::now).elapsed() > PULL_TIMEOUT
                    }
                    ProblemKind::Disrupted | ProblemKind::Permanent => true,
                };
                // Older kubelets omit the cause between two pulls, so keep the earlier message.
                if problem.kind != ProblemKind::FailedPull || !reason.starts_with("ErrImagePull") {
                    reason = problem.reason;
                }
                if is_final {
                    return (problem.kind, reason);
                }
                activity = format!("waiting for a pod: {reason}");
            }
            (ProblemKind::Permanent, reason)
        };
        tokio::select! {
            Ok(link) = call => Ok(link),
            problem = watch => Err(problem),
        }
    }
}

#[tonic::async_trait]
impl Workers for Pods {
    fn queue_sizes(&self) -> [usize; 2] {
        [MAX_WAITING; 2]
    }

    async fn carry_out(
        &self,
        job: Job,
        attempt: u32,
        finish_early: CancellationToken,
    ) -> Result<ResultStream<News>, Status> {
        let found = match self.requirements_of(&job) {
            Ok(requirements) => self.find(&requirements).await?,
            Err(problem) => Err(problem),
        };
        let pod = match found {
            Ok(pod) => pod,
            Err(problem) => return Ok(stream::iter([Ok(failed(Failure::Pod(problem)))]).boxed()),
        };
        let (pods, (dispatcher, mut news)) =
            (self.this.upgrade().ok_or(Error::Stopping)?, mpsc::channel(Attempt::NEWS_BUFFER_SIZE));
        tokio::spawn(async move {
            // Dropping the work drops the pod, which deletes its Job.
            let last = tokio::select! {
                last = pods.work(pod, job, attempt, &finish_early, &dispatcher) => last,
                () = dispatcher.closed() => return,
            };
            let _ = dispatcher.send(last).await;
        });
        Ok(stream::poll_fn(move |context| news.poll_recv(context)).boxed())
    }

    async fn count_spare(&self, investigation: &str) -> Result<usize, Status> {
        let project = ProgramName::of(investigation)?.project().clone();
        if lock(&self.wait_queues).get(&project).is_some_and(|wait_queue| wait_queue.strong_count() > 0) {
            return Ok(0);
        }
        let free = self.cluster.free_slots(&project, self.quota(&project).await?).await;
        let own =
            lock(&self.idle).iter().filter(|(_, pod)| pod.requirements.used_by == investigation).count();
        Ok((free.map_or(0, |free| free.len()) + own).saturating_sub(1))
    }

    fn uses_images(&self) -> bool {
        true
    }

    fn release(&self, investigation: &str) {
        lock(&self.idle).retain(|(_, pod)| pod.requirements.used_by != investigation);
    }
}

async fn diagnose_lost_pod(lease: &Lease) -> (ProblemKind, String) {
    let started = Instant::now();
    while started.elapsed() < DIAGNOSIS_TIMEOUT {
        match lease.problem().await {
            Ok(Some(problem)) if problem.kind != ProblemKind::Waiting => {
                return (problem.kind, problem.reason);
            }
            _ => tokio::time::sleep(CHECK_INTERVAL).await,
        }
    }
    (ProblemKind::Disrupted, "it stopped answering".into())
}

fn failed(failure: Failure) -> News {
    News::Ended(Job { result: Some(job::Result::Failure(failure.into())), ..Job::default() })
}

/// Increments a counter until it is dropped.
struct CountGuard<'a>(&'a AtomicUsize);

impl<'a> CountGuard<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for CountGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
