//! Stores what is known about a program besides its commits: past symptoms, review comments and culprits. After each
//! new build, a task indexes the history and trains the risk model.

use std::collections::BTreeSet;

use inquest_commitsearch_engine::{Comment, Commit, CommitId, Knowledge, PastSymptom, review_anchors};
use inquest_platform::{Key, Result, Store, Task, TaskQueue, Txn};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::ReviewComment;
use inquest_stacktrace::Trace;
use tonic::Status;

use crate::{Error, Service, catalog};

const SYMPTOMS: &str = "symptoms";
const SYMPTOM_COUNTS: &str = "symptom-counts";
const COMMENTS: &str = "comments";
const CULPRITS: &str = "culprits";
/// The queue of training tasks. A task's input is the program's name.
const TRAININGS: TaskQueue<String> = TaskQueue::new("trainings");
/// The most symptoms that are stored for a program. A new symptom replaces the oldest.
const MAX_SYMPTOMS: u64 = 500;
/// Commits are indexed in batches, so that searches can run and the service can stop between them.
const INDEX_BATCH_COMMITS: usize = 128;

#[derive(Clone, PartialEq, prost::Message)]
struct SymptomRecord {
    #[prost(fixed64, repeated, tag = "1")]
    terms: Vec<u64>,
}

pub(crate) fn start(service: &Service) {
    let trainer = service.clone();
    service.platform.run_tasks(&service.store, &TRAININGS, 1, move |task| train(trainer.clone(), task));
}

pub(crate) fn record_symptom(
    txn: &mut Txn,
    program: &ProgramName,
    text: &str,
    trace: Option<&Trace>,
) -> Result<()> {
    let counter = Key::new(program, SYMPTOM_COUNTS);
    let count: u64 = txn.get(&counter)?.unwrap_or_default();
    txn.put(
        Key::new(program, SYMPTOMS).number(count % MAX_SYMPTOMS),
        &SymptomRecord { terms: PastSymptom::new(text, trace).0 },
    );
    txn.put(counter, &(count + 1));
    Ok(())
}

/// Stores a review comment, and returns whether it is new.
pub(crate) fn record_comment(txn: &mut Txn, program: &ProgramName, comment: &ReviewComment) -> Result<bool> {
    let mut is_new = true;
    for anchor in &comment.anchors {
        let key = Key::new(program, COMMENTS).text(anchor).text(&comment.id);
        is_new &= txn.get::<ReviewComment>(&key)?.is_none();
        txn.put(key, &ReviewComment { anchors: Vec::new(), ..comment.clone() });
    }
    Ok(is_new)
}

pub(crate) fn record_culprit(
    txn: &mut Txn,
    program: &ProgramName,
    sha: &str,
    is_culprit: bool,
) -> Result<()> {
    let key = Key::new(program, CULPRITS).text(sha);
    if is_culprit {
        txn.put(key, &sha.to_owned())
    } else {
        txn.delete(key)
    }
    queue_training(txn, program)
}

pub(crate) fn queue_training(txn: &mut Txn, program: &ProgramName) -> Result<()> {
    TRAININGS.enqueue(txn, program, "risk", &program.to_string())
}

/// Loads a program's knowledge. Review comments are loaded only for the commits in `lists`.
pub(crate) fn load<'a>(
    store: &Store,
    program: &ProgramName,
    lists: impl Iterator<Item = &'a [Commit]>,
) -> Result<Knowledge> {
    let mut knowledge = Knowledge::default();
    for record in store.scan::<SymptomRecord>(&Key::new(program, SYMPTOMS)) {
        knowledge.symptoms.push(PastSymptom(record?.1.terms));
    }
    for record in store.scan::<String>(&Key::new(program, CULPRITS)) {
        knowledge.culprits.extend(CommitId::from_hex(&record?.1));
    }
    for anchor in lists.flat_map(review_anchors).flatten().collect::<BTreeSet<_>>() {
        for record in store.scan::<ReviewComment>(&Key::new(program, COMMENTS).text(&anchor)) {
            let ReviewComment { id, text, .. } = record?.1;
            knowledge.comments.push(Comment { id, text, anchors: vec![anchor.clone()] });
        }
    }
    Ok(knowledge)
}

/// Trains the risk model. A failure is only logged, because a search also works without a stored model.
async fn train(service: Service, task: Task<String>) -> Result<(), Status> {
    let program = ProgramName::parse(&task.input)?;
    match task.stop.run_until_cancelled(learn(&service, &program)).await {
        None => return Ok(()),
        Some(Err(error)) => {
            tracing::warn!(%program, error = error.explain(), "the risk model was not trained")
        }
        Some(Ok(())) => {}
    }
    let mut txn = service.store.begin().await;
    task.finish(&mut txn)?;
    Ok(txn.commit().await?)
}

async fn learn(service: &Service, program: &ProgramName) -> Result<(), Error> {
    let Service { store, repositories, history, .. } = service.clone();
    let newest = catalog::builds(&store, &Programs::One(program.clone()))?.into_iter().next();
    let Some(build) = newest.filter(|_| history > 0) else { return Ok(()) };
    let address = service.repository(program).await?;
    let commits =
        repositories.read(&address, move |it| Ok(it.history(it.resolve(&build.commit)?, history)?)).await?;
    for batch in commits.chunks(INDEX_BATCH_COMMITS).map(<[Commit]>::to_vec) {
        repositories.read(&address, move |repository| Ok(repository.index_commits(&batch)?)).await?;
    }
    let program = program.clone();
    let training = repositories.read(&address, move |repository| {
        repository.train_risk(&commits, &load(&store, &program, [&commits[..]].into_iter())?)?;
        Ok(())
    });
    training.await
}
