//! The subcommands. Each has a module with its arguments and a `run` function.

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
    /// Create a small program with a history and a crash, and investigate it
    Demo(demo::Args),
    /// Find a reproducer, the faulty line and the culprit commit for a crash report
    Investigate(investigate::Args),
    /// Check that a patch or a revision fixes an investigated bug
    CheckFix(check_fix::Args),
    /// Write an inquest.toml with the discovered build and tests, for you to edit
    Init(init::Args),
    /// Group crash reports into buckets, one for each bug, without a server
    Analyze(analyze::Args),
    /// Generate tests for a program that was built with inquest-cc
    Explore(explore::Args),
    /// Run generated tests on any build, in the sandbox
    Replay(replay::Args),
    /// Turn generated tests into shell scripts that run without Inquest
    Export(export::Args),
    /// Rank lines by what passing and failing tests cover
    Localize(localize::Args),
    /// Rank the commits of a range by how well they explain a symptom
    Suspects(suspects::Args),
    /// Index a repository's history for `suspects`, and train the risk model on it
    Index(index::Args),
    /// Run the server: all five services and the web console in one process
    Up(up::Args),
    /// Run one service of a cluster
    Serve(serve::Args),
    /// Run symex's jobs inside the pod of a Kubernetes Job
    #[command(hide = true)]
    Runner(runner::Args),
    /// Send crash reports to the server
    Report(report::Args),
    /// Run a program, and report its crash or hang
    Run(run::Args),
    /// Upload and manage symbol files, source maps and ProGuard mappings
    Symbols(symbols::Args),
    /// List, inspect, merge, split and resolve buckets
    Buckets(buckets::Args),
    /// Show when, where and on which machines programs fail
    Stats(stats::Args),
    /// Try out, set and apply a project's grouping rules
    Rules(rules::Args),
    /// Open, watch and cancel investigations
    Investigations(investigations::Args),
    /// Send notifications about bugs to webhooks, Slack, email, GitHub or GitLab
    Notifications(notifications::Args),
    /// Register programs and their repositories
    Programs(programs::Args),
    /// Register builds, and record which rings run them
    Builds(builds::Args),
    /// Search a registered program's commits for the cause of a symptom
    Commits(commits::Args),
    /// Show the suspect commits for alerts from Alertmanager
    Alerts(alerts::Args),
    /// Generate and run tests on the server
    Jobs(jobs::Args),
    /// Collect the coverage of each test, upload it, and rank its lines
    Spectra(spectra::Args),
    /// Label ranked lines as clean or faulty, and rank them again
    Sessions(sessions::Args),
    /// Serve buckets, investigations and fix checks to a coding agent over MCP
    Mcp(mcp::Args),
    /// Watch the server's events
    Events(events::Args),
    /// Upload and download blobs, such as dumps and attachments
    Blobs(blobs::Args),
    /// Create and list projects, and set their quotas and privacy
    Projects(projects::Args),
    /// Create, list, rotate and revoke tokens
    Tokens(tokens::Args),
    /// Permanently erase a user's data, a sample, a bucket, a program or a project
    Erase(erase::Args),
    /// Create or update the projects and programs that a file lists
    Apply(apply::Args),
    /// Show, pause and resume the server's services
    Services(services::Args),
    /// List, replay and discard the messages that services could not handle
    DeadLetters(dead_letters::Args),
    /// Copy a running server's data into a file
    Backup(backup::BackupArgs),
    /// Restore a backup into a running server, which may have any number of replicas
    Restore(backup::RestoreArgs),
    /// Check this machine, a project or a server for problems
    Doctor(doctor::Args),
    /// Print a shell completion script
    Completions(completions::Args),
}

impl Command {
    /// Runs the command. `definition` returns the definition of the whole command line, which `completions` needs.
    pub(crate) async fn run(self, out: Output, definition: fn() -> clap::Command) -> Result<()> {
        match self {
            Self::Demo(args) => demo::run(args, out).await,
            Self::Investigate(args) => investigate::run(args, out).await,
            Self::CheckFix(args) => check_fix::run(args, out).await,
            Self::Mcp(args) => mcp::run(args).await,
            Self::Init(args) => init::run(args, out),
            Self::Analyze(args) => analyze::run(args, out),
            Self::Explore(args) => explore::run(args, out).await,
            Self::Replay(args) => replay::run(args, out).await,
            Self::Export(args) => export::run(args, out).await,
            Self::Localize(args) => localize::run(args, out).await,
            Self::Suspects(args) => suspects::run(args, out).await,
            Self::Index(args) => index::run(args, out),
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
            Self::Completions(args) => completions::run(args, definition(), out),
        }
    }
}
