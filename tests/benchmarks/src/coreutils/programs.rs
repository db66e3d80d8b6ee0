//! The programs that are measured, their main source files, and the coverage that other tools reach on them.

use anyhow::ensure;

/// The programs of IFSE's evaluation, with the percentage of lines that it reports after four hours.
#[rustfmt::skip]
const IFSE: [(&str, f64); 79] = [
    ("base64", 72.5), ("basename", 81.9), ("cat", 58.8), ("chcon", 43.3), ("chgrp", 65.2), ("chmod", 44.9),
    ("chown", 58.5), ("chroot", 36.5), ("comm", 56.7), ("cp", 35.8), ("csplit", 64.9), ("cut", 43.5),
    ("date", 63.9), ("dd", 36.6), ("df", 57.4), ("dirname", 76.9), ("du", 61.6), ("echo", 100.0),
    ("env", 22.8), ("expand", 66.9), ("expr", 44.3), ("factor", 23.8), ("false", 44.4), ("fmt", 67.0),
    ("fold", 61.4), ("ginstall", 46.7), ("head", 36.3), ("hostid", 80.0), ("id", 65.9), ("join", 31.2),
    ("kill", 62.0), ("link", 75.0), ("ln", 62.5), ("logname", 63.6), ("ls", 30.0), ("md5sum", 39.3),
    ("mkdir", 61.1), ("mkfifo", 65.6), ("mknod", 71.2), ("mktemp", 75.3), ("mv", 66.2), ("nice", 74.7),
    ("nl", 61.8), ("nohup", 59.7), ("od", 37.2), ("paste", 76.6), ("pathchk", 56.1), ("pinky", 30.3),
    ("pr", 48.7), ("printenv", 72.9), ("printf", 65.5), ("ptx", 64.7), ("pwd", 26.4), ("readlink", 40.9),
    ("rm", 56.9), ("rmdir", 46.5), ("runcon", 71.3), ("seq", 54.6), ("shuf", 51.5), ("split", 18.8),
    ("stat", 11.5), ("stty", 40.6), ("sum", 23.3), ("sync", 77.4), ("tac", 65.8), ("tail", 19.5),
    ("tee", 52.9), ("touch", 64.7), ("tr", 28.4), ("tsort", 21.4), ("tty", 81.1), ("uname", 77.8),
    ("unexpand", 57.4), ("uniq", 61.3), ("unlink", 77.3), ("uptime", 73.0), ("users", 59.3), ("who", 27.3),
    ("whoami", 76.0),
];

/// For each program, the percentage of lines covered by KLEE in 60 s, by AFL++ in 30 s, and by both together with the
/// trivial tests.
const TEN: [(&str, [f64; 3]); 10] = [
    ("base64", [88.1, 77.1, 90.7]),
    ("cat", [67.1, 66.1, 77.9]),
    ("cut", [57.3, 39.8, 57.3]),
    ("echo", [100.0, 49.2, 100.0]),
    ("expr", [54.9, 47.5, 62.6]),
    ("fold", [78.0, 74.6, 83.0]),
    ("paste", [94.7, 70.3, 94.7]),
    ("printf", [61.4, 70.8, 83.7]),
    ("seq", [67.2, 69.1, 76.8]),
    ("tr", [48.0, 45.4, 53.6]),
];

pub(super) const PEERS: [&str; 4] = ["KLEE", "AFL++", "both", "IFSE"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Set {
    /// Ten programs on which KLEE and AFL++ were measured
    Ten,
    /// The 79 programs of IFSE's evaluation
    Ifse,
}

impl Set {
    /// Returns the programs in `only`, or all programs of the set if `only` is empty.
    pub(crate) fn programs(self, only: &[String]) -> anyhow::Result<Vec<&'static str>> {
        let all = IFSE.map(|(name, _)| name);
        for name in only {
            ensure!(all.contains(&name.as_str()), "{name:?} is none of the programs: {}", all.join(" "));
        }
        Ok(match self {
            _ if !only.is_empty() => {
                all.into_iter().filter(|name| only.iter().any(|it| it == name)).collect()
            }
            Self::Ten => TEN.map(|(name, _)| name).into(),
            Self::Ifse => all.into(),
        })
    }
}

/// Returns the name of the file in `src` that defines the program's `main`, without `.c`.
pub(super) fn main_source(program: &str) -> &str {
    match program {
        "base64" => "basenc",
        "false" => "true",
        "ginstall" => "install",
        "md5sum" | "sum" => "digest",
        _ => program,
    }
}

/// Returns the program's line coverage for each of [`PEERS`], where it is known.
pub(super) fn peers(program: &str) -> [Option<f64>; 4] {
    let measured = TEN.iter().find(|(name, _)| *name == program);
    let [klee, afl, both] = measured.map_or([None; 3], |(_, figures)| figures.map(Some));
    [klee, afl, both, IFSE.iter().find(|(name, _)| *name == program).map(|&(_, lines)| lines)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peers_figures_add_up_to_their_reported_means() {
        let mean = |set: Set, peer: usize| {
            let programs = set.programs(&[]).unwrap();
            let sum: f64 = programs.iter().map(|program| peers(program)[peer].unwrap()).sum();
            format!("{:.1}", sum / programs.len() as f64)
        };
        assert_eq!([0, 1, 2, 3].map(|peer| mean(Set::Ten, peer)), ["71.7", "61.0", "78.0", "60.6"]);
        assert_eq!(mean(Set::Ifse, 3), "54.8");
    }

    #[test]
    fn a_mistyped_program_is_refused() {
        let error = Set::Ten.programs(&["cat".into(), "dog".into()]).unwrap_err();
        assert!(error.to_string().starts_with("\"dog\" is none of the programs"), "{error}");
    }
}
