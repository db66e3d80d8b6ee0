//! `inquest spectra`: collects per-test coverage, and stores it on a server.

mod collect;

use std::{ffi::OsString, sync::Arc};

use anyhow::Result;
use futures_util::stream;
use inquest_client::{Client, UsageError, all_pages};
use inquest_localize_engine::Spectra;
use inquest_proto::{
    names::{ProgramName, id_of},
    v1::{
        GetSpectraSetRequest, ListSpectraSetsRequest, ListSpectraSetsResponse, RankElementsRequest,
        SpectraSet, UploadSpectraRequest, localize_service_client::LocalizeServiceClient,
    },
};

use super::localize::{Inputs, ranking::Ranking};
use crate::{
    args::{RankingArgs, ServerArgs, values},
    output::{Output, Table, note, time},
    present::listing::{Format, FormatArgs, Listing},
};

pub(super) const COLLECTION: &str = "spectraSets";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// The program that the spectra belong to. Only uploads need it
    #[arg(long, global = true, value_name = "NAME")]
    program: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Run a test command, record what each test covers, and rank the lines if any test fails
    Collect {
        /// Upload the spectra to the server, and print the stored set instead of a ranking
        #[arg(long)]
        upload: bool,
        /// The version of the build that is tested
        #[arg(long, requires = "upload")]
        version: Option<String>,
        #[command(flatten)]
        ranking: RankingArgs,
        #[command(flatten)]
        format: FormatArgs,
        #[command(flatten)]
        tests: collect::Args,
    },
    /// Run a Rust test binary one test at a time; cargo calls this during `collect`
    #[command(hide = true)]
    RunRustTests {
        #[arg(required = true, last = true)]
        command: Vec<OsString>,
    },
    /// Store spectra on the server
    Upload {
        #[command(flatten)]
        inputs: Inputs,
        /// The version of the build that the spectra were collected on
        #[arg(long)]
        version: Option<String>,
    },
    /// List stored spectra, newest first
    List {
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// Show the size of stored spectra
    Show {
        /// The id or full name of the spectra
        id: String,
    },
    /// Rank the elements of stored spectra
    Rank {
        /// The id or full name of the spectra
        id: String,
        #[command(flatten)]
        ranking: RankingArgs,
        #[command(flatten)]
        format: FormatArgs,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let program = args.program.as_deref();
    let owner = || {
        program.ok_or_else(|| {
            UsageError("name the program that the spectra belong to with --program NAME".into())
        })
    };
    let show = |set: SpectraSet| out.show(&set, || table(std::slice::from_ref(&set)));
    match args.verb {
        Verb::RunRustTests { command } => {
            inquest_localize_collect::run_rust_tests(&command, |message| note(message))
        }
        Verb::Collect { upload: true, version, tests, .. } => {
            let (owner, client) = (owner()?, args.server.connect()?);
            show(upload(&client, owner, version, collect::run(&tests)?).await?)
        }
        Verb::Collect { ranking, format, tests, .. } => {
            let ((format, top), spectra) = (format.choose(out)?, collect::run(&tests)?);
            let (directory, count) = (tests.out.display(), spectra.tests().len());
            if spectra.require_failure().is_ok() {
                note(format!(
                    "\nThe spectra are in {directory}. Label them with: inquest localize {directory} --interactive\n"
                ));
                return Ranking::new(spectra, &ranking, false, format, top)?.show(&[], None);
            }
            note(format!(
                "All {count} tests pass. Their spectra are in {directory}, for `inquest spectra upload`."
            ));
            let nothing =
                Listing { heading: String::new(), changes: Vec::new(), elements: Vec::new(), error: None };
            if format == Format::Table { Ok(()) } else { nothing.show(format) }
        }
        Verb::Upload { inputs, version } => {
            let (owner, client) = (owner()?, args.server.connect()?);
            show(upload(&client, owner, version, inputs.read()?).await?)
        }
        Verb::List { limit } => {
            let client = args.server.connect()?;
            let mut service = client.service(LocalizeServiceClient::new);
            let parent = client.programs(program)?.to_string();
            let spectra_sets = all_pages(limit, async |page_size, page_token| {
                let request = ListSpectraSetsRequest { parent: parent.clone(), page_size, page_token };
                let page = service.list_spectra_sets(request).await?.into_inner();
                Ok((page.spectra_sets, page.next_page_token))
            });
            let list = ListSpectraSetsResponse { spectra_sets: spectra_sets.await?, ..Default::default() };
            out.show(&list, || table(&list.spectra_sets))
        }
        Verb::Show { id } => {
            let client = args.server.connect()?;
            let name = client.name(program, COLLECTION, &id)?;
            show(
                client
                    .service(LocalizeServiceClient::new)
                    .get_spectra_set(GetSpectraSetRequest { name })
                    .await?
                    .into_inner(),
            )
        }
        Verb::Rank { id, ranking, format } => {
            let ((format, top), client) = (format.choose(out)?, args.server.connect()?);
            let (name, (formula, method, grain)) =
                (client.name(program, COLLECTION, &id)?, ranking.choices());
            let (formula, method, grain) = (formula.into(), method.into(), grain.into());
            let elements = all_pages(Some(top), async |page_size, page_token| {
                let request =
                    RankElementsRequest { name: name.clone(), formula, page_size, page_token, grain, method };
                let page =
                    client.service(LocalizeServiceClient::new).rank_elements(request).await?.into_inner();
                Ok((page.elements, page.next_page_token))
            });
            Listing { heading: String::new(), changes: Vec::new(), elements: elements.await?, error: None }
                .show(format)
        }
    }
}

async fn upload(
    client: &Client,
    program: &str,
    version: Option<String>,
    spectra: Spectra,
) -> Result<SpectraSet> {
    let program = client.program(program)?;
    let build = version.map(|version| program.child("builds", version.trim())).unwrap_or_default();
    let first = UploadSpectraRequest { parent: program.to_string(), build, ..Default::default() };
    let parts = inquest_localize::upload_parts(Arc::new(spectra));
    let rest = parts.map(|part| UploadSpectraRequest { part: Some(part), ..Default::default() });
    let requests: Box<dyn Iterator<Item = _> + Send> = Box::new([first].into_iter().chain(rest));
    Ok(client.service(LocalizeServiceClient::new).upload_spectra(stream::iter(requests)).await?.into_inner())
}

/// Returns the name of the program that a resource belongs to.
pub(super) fn program_of(resource: &str) -> String {
    ProgramName::of(resource).map(|program| program.id().to_owned()).unwrap_or_default()
}

fn table(sets: &[SpectraSet]) -> String {
    if sets.is_empty() {
        return "No spectra are stored. Add some with `inquest spectra collect --upload` or `upload`.".into();
    }
    let mut table = Table::new(["id", "program", "version", "elements", "failing", "passing", "stored"]);
    for set in sets {
        table.row([
            &id_of(&set.name),
            &program_of(&set.name),
            &id_of(&set.build),
            &set.element_count,
            &set.failing_count,
            &set.passing_count,
            &time(set.create_time),
        ]);
    }
    table.to_string()
}
