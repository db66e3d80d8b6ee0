//! Converts a reproducer to regression test files that a patch can add to the repository.

use inquest_platform::ids;
use inquest_proto::v1::{RegressionFile, RunWork, Target, Test};

use super::RUN_TIMEOUT;
use crate::inputs::FixedArgs;
use crate::{Expected, ShellTest};

const ID_BYTES: usize = 8;

/// An id that distinguishes this test's files from the tests of other bugs.
pub(super) fn id_of(test: &str) -> String {
    ids::derived(&[test]).chars().take(ID_BYTES).collect()
}

/// Writes the regression test for C or C++: a shell script with the input, and the driver if the target is a library.
pub(crate) fn native_regression_test(target: &Target, work: &RunWork, test: &Test) -> Vec<RegressionFile> {
    let fixed_args = FixedArgs::of(&target.manifest.clone().unwrap_or_default());
    let input = fixed_args.add_to(&test.input.clone().unwrap_or_default());
    let expected = Expected::NoCrash(work.expected.as_ref().map(Into::into));
    let text = ShellTest { input, expected, timeout: RUN_TIMEOUT }.to_string();
    let stem = format!("tests/regression-{}", id_of(&text));
    let driver = target.driver.as_ref().map(|driver| {
        let extension = driver.origin.rsplit('.').next().unwrap_or_default();
        RegressionFile { path: format!("{stem}.{extension}"), text: driver.source.clone() }
    });
    [RegressionFile { path: format!("{stem}.sh"), text }].into_iter().chain(driver).collect()
}
