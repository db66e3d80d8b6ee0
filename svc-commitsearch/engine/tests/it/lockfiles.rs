//! Tests of ranking changes to lockfiles.

use inquest_commitsearch_engine::{Knowledge, PathFilter, Query};
use inquest_stacktrace::{Frame, Trace};

use crate::fixture::Fixture;

/// Each case has a lockfile's name, a template for its entries, a package's name, and the file and function of a frame
/// in that package.
const CASES: [(&str, &str, &str, &str, &str); 10] = [
    ("Cargo.lock", "[[package]]\nname = \"NAME\"\nversion = \"V\"\n", "date-fmt", "", "date_fmt::parse"),
    (
        "poetry.lock",
        "[[package]]\nname = \"NAME\"\nversion = \"V\"\n",
        "Date-Fmt",
        "/venv/site-packages/date_fmt/a.py",
        "f",
    ),
    (
        "requirements.txt",
        "NAME[fast]==V ; python_version > '3'\n",
        "datefmt",
        "C:\\Lib\\site-packages\\datefmt.py",
        "f",
    ),
    (
        "package-lock.json",
        "\"node_modules/NAME\": {\"version\": \"V\"}",
        "@shop/date",
        "/app/node_modules/@shop/date/a.js",
        "f",
    ),
    ("yarn.lock", "\"NAME@^1\":\n  version \"V\"\n", "@shop/date", "/app/node_modules/@shop/date/a.js", "f"),
    (
        "pnpm-lock.yaml",
        "  NAME@V:\n    engines: {}\n",
        "date",
        "/app/node_modules/.pnpm/date@1.1/node_modules/date/a.js",
        "f",
    ),
    ("go.mod", "require NAME vV\n", "example.com/date", "", "example.com/date.Parse"),
    ("Gemfile.lock", "    NAME (V)\n", "date", "/usr/lib/gems/date-1.1/lib/a.rb", "f"),
    (
        "gradle.lockfile",
        "NAME:core:V=runtimeClasspath\n",
        "com.example.date",
        "Parser.java",
        "com.example.date.Parser.run",
    ),
    ("packages.lock.json", "\"NAME\": {\"resolved\": \"V\"}", "Example.Date", "", "Example.Date.Parser.Run"),
];

#[test]
fn a_change_to_a_lockfile_is_a_suspect_for_frames_in_that_package() {
    for (path, entry, name, file, function) in CASES {
        let lockfile = |own: &str, other: &str| {
            let entries = [(name.to_owned(), own), (format!("{name}time"), other)];
            let entries = entries.map(|(name, version)| entry.replace("NAME", &name).replace('V', version));
            if path.ends_with(".json") {
                format!("{{\"packages\": {{\n{}\n}}}}", entries.join(",\n"))
            } else {
                entries.concat()
            }
        };
        let repo = Fixture::with(&[(path, &lockfile("1.0", "2.0"))]);
        for (message, own, other) in [("Own", "1.1", "2.0"), ("Other", "1.1", "2.1")] {
            repo.write(path, lockfile(own, other));
            repo.commit(message);
        }
        let frame = Frame { file: file.into(), function: function.into(), ..Frame::default() };
        let trace = Trace { frames: vec![frame], ..Trace::default() };
        let (filter, knowledge) = (&PathFilter::default(), &Knowledge::default());
        let query = Query { symptom: "", trace: Some(&trace), lines: &[], filter, knowledge };
        let repository = repo.open();
        let ranking = repository.rank(&repository.range(Some("v1"), "HEAD").unwrap(), &query).unwrap();

        let [first, second] = &ranking.suspects[..] else { panic!("{path}: {ranking:?}") };
        assert_eq!(first.commit.subject, "Own", "{path}");
        let reason = &first.reasons[0];
        assert!(
            reason.starts_with(&format!("updated {name}"))
                && reason.ends_with("1.1, the package of frame 1 of the trace"),
            "{path}: {reason}"
        );
        assert!(!second.reasons.concat().contains("the package of"), "{path}: {:?}", second.reasons);
    }
}
