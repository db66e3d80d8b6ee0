//! Parses review comments from the JSON output of the APIs and command-line tools of GitHub and GitLab.

use serde_json::{Map, Value};

use super::Comment;
use crate::CommitId;
use crate::text::hash;

/// Comments are truncated to this length.
const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_ANCHORS: usize = 50;
/// JSON pointers to the fields that contain commit ids.
const COMMIT_FIELDS: [&str; 9] = [
    "/commit_id",
    "/original_commit_id",
    "/merge_commit_sha",
    "/squash_commit_sha",
    "/sha",
    "/head/sha",
    "/position/head_sha",
    "/mergeCommit/oid",
    "/commit/oid",
];
/// The fields that contain nested comments, or pages of comments.
const LISTS: [&str; 8] =
    ["comments", "reviews", "notes", "discussions", "reviewThreads", "nodes", "items", "data"];

#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    #[error("it is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error("it holds the error {0:?} in place of comments")]
    Refusal(String),
    #[error(
        "it holds no comment on a commit, a pull request or a merge request; give what \
         `gh api --paginate repos/OWNER/NAME/pulls/comments` or GitLab's discussions API returns"
    )]
    NoComments,
}

/// Parses one JSON value, or several in a row as a paginated API call prints them. An empty list is not an error.
pub fn parse_reviews(json: &str) -> Result<Vec<Comment>, ReviewError> {
    let (mut comments, mut only_empty_lists) = (Vec::new(), !json.trim().is_empty());
    for value in serde_json::Deserializer::from_str(json).into_iter::<Value>() {
        let value = value?;
        if let Some(message) = value.get("message").and_then(Value::as_str) {
            return Err(ReviewError::Refusal(message.chars().take(200).collect()));
        }
        only_empty_lists &= value.as_array().is_some_and(Vec::is_empty);
        collect(&value, &[], &mut comments);
    }
    if comments.is_empty() && !only_empty_lists { Err(ReviewError::NoComments) } else { Ok(comments) }
}

fn collect(value: &Value, inherited: &[String], comments: &mut Vec<Comment>) {
    let Value::Object(fields) = value else {
        return value.as_array().into_iter().flatten().for_each(|item| collect(item, inherited, comments));
    };
    let listed =
        fields.get("commits").and_then(Value::as_array).into_iter().flatten().filter_map(|it| it.get("oid"));
    let commits = COMMIT_FIELDS.iter().filter_map(|field| value.pointer(field)).chain(listed);
    let commits = commits.filter_map(|id| CommitId::from_hex(id.as_str()?)).map(|id| id.to_string());
    let mut anchors: Vec<String> =
        request(fields).into_iter().chain(commits).chain(inherited.to_vec()).take(MAX_ANCHORS).collect();
    anchors.sort();
    anchors.dedup();

    let text =
        |name: &str| fields.get(name).and_then(Value::as_str).map(str::trim).filter(|text| !text.is_empty());
    let is_from_forge = fields.get("system") == Some(&Value::Bool(true));
    if let Some(text) = text("body").or(text("note")).or(text("description"))
        && !anchors.is_empty()
        && !is_from_forge
    {
        let text = text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace("\r\n", "\n");
        let own = fields.get("id").map_or_else(|| text.clone(), Value::to_string);
        let id = format!("{:016x}", hash(format!("{} {own}", anchors[0]).as_bytes()));
        comments.push(Comment { id, text, anchors: anchors.clone() });
    }
    LISTS.iter().filter_map(|list| fields.get(*list)).for_each(|list| collect(list, &anchors, comments));
}

/// The anchor of the pull request or merge request that an object describes or belongs to.
fn request(fields: &Map<String, Value>) -> Option<String> {
    let number = |name: &str| fields.get(name).and_then(Value::as_u64);
    let in_url = |name: &str| fields.get(name)?.as_str()?.rsplit('/').next()?.parse().ok();
    let is_on_issue = fields.get("noteable_type").is_some_and(|kind| kind != "MergeRequest");
    let merge_request = number("iid").or(number("noteable_iid")).filter(|_| !is_on_issue);
    let pull_request = number("number").or(in_url("pull_request_url")).or(in_url("issue_url"));
    merge_request.map(|number| format!("!{number}")).or(pull_request.map(|number| format!("#{number}")))
}
