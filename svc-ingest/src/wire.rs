//! Decodes protobuf requests. Two bytes can encode a message that takes hundreds in memory, so repeated fields are
//! counted before they are decoded.

use bytes::{Buf, Bytes};
use inquest_ingest_engine::{ReadError, limits};
use inquest_proto::v1::{BatchSubmitLabelsRequest, SubmitReportRequest};
use prost::{
    Message,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};

use crate::workers::Cost;

const REQUEST_REPORT: u32 = 2;
const REQUEST_HITS: u32 = 2;
const REPORT_TEXT: u32 = 4;
const REPORT_ATTACHMENTS: u32 = 8;
const REPORT_DUMP: u32 = 10;

/// Estimates the cost of decoding a request: a copy of its bytes, plus the structures of its small fields.
pub(crate) fn cost(bytes: usize) -> Cost {
    Cost { bytes, memory: bytes + limits::TREE_BYTES.min(64 * bytes) }
}

/// Decodes a report. It takes `Bytes`, from which prost copies a dump once, and not twice as from a slice.
pub(crate) fn report_request(request: Bytes) -> Result<SubmitReportRequest, ReadError> {
    let bytes = &request[..];
    if bytes.len() > limits::HEADER_BYTES {
        let in_report = |tag| fields(bytes, REQUEST_REPORT).flat_map(move |report| fields(report, tag));
        limits::check_count("attachments", in_report(REPORT_ATTACHMENTS).count(), limits::ATTACHMENTS)?;
        let bulk = [REPORT_TEXT, REPORT_ATTACHMENTS, REPORT_DUMP].into_iter().flat_map(in_report);
        let rest = bytes.len() - bulk.map(<[u8]>::len).sum::<usize>();
        limits::check_size("the report without its text, dump and attachments", rest, limits::EVENT_BYTES)?;
    }
    decode(request)
}

pub(crate) fn batch_request(bytes: &[u8]) -> Result<BatchSubmitLabelsRequest, ReadError> {
    limits::check_count("hits", fields(bytes, REQUEST_HITS).count(), limits::BATCH_ITEMS)?;
    decode(bytes)
}

pub(crate) fn decode<M: Message + Default>(bytes: impl Buf) -> Result<M, ReadError> {
    M::decode(bytes).map_err(|error| ReadError::malformed("the message", error))
}

/// Iterates over the contents of a message's fields with this number, and stops at any damage.
fn fields(mut message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        while !message.is_empty() {
            match decode_key(&mut message).ok()? {
                (tag, WireType::LengthDelimited) if tag == number => {
                    let length = usize::try_from(decode_varint(&mut message).ok()?).ok()?;
                    return message.split_off(..length);
                }
                (tag, wire_type) => {
                    skip_field(wire_type, tag, &mut message, DecodeContext::default()).ok()?
                }
            }
        }
        None
    })
}
