//! Tests of the index as a server uses it: loaded from a store one node at a time.

use std::collections::HashMap;

use inquest_bucket_engine::{Assignment, Index, IndexNode, NodeId, Rules};

use crate::{classify, python, segv};

#[derive(Default)]
struct Store {
    nodes: HashMap<NodeId, Vec<u8>>,
    most_bytes_read: usize,
}

impl Store {
    fn assign(&mut self, text: &str) -> Assignment {
        let mut index = Index::new(Rules::built_in(), "shop");
        let report = classify(text);
        let mut bytes_read = 0;
        let stored = |key| {
            let bytes = self.nodes.get(&key).inspect(|bytes| bytes_read += bytes.len());
            bytes.map(|bytes| IndexNode::from_bytes(bytes)).transpose()
        };
        index.load(&report, stored).unwrap();
        self.most_bytes_read = self.most_bytes_read.max(bytes_read);
        let assignment = index.assign(&report);
        self.nodes.extend(index.changed().map(|(key, node)| (key, node.to_bytes())));
        assignment
    }
}

#[test]
fn ids_are_fixed_by_the_classification_and_the_scope() {
    let id = |scope| classify(&segv("put main")).variant(scope).to_string();
    assert_eq!(id("shop"), "4d06b8765c6e50d9", "stored ids depend on this; see SIGNATURE_VERSION");
    assert_ne!(id("shop"), id("bank"));
}

#[test]
fn near_duplicates_are_found_at_a_bounded_cost_among_many_with_one_blamed_function() {
    let word =
        |n: usize| -> String { n.to_string().bytes().map(|digit| char::from(digit + b'g' - b'0')).collect() };
    let by_caller = |n: usize, bottom: &str| segv(&format!("put caller{n} run {bottom}"));
    let by_message = |n: usize, bottom: &str| {
        let frames =
            [("a.py", 10 + n as u32, "check"), ("a.py", 2, "save"), ("a.py", 3, "run"), ("a.py", 4, bottom)];
        python(&format!("ValueError: no {}", word(n)), &frames)
    };
    for report in [&by_caller as &dyn Fn(usize, &str) -> String, &by_message] {
        let mut store = Store::default();
        let first: Vec<Assignment> = (0..400).map(|n| store.assign(&report(n, "main"))).collect();
        for (n, earlier) in first.iter().enumerate().step_by(7) {
            assert_eq!(earlier.near, None);
            assert_eq!(store.assign(&report(n, "work")).near.map(|near| near.variant), Some(earlier.variant));
        }
        assert!(store.most_bytes_read < 30_000, "{}", store.most_bytes_read);
    }
}

#[test]
fn a_removed_variant_leaves_nothing_in_the_index() {
    let mut store = Store::default();
    let first = store.assign(&segv("put save run main"));
    for key in &first.nodes {
        let mut node = IndexNode::from_bytes(&store.nodes.remove(key).unwrap()).unwrap();
        assert!(node.remove(first.variant) && node.is_empty());
    }
    assert!(store.nodes.is_empty());
    assert!(IndexNode::from_bytes(&[0, 9]).is_err());
}
