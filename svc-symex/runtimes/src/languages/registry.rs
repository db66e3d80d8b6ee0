//! Lists the languages in which tests are generated as source code.

use inquest_proto::v1::Trace;

use super::go::Go;
use super::jvm::Jvm;
use super::node::Node;
use super::python::Python;
use super::rust::Rust;
use crate::TestLanguage;

/// Every language in which tests are generated as source code.
pub const TEST_LANGUAGES: [&dyn TestLanguage; 5] = [&Python, &Node, &Go, &Jvm, &Rust];

/// Finds the language that generates tests for a report's trace format.
pub fn test_language_for(report: &Trace) -> Option<&'static dyn TestLanguage> {
    TEST_LANGUAGES.into_iter().find(|runtime| runtime.format().name() == report.format)
}
