//! The subcommands, one module each.

mod alerts;
mod analyze;
mod apply;
mod backup;
mod blobs;
mod buckets;
mod builds;
mod check_fix;
mod commits;
mod completions;
mod dead_letters;
mod demo;
mod doctor;
mod erase;
mod events;
mod explore;
mod export;
mod index;
mod init;
mod investigate;
mod investigations;
mod jobs;
mod localize;
mod mcp;
mod notifications;
mod programs;
mod projects;
mod replay;
mod replays;
mod report;
mod rules;
mod run;
mod runner;
mod serve;
mod services;
mod sessions;
mod spectra;
mod stats;
mod suspects;
mod symbols;
mod tokens;
mod up;

use anyhow::Result;

use crate::output::Output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a small C program with a history and a crash, and investigate it
    Demo(demo::Args),
    /// Go from a crash report to an input, the faulty line and the commit
    Investigate(investigate::Args),
    /// Check that a patch or a revision fixes an investigated bug
    CheckFix(check_fix::Args),
    /// Write inquest.toml with the build and the tests that are discovered, for you to edit
    Init(init::Args),
    /// Sort crash reports into buckets, one for each bug
    Analyze(analyze::Args),
    /// Generate tests for a program that was built with inquest-cc
    Explore(explore::Args),
    /// Run generated tests on any build, in the sandbox
    Replay(replay::Args),
    /// Turn generated tests into shell scripts that need no Inquest
    Export(export::Args),
    /// Rank lines by what passing and failing tests cover
    Localize(localize::Args),
    /// Rank the commits of a range by how well they explain a symptom
    Suspects(suspects::Args),
    /// Read a repository's history ahead of searches, and train the risk model on it
    Index(index::Args),
    /// Run the server: all five services and the web console in one process
    Up(up::Args),
    /// Run one service of a cluster
    Serve(serve::Args),
    /// Do symex's jobs in the pod of a Kubernetes Job
    #[command(hide = true)]
    Runner(runner::Args),
    /// Send crash reports to the server
    Report(report::Args),
    /// Run a program, and report its crash or hang
    Run(run::Args),
    /// Upload the symbols that dumps and addresses are named with
    Symbols(symbols::Args),
    /// List, merge, split and resolve buckets
    Buckets(buckets::Args),
    /// Show when, where and on which machines programs fail
    Stats(stats::Args),
    /// Try out, set and apply a project's rules for grouping
    Rules(rules::Args),
    /// Open, watch and cancel investigations
    Investigations(investigations::Args),
    /// Send news of bugs to webhooks, Slack, email, GitHub or GitLab
    Notifications(notifications::Args),
    /// Register programs and their repositories
    Programs(programs::Args),
    /// Register builds, and note which rings run them
    Builds(builds::Args),
    /// Search a registered program's commits
    Commits(commits::Args),
    /// Show the suspects for Alertmanager's alerts
    Alerts(alerts::Args),
    /// Generate and run tests on the server
    Jobs(jobs::Args),
    /// Collect each test's coverage, upload it and rank its lines
    Spectra(spectra::Args),
    /// Label ranked lines clean or faulty, and rank again
    Sessions(sessions::Args),
    /// Serve buckets, investigations and check-fix to a coding agent, by the Model Context Protocol
    Mcp(mcp::Args),
    /// Watch events
    Events(events::Args),
    /// Upload and download large content
    Blobs(blobs::Args),
    /// Make and list projects, and set their quotas
    Projects(projects::Args),
    /// Make, list, rotate and revoke tokens
    Tokens(tokens::Args),
    /// Erase the data of a user, a sample, a bucket, a program or a project for good
    Erase(erase::Args),
    /// Make or update the projects and programs that a file lists
    Apply(apply::Args),
    /// Show, pause and resume the server's services
    Services(services::Args),
    /// List, replay and discard the work that services have set aside
    DeadLetters(dead_letters::Args),
    /// Copy a running server's data into a file
    Backup(backup::BackupArgs),
    /// Give a server the data of a backup, with any number of replicas
    Restore(backup::RestoreArgs),
    /// Say what is missing on this machine, and what ails the server
    Doctor(doctor::Args),
    /// Print a script with which a shell completes these commands
    Completions(completions::Args),
}

impl Command {
    pub(crate) async fn run(self, out: Output) -> Result<()> {
        match self {
            Self::Demo(args) => demo::run(args, out).await,
            Self::Investigate(args) => investigate::run(args, out).await,
            Self::CheckFix(args) => check_fix::run(args, out).await,
            Self::Mcp(args) => mcp::run(args).await,
            Self::Init(args) => init::run(args, out),
            Self::Analyze(args) => analyze::run(args, out).await,
            Self::Explore(args) => explore::run(args, out).await,
            Self::Replay(args) => replay::run(args, out).await,
            Self::Export(args) => export::run(args, out).await,
            Self::Localize(args) => localize::run(args, out).await,
            Self::Suspects(args) => suspects::run(args, out).await,
            Self::Index(args) => index::run(args, out).await,
            Self::Up(args) => up::run(args, out).await,
            Self::Serve(args) => serve::run(args, out).await,
            Self::Runner(args) => runner::run(args).await,
            Self::Report(args) => report::run(args, out).await,
            Self::Run(args) => run::run(args, out).await,
            Self::Symbols(args) => symbols::run(args, out).await,
            Self::Buckets(args) => buckets::run(args, out).await,
            Self::Stats(args) => stats::run(args, out).await,
            Self::Rules(args) => rules::run(args, out).await,
            Self::Investigations(args) => investigations::run(args, out).await,
            Self::Notifications(args) => notifications::run(args, out).await,
            Self::Programs(args) => programs::run(args, out).await,
            Self::Builds(args) => builds::run(args, out).await,
            Self::Alerts(args) => alerts::run(args, out).await,
            Self::Commits(args) => commits::run(args, out).await,
            Self::Jobs(args) => jobs::run(args, out).await,
            Self::Spectra(args) => spectra::run(args, out).await,
            Self::Sessions(args) => sessions::run(args, out).await,
            Self::Events(args) => events::run(args, out).await,
            Self::Blobs(args) => blobs::run(args, out).await,
            Self::Projects(args) => projects::run(args, out).await,
            Self::Tokens(args) => tokens::run(args, out).await,
            Self::Erase(args) => erase::run(args, out).await,
            Self::Apply(args) => apply::run(args, out).await,
            Self::Services(args) => services::run(args, out).await,
            Self::DeadLetters(args) => dead_letters::run(args, out).await,
            Self::Backup(args) => backup::backup(args, out).await,
            Self::Restore(args) => backup::restore(args, out).await,
            Self::Doctor(args) => doctor::run(args, out).await,
            Self::Completions(args) => completions::run(args, out),
        }
    }
}
