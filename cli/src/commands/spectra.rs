//! `inquest spectra`: the per-test coverage that a server stores.

use std::path::PathBuf;

use anyhow::Result;
use futures_util::stream;
use inquest_proto::{
    names::{ProgramName, id_of},
    v1::{
        self, GetSpectraSetRequest, ListSpectraSetsRequest, ListSpectraSetsResponse, RankElementsRequest,
        RankElementsResponse, SpectraSet, UploadSpectraRequest,
        localize_service_client::LocalizeServiceClient,
    },
};

use super::localize::{
    self,
    ranking::{self, Formula, TABLE_ROWS},
};
use crate::{
    WrongCall,
    client::{ServerArgs, all_pages},
    output::{Output, Table, time},
};

pub(super) const COLLECTION: &str = "spectraSets";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// The program that the spectra belong to; only `upload` needs it
    #[arg(long, global = true, value_name = "NAME")]
    program: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Store spectra on the server
    Upload {
        /// A matrix and a spectra file, or a GZoltar folder
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<PathBuf>,
        /// The version of the build that they were collected on
        #[arg(long)]
        version: Option<String>,
    },
    /// List stored spectra, newest first
    List {
        /// List at most this many
        #[arg(long, value_name = "N", value_parser = crate::input::count)]
        limit: Option<usize>,
    },
    /// Show the size of stored spectra
    Show {
        /// Their id or whole name
        id: String,
    },
    /// Rank the elements of stored spectra
    Rank {
        /// Their id or whole name
        id: String,
        /// The score to rank by
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        formula: Formula,
        /// How many elements to print
        #[arg(long, value_name = "N", default_value_t = TABLE_ROWS, value_parser = crate::input::count)]
        top: usize,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let program = args.program.as_deref();
    if program.is_none() && matches!(args.verb, Verb::Upload { .. }) {
        return Err(
            WrongCall("name the program that the spectra belong to with --program NAME".into()).into()
        );
    }
    let client = args.server.connect()?;
    let mut service = client.of(LocalizeServiceClient::new);
    let show = |set: SpectraSet| out.show(&set, || table(std::slice::from_ref(&set)));
    match args.verb {
        Verb::Upload { inputs, version } => {
            let program = client.program(program.unwrap_or_default())?;
            let build = version.map(|version| program.child("builds", &version)).unwrap_or_default();
            let first = UploadSpectraRequest { parent: program.to_string(), build, ..Default::default() };
            let parts = inquest_localize::upload_parts(&localize::read(&inputs)?).into_iter();
            let rest = parts.map(|part| UploadSpectraRequest { part: Some(part), ..Default::default() });
            let requests: Vec<_> = [first].into_iter().chain(rest).collect();
            show(service.upload_spectra(stream::iter(requests)).await?.into_inner())
        }
        Verb::List { limit } => {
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
            let name = client.name(program, COLLECTION, &id)?;
            show(service.get_spectra_set(GetSpectraSetRequest { name }).await?.into_inner())
        }
        Verb::Rank { id, formula, top } => {
            let (name, formula) = (client.name(program, COLLECTION, &id)?, v1::Formula::from(formula).into());
            let elements = all_pages(Some(top), async |page_size, page_token| {
                let request = RankElementsRequest { name: name.clone(), formula, page_size, page_token };
                let page = service.rank_elements(request).await?.into_inner();
                Ok((page.elements, page.next_page_token))
            });
            let ranked = RankElementsResponse { elements: elements.await?, ..Default::default() };
            out.show(&ranked, || ranking::table(&ranked.elements))
        }
    }
}

/// The program that a resource belongs to, as people name it.
pub(super) fn program_of(resource: &str) -> String {
    ProgramName::of(resource).map(|program| program.id().to_owned()).unwrap_or_default()
}

fn table(sets: &[SpectraSet]) -> String {
    if sets.is_empty() {
        return "No spectra are stored. Add some with `inquest spectra upload`.".into();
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
