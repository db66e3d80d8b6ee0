//! Compares Inquest's verdict with a case's correct answer, and sums up all cases.

use std::time::Duration;

use serde::Deserialize;

use super::case::{Answer, Line};

const TOP_LINES: usize = 5;

/// The output of `inquest --json investigate`. The default value stands for a run without output.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CaseResult {
    pub(super) reproducer: Option<serde::de::IgnoredAny>,
    pub(super) lines: Vec<Line>,
    pub(super) spectrum_lines: Vec<Line>,
    /// The ranking by plain Ochiai on the same tests. It is not part of the output.
    #[serde(default)]
    pub(super) plain_lines: Vec<Line>,
    pub(super) commits: Vec<Commit>,
    pub(super) builds: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Commit {
    sha: String,
    verified: bool,
    /// The rank, counted from 1.
    rank_before_verification: Option<usize>,
}

/// One case's results. Every rank is counted from 1.
#[derive(Debug, PartialEq)]
pub(super) struct Score {
    reproduced: bool,
    line: Option<usize>,
    spectrum_line: Option<usize>,
    plain_line: Option<usize>,
    commit: Option<usize>,
    commit_before_verification: Option<usize>,
    verified: bool,
    innocent_verified: bool,
    builds: u32,
    time: Duration,
    blame_is_right: bool,
    frame: Option<usize>,
}

impl Score {
    pub(super) const HEADING: &str =
        "repro  line  spectra  ochiai  commit  before  verified  builds    time  blame  frame";

    pub(super) fn new(answer: &Answer, verdict: &CaseResult, time: Duration) -> Self {
        let rank = |lines: &[Line]| {
            (1..).zip(lines).find(|(_, line)| answer.faulty_lines.contains(line)).map(|at| at.0)
        };
        let culprit = (1..).zip(&verdict.commits).find(|(_, commit)| commit.sha == answer.culprit);
        Self {
            reproduced: verdict.reproducer.is_some(),
            line: rank(&verdict.lines),
            spectrum_line: rank(&verdict.spectrum_lines),
            plain_line: rank(&verdict.plain_lines),
            commit: culprit.map(|(rank, _)| rank),
            commit_before_verification: culprit.and_then(|(_, commit)| commit.rank_before_verification),
            verified: culprit.is_some_and(|(_, commit)| commit.verified),
            innocent_verified: verdict
                .commits
                .iter()
                .any(|commit| commit.verified && commit.sha != answer.culprit),
            builds: verdict.builds,
            time,
            blame_is_right: answer.blamed == answer.culprit,
            frame: rank(&answer.frames),
        }
    }

    pub(super) fn row(&self) -> String {
        let yes = |flag| if flag { "yes" } else { "no" };
        let rank = |rank: Option<usize>| rank.map_or("-".to_owned(), |rank| rank.to_string());
        format!(
            "{:>5}  {:>4}  {:>7}  {:>6}  {:>6}  {:>6}  {:>8}  {:>6}  {:>4.0} s  {:>5}  {:>5}",
            yes(self.reproduced),
            rank(self.line),
            rank(self.spectrum_line),
            rank(self.plain_line),
            rank(self.commit),
            rank(self.commit_before_verification),
            if self.innocent_verified { "WRONG" } else { yes(self.verified) },
            self.builds,
            self.time.as_secs_f64(),
            yes(self.blame_is_right),
            rank(self.frame),
        )
    }
}

/// Formats the summary table. `scores` must not be empty.
pub(super) fn totals(scores: &[Score]) -> String {
    let share = |name: &str, holds: fn(&Score) -> bool| {
        let count = scores.iter().filter(|score| holds(score)).count();
        let percent = 100.0 * count as f64 / scores.len() as f64;
        format!("{name:<46}{count:>3}/{} {percent:>4.0}%", scores.len())
    };
    let mut times: Vec<_> = scores.iter().map(|score| score.time).collect();
    times.sort();
    let median = (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2;
    let builds: Vec<_> = scores.iter().filter(|score| score.verified).map(|score| score.builds).collect();
    let mean_builds = match builds.len() {
        0 => "-".to_owned(),
        cases => format!("{:.1}", f64::from(builds.iter().sum::<u32>()) / cases as f64),
    };
    [
        share("Reproduced", |score| score.reproduced),
        share("Faulty line in the top five", |score| is_top(score.line)),
        share("  from the spectra alone", |score| is_top(score.spectrum_line)),
        share("  baseline: plain Ochiai on the same tests", |score| is_top(score.plain_line)),
        share("  baseline: among the top five own frames", |score| is_top(score.frame)),
        share("Culprit first", |score| score.commit == Some(1)),
        share("  before verification", |score| score.commit_before_verification == Some(1)),
        share("  baseline: git blame of the top own frame", |score| score.blame_is_right),
        share("Culprit verified", |score| score.verified),
        share("An innocent commit called verified", |score| score.innocent_verified),
        format!("{:<46}{mean_builds:>6}", "Mean builds for a verified culprit"),
        format!("{:<46}{:>6.1} s", "Median time", median.as_secs_f64()),
    ]
    .join("\n")
}

fn is_top(rank: Option<usize>) -> bool {
    rank.is_some_and(|rank| rank <= TOP_LINES)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::mutate::Operator;
    use super::*;

    fn lines(numbers: &[usize]) -> Vec<Line> {
        numbers.iter().map(|&line| Line { file: "a.c".into(), line }).collect()
    }

    fn answer() -> Answer {
        Answer {
            operator: Operator::DroppedCall,
            function: "f".into(),
            faulty_lines: lines(&[10, 12]),
            culprit: "bad".into(),
            frames: lines(&[40, 12]),
            blamed: "other".into(),
            pool_passing: 0.9,
        }
    }

    fn score(verified: &str, seconds: u64) -> Score {
        let verdict = json!({
            "reproducer": {"path": "input"},
            "lines": [{"file": "b.c", "line": 10, "score": 1.0}, {"file": "a.c", "line": 12, "score": 0.5}],
            "spectrumLines": lines(&[1, 2, 3, 4, 5, 10]),
            "plainLines": lines(&[1, 2, 12]),
            "commits": [
                {"sha": "bad", "verified": verified == "bad", "rankBeforeVerification": 2},
                {"sha": "other", "verified": verified == "other", "rankBeforeVerification": 1},
            ],
            "builds": 4,
        });
        Score::new(&answer(), &serde_json::from_value(verdict).unwrap(), Duration::from_secs(seconds))
    }

    #[test]
    fn a_row_gives_each_rank() {
        let row = score("bad", 30).row();
        assert_eq!(row.split_whitespace().collect::<Vec<_>>().join(" "), "yes 2 6 3 1 2 yes 4 30 s no 2");
        assert_eq!(row.len(), Score::HEADING.len());
    }

    #[test]
    fn a_case_with_no_verdict_counts_against_every_share_but_the_baselines() {
        let missed = Score::new(&answer(), &CaseResult::default(), Duration::from_secs(120));
        let table = totals(&[score("bad", 10), score("other", 20), score("bad", 40), missed]);
        let rows: Vec<_> =
            table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(
            rows,
            [
                "Reproduced 3/4 75%",
                "Faulty line in the top five 3/4 75%",
                "from the spectra alone 0/4 0%",
                "baseline: plain Ochiai on the same tests 3/4 75%",
                "baseline: among the top five own frames 4/4 100%",
                "Culprit first 3/4 75%",
                "before verification 0/4 0%",
                "baseline: git blame of the top own frame 0/4 0%",
                "Culprit verified 2/4 50%",
                "An innocent commit called verified 1/4 25%",
                "Mean builds for a verified culprit 4.0",
                "Median time 30.0 s",
            ]
        );
    }
}
