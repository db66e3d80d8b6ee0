//! Checks that typed ids are stored under the protobuf tags that earlier releases used for plain numbers.

use inquest_bucket_engine::{BucketId, NodeId, VariantId};
use prost::Message;

use super::{Alias, Bucket, CrashKey, SharedFinding, Stored, Variant};

/// A `fixed64` field with a small value.
fn single(tag: u8, value: u8) -> Vec<u8> {
    [&[tag << 3 | 1][..], &u64::from(value).to_le_bytes()].concat()
}

/// A packed `repeated fixed64` field with one small value.
fn repeated(tag: u8, value: u8) -> Vec<u8> {
    [&[tag << 3 | 2, 8][..], &u64::from(value).to_le_bytes()].concat()
}

/// Checks that the encoded row contains each field, and that loading and storing it again changes no byte.
#[track_caller]
fn check<T: Stored>(row: T, fields: &[Vec<u8>]) {
    let bytes = row.pack().encode_to_vec();
    for field in fields {
        assert!(bytes.windows(field.len()).any(|it| it == field), "{field:?} is not in {bytes:?}");
    }
    let loaded = T::unpack(T::Record::decode(&bytes[..]).unwrap()).unwrap();
    assert_eq!(loaded.pack().encode_to_vec(), bytes);
}

#[test]
fn ids_are_stored_under_their_original_tags() {
    let bucket = Bucket {
        id: BucketId(1),
        variants: vec![VariantId(2)],
        merged_into: Some(BucketId(3)),
        merged_ids: vec![BucketId(4)],
        ..Bucket::default()
    };
    check(bucket, &[single(1, 1), repeated(3, 2), single(4, 3), repeated(5, 4)]);
    let variant = Variant {
        bucket: BucketId(1),
        former_buckets: vec![BucketId(2)],
        index_nodes: vec![NodeId(3)],
        former_ids: vec![VariantId(4)],
        aliases: vec![VariantId(5)],
        ..Variant::default()
    };
    check(variant, &[single(1, 1), repeated(6, 2), repeated(7, 3), repeated(9, 4), repeated(11, 5)]);
    check(CrashKey { variants: vec![VariantId(1)], ..CrashKey::default() }, &[repeated(2, 1)]);
    check(Alias { variant: VariantId(1) }, &[single(1, 1)]);
    check(SharedFinding { variants: vec![VariantId(1)] }, &[repeated(1, 1)]);
}
