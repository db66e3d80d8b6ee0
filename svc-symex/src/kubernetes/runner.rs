//! The program that runs in a pod. It connects to symex and runs the jobs that it receives until symex disconnects.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{env, fs};

use futures_util::{StreamExt, stream};
use inquest_platform::{Blobs, CancellationToken, Connection, Error, blocking};
use inquest_proto::internal::v1::carry_out_response::News;
use inquest_proto::internal::v1::runner_service_client::RunnerServiceClient;
use inquest_proto::internal::v1::serve_request::Content as FromRunner;
use inquest_proto::internal::v1::serve_response::Content as ToRunner;
use inquest_proto::internal::v1::{Assignment, CarryOutResponse, ServeRequest, ServeResponse};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Blob, Job, job};
use inquest_runtimes::{Downloads, Host, Image, files_in, python_installation};
use tokio::sync::mpsc;
use tonic::{Code, Status, Streaming};

use super::transfer::{self, BlobAssembler, MAX_MESSAGE_BYTES, MESSAGE_BUFFER_SIZE};
use crate::attempt::Attempt;
use crate::{Builder, Failure};

/// A network policy may take a few seconds to allow a new pod's traffic.
const CALL_ATTEMPTS: u32 = 60;
const CALL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_HINTS: usize = 64;

struct Runner {
    incoming: Streaming<ServeResponse>,
    outgoing: mpsc::Sender<FromRunner>,
    blobs: Blobs,
    /// Every blob in `blobs`.
    cached_blobs: Vec<Blob>,
    cache: PathBuf,
    /// Created for the first job, since all jobs of a pod have the same image and settings.
    builder: Option<Builder>,
}

/// Runs the runner. `connection` goes to symex's endpoint for runners and carries the pod's token.
pub async fn run_in_pod(connection: Connection) -> Result<(), Status> {
    let directory = tempfile::tempdir().map_err(Error::io("create a directory in", &env::temp_dir()))?;
    let cache = directory.path().join("cache");
    fs::create_dir(&cache).map_err(Error::io("create", &cache))?;
    let blobs = Blobs::private(directory.path())?;
    let (incoming, outgoing) = call(connection).await?;
    let mut runner = Runner { incoming, outgoing, blobs, cached_blobs: Vec::new(), cache, builder: None };
    let (mut assembler, mut received) = (BlobAssembler::default(), Vec::new());
    while let Some(sent) = runner.incoming.message().await? {
        match sent.content {
            Some(ToRunner::BlobPart(part)) => received.extend(assembler.add(part)?),
            Some(ToRunner::Assignment(assignment)) => {
                runner.take(assignment, std::mem::take(&mut received)).await?
            }
            Some(ToRunner::FinishEarly(_)) | None => {}
        }
    }
    Ok(())
}

async fn call(
    connection: Connection,
) -> Result<(Streaming<ServeResponse>, mpsc::Sender<FromRunner>), Status> {
    let mut client = RunnerServiceClient::new(connection).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let mut attempt = 1;
    loop {
        let (outgoing, mut receiver) = mpsc::channel(MESSAGE_BUFFER_SIZE);
        let updates = stream::poll_fn(move |context| receiver.poll_recv(context));
        match client.serve(updates.map(|content| ServeRequest { content: Some(content) })).await {
            Err(status) if status.code() == Code::Unavailable && attempt < CALL_ATTEMPTS => attempt += 1,
            answer => return Ok((answer?.into_inner(), outgoing)),
        }
        tokio::time::sleep(CALL_INTERVAL).await;
    }
}

impl Runner {
    async fn take(&mut self, mut assignment: Assignment, received: Vec<Vec<u8>>) -> Result<(), Status> {
        let job = assignment.job.take().unwrap_or_default();
        let program = ProgramName::of(&job.name)?;
        let (project, inputs) = (program.project(), transfer::inputs(&job));
        for old in self
            .cached_blobs
            .extract_if(.., |blob| !inputs.iter().any(|it| it.name == blob.name))
            .collect::<Vec<_>>()
        {
            self.blobs.delete(project, &old).await?;
        }
        for content in received {
            self.cached_blobs.push(self.blobs.put(project, content, Duration::ZERO).await?);
        }
        let builder = match self.builder.clone() {
            Some(builder) => builder,
            None => {
                let host = self.host(&program, &job, &assignment).await;
                self.builder.insert(Builder::new(&self.cache, None).on(host)).clone()
            }
        };
        let ((news, mut updates), stop) =
            (mpsc::channel(Attempt::NEWS_BUFFER_SIZE), CancellationToken::new());
        let attempt = Attempt {
            program: program.clone(),
            blobs: self.blobs.clone(),
            builder,
            threads: assignment.thread_count.max(1) as usize,
            stop: stop.clone(),
            finish_early: Arc::default(),
            progress: Arc::default(),
            news,
        };
        let (finish_early, mut sent) = (attempt.finish_early.clone(), HashSet::new());
        let working = tokio::spawn(attempt.carry_out(job, None));
        let relaying = async {
            loop {
                let news = tokio::select! {
                    news = updates.recv() => news.unwrap_or_else(|| Err(Status::internal("the work has stopped"))),
                    order = self.incoming.message() => {
                        order?.ok_or_else(|| Status::cancelled("symex has disconnected"))?;
                        finish_early.store(true, Ordering::Relaxed);
                        continue;
                    }
                };
                // An error here comes from the pod's own disk, so a retry would not help.
                let Some(news) = news.map_or_else(|status| Some(failed(status.message())), |it| it.news)
                else {
                    continue;
                };
                let has_ended = matches!(news, News::Ended(_));
                self.send_news(&program, news, &mut sent).await?;
                if has_ended {
                    return Ok(());
                }
            }
        };
        let relayed = relaying.await;
        stop.cancel();
        drop(updates);
        let _ = working.await;
        relayed
    }

    /// Sends an update, preceded by its new blobs. `sent` holds the names of the blobs already sent for this job.
    async fn send_news(
        &mut self,
        program: &ProgramName,
        news: News,
        sent: &mut HashSet<String>,
    ) -> Result<(), Status> {
        let outgoing = self.outgoing.clone();
        let send = async |content| {
            outgoing.send(content).await.map_err(|_| Status::cancelled("symex has disconnected"))
        };
        for blob in transfer::outputs(&news) {
            if sent.insert(blob.name.clone()) {
                for part in transfer::parts(&self.blobs.get(program.project(), blob).await?) {
                    send(FromRunner::BlobPart(part)).await?;
                }
                self.cached_blobs.push(blob.clone());
            }
        }
        send(FromRunner::News(CarryOutResponse { news: Some(news) })).await
    }

    async fn host(&mut self, program: &ProgramName, job: &Job, assignment: &Assignment) -> Host {
        let target = job.target.clone().unwrap_or_default();
        let listed = assignment.read_only.iter().map(PathBuf::from).filter(|it| it.exists());
        let read_only = listed.clone().chain(listed.filter_map(|it| python_installation(&it))).collect();
        let mut host = if target.image.is_empty() {
            Host::server(read_only)
        } else {
            let source = match &target.image_source {
                Some(blob) => self.blobs.get(program.project(), blob).await.ok(),
                None => None,
            };
            let reported =
                target.report.iter().flat_map(|report| &report.frames).map(|it| PathBuf::from(&it.file));
            let hints: Vec<_> = env::current_dir().into_iter().chain(reported.take(MAX_HINTS)).collect();
            let examine = move || {
                let files = source.and_then(|it| files_in(&it).ok()).unwrap_or_default();
                let mut image = Image::examine(&files, &hints);
                if target.omit_image_files {
                    image.omit_extra_files();
                }
                image
            };
            Host::in_image(read_only, blocking(examine).await)
        };
        let hosts: Vec<_> = assignment.download_hosts.iter().filter_map(|host| host.parse().ok()).collect();
        if !hosts.is_empty() {
            host.downloads = Downloads::Only(hosts);
        }
        host
    }
}

fn failed(reason: &str) -> News {
    let failure = Failure::Pod(format!("the job's pod cannot continue: {reason}"));
    News::Ended(Job { result: Some(job::Result::Failure(failure.into())), ..Job::default() })
}
