//! Tests which commits are candidates: rings, late bugs, hot fixes, backports and builds from several repositories.

use inquest_tests::{Call, Repo, Server};
use serde_json::Value;

use crate::commits::column;

/// A server and a program's repository. Build 0 is registered as a starting point.
pub(crate) struct Pipeline {
    pub(crate) repo: Repo,
    pub(crate) server: Server,
}

impl Pipeline {
    pub(crate) fn new(server: Server) -> Self {
        let pipeline = Self { repo: Repo::init(), server };
        pipeline.release("0", "start", "");
        pipeline
    }

    pub(crate) fn call(&self, line: &str) -> Call {
        self.server.client(line.split_whitespace().chain(["--program", "shop"])).dir(self.repo.path())
    }

    /// Commits a file that is named after `word`, and registers the commit as a build.
    pub(crate) fn release(&self, version: &str, word: &str, flags: &str) {
        commit(&self.repo, word);
        self.call(&format!("builds register --version {version} {flags}")).text();
    }

    fn search(&self, symptom: &str, flags: &str) -> Value {
        self.call(&format!("suspects - {flags}")).stdin(symptom).json()
    }

    /// Returns the sorted subjects of the candidates that are not in the previous build.
    fn new_subjects(&self, flags: &str) -> Vec<String> {
        let ranking = self.search("zebra", flags);
        let new_subjects = ranking["commits"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| !it["reasons"].to_string().contains("had it already"));
        let mut subjects: Vec<String> =
            new_subjects.map(|it| it["subject"].as_str().unwrap().to_owned()).collect();
        subjects.sort();
        subjects
    }
}

fn commit(repo: &Repo, word: &str) -> String {
    repo.commit(word, &[(&format!("{word}.py"), &format!("{word} = 1\n"))])
}

#[test]
fn a_ring_is_searched_between_the_builds_that_it_ran() {
    let pipeline = Pipeline::new(Server::up(&[]));
    for (version, word) in [("1", "basket"), ("2", "coupon"), ("3", "refund"), ("4", "wallet")] {
        pipeline.release(version, word, "--ring canary");
    }
    for line in ["1 --at 5h", "3 --at 3h", "4 --at 2h", "3 --at 1h"] {
        pipeline.call(&format!("builds promote --ring world {line}")).text();
    }
    assert_eq!(pipeline.new_subjects("--ring canary"), ["wallet"]);
    // The ring skipped build 2, and was rolled back from build 4.
    assert_eq!(pipeline.new_subjects("--ring world"), ["coupon", "refund"]);
    assert_eq!(pipeline.new_subjects("--ring world --at 90m"), ["wallet"]);

    let refusal = |flags: &str| pipeline.call(&format!("suspects - {flags}")).stdin("a").fails_with(1);
    assert!(refusal("--ring wrold").contains("its rings are canary, world"));
    assert!(refusal("--ring world --at 6h").contains("had no build yet"));
    assert!(pipeline.call("builds promote 9 --ring world").fails_with(1).contains("9"));
}

#[test]
fn a_bug_that_surfaces_a_build_late_is_found() {
    let pipeline = Pipeline::new(Server::up(&[]));
    pipeline.release("1", "coupon", "");
    for word in ["refund", "basket", "parcel"] {
        commit(&pipeline.repo, word);
    }
    pipeline.release("2", "wallet", "");
    let ranking = pipeline.search("The coupon is refused", "");
    assert_eq!(ranking["commits"][0]["subject"], "coupon", "{ranking}");
    assert!(ranking["commits"][0]["reasons"].to_string().contains("build 1 had it already"));
    assert!(
        !column(&pipeline.search("The coupon is refused", "--good 1")["commits"], "subject")
            .contains(&"coupon")
    );
}

#[test]
fn a_hot_fix_includes_the_commits_of_its_base_and_a_backport_counts_as_shipped() {
    let pipeline = Pipeline::new(Server::up(&[]));
    let repo = &pipeline.repo;
    pipeline.release("1", "basket", "--ring world");
    commit(repo, "coupon");
    let fixed_version = commit(repo, "refund");
    repo.git(&["checkout", "-q", "-b", "release", "HEAD~2"]);
    repo.git(&["cherry-pick", &fixed_version]);
    let backport = repo.git(&["rev-parse", "HEAD"]);
    pipeline.call("builds register --version 1.1 --hotfix-of 1 --ring world").text();
    assert_eq!(pipeline.new_subjects("--ring world"), ["basket", "refund"]);

    repo.git(&["checkout", "-q", "main"]);
    pipeline.release("2", "wallet", "--ring world");
    assert_eq!(pipeline.new_subjects("--ring world"), ["coupon", "wallet"]);
    assert_eq!(pipeline.search("refund", "--ring world")["commits"][0]["sameChanges"][0], backport);
    assert!(
        pipeline.call("builds register --version 3 --hotfix-of 9").fails_with(1).contains("not registered")
    );
}

#[test]
fn all_repositories_of_a_build_are_ranked_in_one_list() {
    let (pipeline, library) = (Pipeline::new(Server::up(&[])), Repo::init());
    let register = |version: &str| {
        let source = format!("--source={}=HEAD", library.path().display());
        pipeline.call(&format!("builds register --version {version}")).arg(source).text()
    };
    commit(&library, "start");
    commit(&pipeline.repo, "basket");
    register("1");
    let culprit = commit(&library, "rounding");
    commit(&pipeline.repo, "wallet");
    register("2");
    let ranking = pipeline.search("Rounding is wrong", "--good 1");
    assert_eq!(column(&ranking["commits"], "subject"), ["rounding", "wallet"]);
    assert_eq!(
        (&ranking["commits"][0]["sha"], &ranking["commits"][0]["repository"]),
        (&culprit.into(), &library.path().to_str().into())
    );

    // A build may differ from the previous build only in its library.
    commit(&library, "currency");
    register("3");
    assert_eq!(pipeline.new_subjects(""), ["currency"]);
}

#[test]
fn a_build_keeps_its_latest_image_and_a_program_its_build_image() {
    let pipeline = Pipeline::new(Server::up(&[]));
    pipeline.release("1", "basket", "--image images.example.com/shop:1");
    let register = |more: &str| pipeline.call(format!("builds register --version 1 {more}").trim());
    assert_eq!(register("").json()["image"], "images.example.com/shop:1");
    assert_eq!(register("--image images.example.com/shop:2").json()["image"], "images.example.com/shop:2");
    assert!(register("--image https://images.example.com/shop").fails_with(1).contains("build.image"));
    assert_eq!(pipeline.call("builds show 1").json()["image"], "images.example.com/shop:2");

    let update = |image| pipeline.server.client(["programs", "update", "shop", "--build-image", image]);
    assert_eq!(update("golang:1.24").json()["buildImage"], "golang:1.24");
    assert!(update("Go Lang").fails_with(1).contains("program.build_image"));
    assert_ne!(update("").json()["buildImage"], "golang:1.24");
}
