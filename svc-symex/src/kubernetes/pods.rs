//! Finds each job a pod: one that its investigation has used before, or a new one within the project's quota.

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
use super::diagnosis::Outlook;
use super::endpoint::{Endpoint, Link};
use super::session::{Broken, Session};
use super::spec::Order;
use crate::failure::may_pass;
use crate::worker::Attempt;
use crate::workers::Workers;
use crate::{Config, Failure, validate};

/// Jobs wait here and not in their queue, so that one project's backlog does not hold up another's.
const MAX_WAITING: usize = 4096;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How often a pod that has not called yet is looked at.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a pod waits for its investigation's next job: while other jobs want its place, and otherwise.
const IDLE_TIMES: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(30));
/// How long a job waits for its new pod before it would rather take one that has become idle.
const START_PATIENCE: Duration = Duration::from_secs(5);
/// The kubelet tries a pull twice in this time.
const PULL_PATIENCE: Duration = Duration::from_secs(30);
/// How long Kubernetes may take to tell why a pod has gone.
const REASON_PATIENCE: Duration = Duration::from_secs(15);
/// A job that loses its pod this often may be the cause.
const MAX_ATTEMPTS: u32 = 4;

type Owner = mpsc::Sender<Result<News, Status>>;

pub(crate) struct Pods {
    this: Weak<Self>,
    platform: Platform,
    cluster: Cluster,
    endpoint: Endpoint,
    /// Tell a runner how to reach the endpoint.
    variables: Vec<(&'static str, String)>,
    /// The operator's settings, without a job.
    assignment: Assignment,
    lines: Mutex<HashMap<ProjectName, Weak<Line>>>,
    idle: Mutex<Vec<(Instant, Pod)>>,
    became_idle: Notify,
}

/// A project's jobs that wait for a place: its searches, and its other jobs.
#[derive(Default)]
struct Line {
    turns: [tokio::sync::Mutex<()>; 2],
    others_waiting: AtomicUsize,
}

/// What a job needs of its pod.
#[derive(Clone)]
struct Need {
    program: ProgramName,
    /// The name of the job's investigation, or else of the job.
    user: String,
    image: String,
    /// A runner settles this at its first job.
    omits_image_files: bool,
    /// The budget of a search.
    budget: Option<Duration>,
}

struct Pod {
    need: Need,
    lease: Lease,
    end: Instant,
    /// The runner's call, once it has come.
    link: Result<Link, oneshot::Receiver<Link>>,
    /// The names of the blobs that the runner has.
    held: HashSet<String>,
}

impl Pods {
    pub(crate) fn start(server: &Server, cluster: Cluster, config: &Config) -> Result<Arc<Self>, Error> {
        let (platform, endpoint, tls) =
            (server.platform().clone(), Endpoint::default(), &server.config().tls);
        let address =
            server.serve_apart(cluster.config().endpoint, Routes::new(endpoint.clone().into_server()))?;
        let scheme = if tls.identity.is_some() { "https" } else { "http" };
        let mut variables = vec![("INQUEST_RUNNER_SERVER", format!("{scheme}://{address}"))];
        variables.extend(tls.name.clone().map(|name| ("INQUEST_RUNNER_TLS_NAME", name)));
        if let Some(path) = &tls.authority {
            variables.push((
                "INQUEST_RUNNER_TLS_CA",
                std::fs::read_to_string(path).map_err(Error::io("read", path))?,
            ));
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
        let (lines, idle, became_idle) = Default::default();
        let pods = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            platform,
            cluster,
            endpoint,
            variables,
            assignment,
            lines,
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

    fn need_of(&self, job: &Job) -> Result<Need, String> {
        let (config, program) =
            (self.cluster.config(), ProgramName::of(&job.name).map_err(|it| it.to_string())?);
        let image = job.target.as_ref().map(|target| target.image.clone()).unwrap_or_default();
        if let Some(named) =
            Some(&image).filter(|it| !it.is_empty()).map(|it| it.parse::<Image>()).transpose()?
            && !config.registries.iter().any(|registry| registry.allows(program.project(), &named))
        {
            return Err(format!(
                "the image {named} is from no registry that the operator has listed; list it in jobs.registries or --job-registries"
            ));
        }
        let budget = match &job.work {
            Some(job::Work::Generate(work)) => Some(validate::budget(work)?),
            _ => None,
        };
        let user = if job.investigation.is_empty() { &job.name } else { &job.investigation }.clone();
        let omits_image_files = job.target.as_ref().is_some_and(|target| target.omit_image_files);
        Ok(Need { program, user, image, omits_image_files, budget })
    }

    async fn quota(&self, project: &ProjectName) -> Result<u32, Status> {
        let own = self.platform.projects().quota(project).await?.concurrent_jobs;
        Ok(own.unwrap_or(self.cluster.config().jobs_per_project))
    }

    /// Waits for an idle pod that fits, or for a place for a new one.
    async fn find(&self, need: &Need) -> Result<Result<Pod, String>, Status> {
        tokio::select! {
            biased;
            pod = self.await_idle(need) => Ok(Ok(pod)),
            pod = self.create_in_turn(need) => pod,
        }
    }

    async fn await_idle(&self, need: &Need) -> Pod {
        loop {
            let became_idle = self.became_idle.notified();
            match self.take_idle(need) {
                Some(pod) => return pod,
                None => became_idle.await,
            }
        }
    }

    fn take_idle(&self, need: &Need) -> Option<Pod> {
        let time = need.budget.unwrap_or_default() + self.cluster.config().time_limit / 2;
        let fits = |Pod { need: other, end, .. }: &Pod| {
            (&other.program, &other.user, &other.image) == (&need.program, &need.user, &need.image)
                && other.omits_image_files == need.omits_image_files
                && Instant::now() + time < *end
        };
        let mut idle = lock(&self.idle);
        // The pod that was used last keeps its place, and the others run out of time.
        idle.iter().rposition(|(_, pod)| fits(pod)).map(|at| idle.remove(at).1)
    }

    /// Short jobs go first, since they finish what has begun. Searches also leave the last place to them.
    async fn create_in_turn(&self, need: &Need) -> Result<Result<Pod, String>, Status> {
        let (project, is_search) = (need.program.project(), need.budget.is_some());
        let line = self.line(project);
        let _counted = (!is_search).then(|| Counted::new(&line.others_waiting));
        let _turn = line.turns[usize::from(is_search)].lock().await;
        loop {
            let quota = self.quota(project).await?;
            if quota == 0 {
                return Ok(Err("the project's quota allows no Kubernetes Jobs".into()));
            }
            if !is_search || line.others_waiting.load(Relaxed) == 0 {
                let created = async {
                    let free = self.cluster.free_places(project, quota).await?;
                    let place = match is_search {
                        true => free.first().filter(|(place, _)| *place + 1 < quota.max(2)),
                        false => free.last(),
                    };
                    let Some((_, name)) = place else { return Ok(None) };
                    self.create(name.clone(), need).await
                };
                match created.await {
                    Ok(Some(pod)) => return Ok(Ok(pod)),
                    Ok(None) => lock(&self.idle).retain(|(since, pod)| {
                        pod.need.program.project() != project || since.elapsed() < IDLE_TIMES.0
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

    fn line(&self, project: &ProjectName) -> Arc<Line> {
        let mut lines = lock(&self.lines);
        lines.retain(|_, line| line.strong_count() > 0);
        let line = lines.get(project).and_then(Weak::upgrade).unwrap_or_default();
        lines.insert(project.clone(), Arc::downgrade(&line));
        line
    }

    async fn create(&self, name: String, need: &Need) -> kube::Result<Option<Pod>> {
        let (config, (token, call)) = (self.cluster.config(), self.endpoint.invite());
        let lifetime = config.start_timeout + config.time_limit + need.budget.unwrap_or_default();
        let order = Order {
            labels: BTreeMap::new(),
            annotations: [("inquest/for".to_owned(), need.user.clone())].into(),
            image: if need.image.is_empty() { &config.default_image } else { &need.image }.clone(),
            variables: self.variables.iter().cloned().chain([("INQUEST_RUNNER_TOKEN", token)]).collect(),
            lifetime,
        };
        let lease =
            self.cluster.create(name, (self.platform.replica(), need.program.project()), order).await?;
        let end = Instant::now() + lifetime;
        Ok(lease.map(|lease| Pod { need: need.clone(), lease, end, link: Err(call), held: HashSet::new() }))
    }

    /// Returns the job's last news.
    async fn work(
        &self,
        mut pod: Pod,
        job: Job,
        attempt: u32,
        wind_up: &CancellationToken,
        owner: &Owner,
    ) -> Result<News, Status> {
        let without_pod = |when: &str, (outlook, reason)| match outlook {
            Outlook::Disrupted if attempt < MAX_ATTEMPTS => {
                Err(Status::unavailable(format!("a pod was lost: {reason}")))
            }
            _ => Ok(failed(Failure::Pod(format!("the job's pod {when}: {reason}")))),
        };
        let mut link = loop {
            let call = match pod.link {
                Ok(link) => break link,
                Err(call) => call,
            };
            // The cluster may have less room than the quota, and the investigation's other pods may be free by now.
            let other = async {
                tokio::time::sleep(START_PATIENCE).await;
                self.await_idle(&pod.need).await
            };
            let started = tokio::select! {
                started = self.await_call(&pod.lease, call, owner) => Ok(started),
                other = other => Err(other),
            };
            let count = |outcome| metrics::KUBERNETES_JOBS.with_label_values(&[outcome]).inc();
            match started {
                Ok(Ok(link)) => {
                    count("started");
                    break link;
                }
                Ok(Err(trouble)) => {
                    count("failed");
                    return without_pod("did not start", trouble);
                }
                Err(other) => pod = other,
            }
        };
        let is_wanted_again = !job.investigation.is_empty();
        let session = Session {
            link: &mut link,
            held: &mut pod.held,
            blobs: self.platform.blobs(),
            program: &pod.need.program,
        };
        match session.run(Assignment { job: Some(job), ..self.assignment.clone() }, wind_up, owner).await {
            Ok(last) => {
                if is_wanted_again {
                    lock(&self.idle).push((Instant::now(), Pod { link: Ok(link), ..pod }));
                    self.became_idle.notify_waiters();
                }
                Ok(last)
            }
            Err(Broken::Platform(error)) if may_pass(&error) => Err(error.into()),
            Err(Broken::Platform(error)) => Ok(failed(Failure::Pod(error.to_string()))),
            Err(Broken::Lost) => without_pod("ended early", why_lost(&pod.lease).await),
        }
    }

    async fn await_call(
        &self,
        lease: &Lease,
        call: oneshot::Receiver<Link>,
        owner: &Owner,
    ) -> Result<Link, (Outlook, String)> {
        let watch = async {
            let (started, mut first_failed_pull) = (Instant::now(), None);
            let mut reason = "Kubernetes gives no reason; a network policy may keep it from symex".to_owned();
            let mut activity = "waiting for a pod".to_owned();
            while started.elapsed() < self.cluster.config().start_timeout {
                let _ = owner
                    .send(Ok(News::Progress(JobProgress {
                        activity: activity.clone(),
                        ..Default::default()
                    })))
                    .await;
                tokio::time::sleep(CHECK_INTERVAL).await;
                let Ok(Some(trouble)) = lease.trouble().await else { continue };
                let is_final = match trouble.outlook {
                    Outlook::Waiting => false,
                    Outlook::FailedPull => {
                        first_failed_pull.get_or_insert_with(Instant::now).elapsed() > PULL_PATIENCE
                    }
                    Outlook::Disrupted | Outlook::Hopeless => true,
                };
                // Older kubelets leave the cause out of what they say between two pulls.
                if trouble.outlook != Outlook::FailedPull || !reason.starts_with("ErrImagePull") {
                    reason = trouble.reason;
                }
                if is_final {
                    return (trouble.outlook, reason);
                }
                activity = format!("waiting for a pod: {reason}");
            }
            (Outlook::Hopeless, reason)
        };
        tokio::select! {
            Ok(link) = call => Ok(link),
            trouble = watch => Err(trouble),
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
        wind_up: CancellationToken,
    ) -> Result<ResultStream<News>, Status> {
        let found = match self.need_of(&job) {
            Ok(need) => self.find(&need).await?,
            Err(problem) => Err(problem),
        };
        let pod = match found {
            Ok(pod) => pod,
            Err(problem) => return Ok(stream::iter([Ok(failed(Failure::Pod(problem)))]).boxed()),
        };
        let (pods, (owner, mut news)) =
            (self.this.upgrade().ok_or(Error::Stopping)?, mpsc::channel(Attempt::UNSENT_NEWS));
        tokio::spawn(async move {
            // The pod is dropped with the work, which removes its Job.
            let last = tokio::select! {
                last = pods.work(pod, job, attempt, &wind_up, &owner) => last,
                () = owner.closed() => return,
            };
            let _ = owner.send(last).await;
        });
        Ok(stream::poll_fn(move |context| news.poll_recv(context)).boxed())
    }

    async fn count_spare(&self, investigation: &str) -> Result<usize, Status> {
        let project = ProgramName::of(investigation)?.project().clone();
        if lock(&self.lines).get(&project).is_some_and(|line| line.strong_count() > 0) {
            return Ok(0);
        }
        let free = self.cluster.free_places(&project, self.quota(&project).await?).await;
        let own = lock(&self.idle).iter().filter(|(_, pod)| pod.need.user == investigation).count();
        Ok((free.map_or(0, |free| free.len()) + own).saturating_sub(1))
    }

    fn uses_images(&self) -> bool {
        true
    }

    fn release(&self, investigation: &str) {
        lock(&self.idle).retain(|(_, pod)| pod.need.user != investigation);
    }
}

async fn why_lost(lease: &Lease) -> (Outlook, String) {
    let started = Instant::now();
    while started.elapsed() < REASON_PATIENCE {
        match lease.trouble().await {
            Ok(Some(trouble)) if trouble.outlook != Outlook::Waiting => {
                return (trouble.outlook, trouble.reason);
            }
            _ => tokio::time::sleep(CHECK_INTERVAL).await,
        }
    }
    (Outlook::Disrupted, "it stopped answering".into())
}

fn failed(failure: Failure) -> News {
    News::Ended(Job { result: Some(job::Result::Failure(failure.into())), ..Job::default() })
}

/// Adds one to a count for as long as it exists.
struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
