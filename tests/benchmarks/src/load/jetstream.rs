//! The baseline for NATS: sends the same bytes through a plain file-backed JetStream work queue, with message ids and
//! double acks.

use anyhow::{Result, anyhow};
use async_nats::jetstream::{self, consumer::pull, message::PublishMessage, stream};
use futures_util::{StreamExt, TryStreamExt};
use prost::Message;

use super::{fleet::Failure, send};

const SUBJECT: &str = "bare";
/// The most publications in flight, and the most acknowledgements in flight.
const WINDOW: usize = 512;

pub(super) async fn pass_through(url: &str, failures: &[Failure]) -> Result<()> {
    let (producer, consumer) = (async_nats::connect(url).await?, async_nats::connect(url).await?);
    let config = stream::Config {
        name: "BARE".into(),
        subjects: vec![SUBJECT.into()],
        retention: stream::RetentionPolicy::WorkQueue,
        storage: stream::StorageType::File,
        ..Default::default()
    };
    let queue = jetstream::new(consumer).create_stream(config).await?;
    let consumer = queue
        .create_consumer(pull::Config { durable_name: Some("worker".into()), ..Default::default() })
        .await?;
    let producer = &jetstream::new(producer);

    let publish =
        futures_util::stream::iter(failures).map(Ok).try_for_each_concurrent(WINDOW, |failure| async move {
            let payload = send::request(*failure, Failure::report).encode_to_vec();
            let message = PublishMessage::build().message_id(failure.request_id()).payload(payload.into());
            producer.send_publish(SUBJECT, message).await?.await?;
            anyhow::Ok(())
        });
    let messages = consumer.messages().await?.take(failures.len()).err_into();
    let consume = messages.try_for_each_concurrent(WINDOW, |message| async move {
        message.double_ack().await.map_err(|error| anyhow!(error))
    });
    tokio::try_join!(publish, consume).map(drop)
}
