//! Tests of ranking with past symptoms and review comments.

use inquest_commitsearch_engine::{Knowledge, PastSymptom, parse_reviews};

use crate::fixture::{Fixture, reasons, scored};

#[test]
fn a_word_that_most_earlier_symptoms_had_counts_less() {
    let repo = Fixture::with(&[("a.txt", "a")]);
    for name in ["probe", "ledger", "a", "b", "c"] {
        repo.filler(name);
    }
    let first = |past: &str| {
        let symptoms = vec![PastSymptom::new(past, None); 20];
        scored(&repo.rank_knowing("probe: ledger", &Knowledge { symptoms, ..Knowledge::default() }))[0]
            .to_owned()
    };
    assert_eq!((first("probe: disk").as_str(), first("ledger: disk").as_str()), ("ledger", "probe"));
}

#[test]
fn review_comments_reach_the_commits_that_they_are_about() {
    let repo = Fixture::with(&[("a.txt", "a")]);
    let direct = repo.filler("direct");
    repo.filler("squashed (#12)");
    repo.filler("other (#120)");
    repo.git(&["checkout", "-q", "-b", "side"]);
    repo.filler("merged");
    repo.git(&["checkout", "-q", "main"]);
    repo.git(&["merge", "-q", "--no-ff", "-m", "Merge\n\nSee merge request shop/ledger!7", "side"]);
    let pages = format!(
        r#"[{{"id": 1, "body": "This may deadlock.", "commit_id": "{direct}"}}]
        [{{"id": 2, "body": "What of daylight saving?", "pull_request_url": "https://example.com/pulls/12"}}]
        [{{"id": "d", "notes": [
            {{"id": 3, "body": "The quota could overflow.", "noteable_type": "MergeRequest", "noteable_iid": 7}},
            {{"id": 4, "body": "assigned the deadlock label", "system": true, "noteable_iid": 7}}]}}]"#
    );
    let knowledge = Knowledge { comments: parse_reviews(&pages).unwrap(), ..Knowledge::default() };
    for (symptom, subject) in [("deadlock", "direct"), ("daylight", "squashed (#12)"), ("quota", "merged")] {
        let ranking = repo.rank_knowing(symptom, &knowledge);
        assert_eq!(scored(&ranking), [subject]);
        assert!(reasons(&ranking, subject).starts_with("its review comments share"));
    }
}

#[test]
fn a_file_without_comments_is_refused_with_the_cause() {
    let refusal = |json: &str| parse_reviews(json).unwrap_err().to_string();
    assert!(refusal(r#"{"message": "Bad credentials"}"#).contains("Bad credentials"));
    assert!(refusal("[{\"id\": 1,").contains("not JSON"));
    assert!(
        refusal(r#"[{"id": 1, "body": "Of nothing."}]"#).contains("no comment")
            && refusal("").contains("no comment")
    );
    assert_eq!(parse_reviews("[]\r\n[]").unwrap(), []);
}
