//! `inquest sessions`: works with stored rankings that learn from users' labels.

use anyhow::{Context, Result};
use inquest_client::{UsageError, all_pages, json::enum_word};
use inquest_proto::{
    names::{ProgramName, id_of},
    v1::{
        CreateSessionRequest, ElementLabel, GetSessionRequest, GetSpectraSetRequest, LabelElementsRequest,
        ListSessionsRequest, ListSessionsResponse, Session, UndoLabelRequest, WatchSessionRequest,
        element_label::Judgement, localize_service_client::LocalizeServiceClient,
    },
};

use super::{
    localize::{
        ranking::{Edit, Round},
        terminal,
    },
    spectra::{self, program_of},
};
use crate::{
    args::{RankingArgs, ServerArgs, SourceArgs, values},
    output::{Output, Table, time},
    present::listing::{Format, FormatArgs, Listing},
};

const COLLECTION: &str = "sessions";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// Only this program's sessions
    #[arg(long, global = true, value_name = "NAME")]
    program: Option<String>,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Start a session on stored spectra
    Create {
        /// The id or full name of the spectra
        spectra: String,
        #[command(flatten)]
        ranking: RankingArgs,
    },
    /// List sessions, newest first
    List {
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// Show a session's labels and its ranking
    Show(Id),
    /// Show a session's ranking now, and again after each change
    Watch(Id),
    /// Label elements, and rank again
    #[command(group = clap::ArgGroup::new("labels").required(true).multiple(true))]
    Label {
        #[command(flatten)]
        session: Id,
        /// An element to label as clean, such as `src/cart.c:41`. May be repeated
        #[arg(long, value_name = "ELEMENT", group = "labels")]
        clean: Vec<String>,
        /// An element to label as faulty. May be repeated
        #[arg(long, value_name = "ELEMENT", group = "labels")]
        faulty: Vec<String>,
        /// Show the source in the terminal, and take one key press for each label
        #[arg(long, group = "labels", conflicts_with_all = ["clean", "faulty"])]
        interactive: bool,
        #[command(flatten)]
        source: SourceArgs,
    },
    /// Remove a label, and rank again
    Undo {
        #[command(flatten)]
        session: Id,
        /// The labelled element [default: the element that this token labelled last]
        element: Option<String>,
    },
}

#[derive(clap::Args)]
struct Id {
    /// The session's id or full name. An investigation's session has the investigation's id
    id: String,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let (client, program) = (args.server.connect()?, args.program.as_deref());
    let mut service = client.service(LocalizeServiceClient::new);
    let name = |session: Id| client.name(program, COLLECTION, &session.id);
    let (format, top) = args.format.choose(out)?;
    let show = |mut session: Session| {
        session.elements.truncate(top);
        if format == Format::Json {
            return Output::new(true).show(&session, String::new);
        }
        Listing {
            heading: describe(&session),
            changes: session.changes,
            elements: session.elements,
            error: None,
        }
        .show(format)
    };
    let answer = match args.verb {
        Verb::Create { spectra, ranking } => {
            let name = client.name(program, spectra::COLLECTION, &spectra)?;
            let spectra_set = service.get_spectra_set(GetSpectraSetRequest { name }).await?.into_inner().name;
            let parent = ProgramName::of(&spectra_set)?.to_string();
            let mut session = Session { spectra_set, ..Session::default() };
            let (formula, method, grain) = ranking.choices();
            (session.formula, session.method, session.grain) = (formula.into(), method.into(), grain.into());
            service
                .create_session(CreateSessionRequest { parent, session: Some(session), ..Default::default() })
                .await
        }
        Verb::Show(session) => {
            let max_elements = top.try_into().unwrap_or(0);
            service.get_session(GetSessionRequest { name: name(session)?, max_elements }).await
        }
        Verb::Label { interactive: true, .. } if !terminal::has_terminal() || format != Format::Table => {
            return Err(UsageError(
                "--interactive needs a terminal; a script can give --clean and --faulty".into(),
            )
            .into());
        }
        Verb::Label { session, interactive: true, source, .. } => {
            let name = name(session)?;
            let first = service
                .get_session(GetSessionRequest { name: name.clone(), ..Default::default() })
                .await?
                .into_inner();
            // Other people may add labels at the same time, and undo must not remove theirs.
            let mut own = Vec::new();
            let apply = async |edit| {
                let name = name.clone();
                let answer = match edit {
                    Edit::Label(element, judgement) => {
                        let labels = labels(vec![element.clone()], judgement).collect();
                        service
                            .label_elements(LabelElementsRequest { name, labels, ..Default::default() })
                            .await
                            .inspect(|_| own.push(element))
                    }
                    Edit::Undo(element) => {
                        let element =
                            element.or_else(|| own.pop()).context("you have given no label to undo")?;
                        service.undo_label(UndoLabelRequest { name, element, ..Default::default() }).await
                    }
                };
                Ok(round(answer?.into_inner()))
            };
            return terminal::run(round(first), &source.checkout()?, apply).await;
        }
        Verb::Label { session, clean, faulty, .. } => {
            let labels = labels(clean, Judgement::Clean).chain(labels(faulty, Judgement::Faulty)).collect();
            service
                .label_elements(LabelElementsRequest { name: name(session)?, labels, ..Default::default() })
                .await
        }
        Verb::Undo { session, element } => {
            service
                .undo_label(UndoLabelRequest {
                    name: name(session)?,
                    element: element.unwrap_or_default(),
                    ..Default::default()
                })
                .await
        }
        Verb::Watch(session) => {
            let mut rounds =
                service.watch_session(WatchSessionRequest { name: name(session)? }).await?.into_inner();
            while let Some(session) = rounds.message().await? {
                show(session)?;
            }
            return Ok(());
        }
        Verb::List { limit } => {
            let parent = client.programs(program)?.to_string();
            let sessions = all_pages(limit, async |page_size, page_token| {
                let request = ListSessionsRequest { parent: parent.clone(), page_size, page_token };
                let page = service.list_sessions(request).await?.into_inner();
                Ok((page.sessions, page.next_page_token))
            });
            let list = ListSessionsResponse { sessions: sessions.await?, ..Default::default() };
            return out.show(&list, || table(&list.sessions));
        }
    };
    show(answer?.into_inner())
}

fn labels(elements: Vec<String>, judgement: Judgement) -> impl Iterator<Item = ElementLabel> {
    elements.into_iter().map(move |element| ElementLabel {
        element,
        judgement: judgement.into(),
        ..Default::default()
    })
}

fn describe(session: &Session) -> String {
    let (id, program) = (id_of(&session.name), program_of(&session.name));
    let mut lines =
        vec![format!("Session {id} of {program}, round {}: {}", session.round, settings(session))];
    for judgement in [Judgement::Faulty, Judgement::Clean] {
        let labelled = session.labels.iter().filter(|label| label.judgement() == judgement);
        let elements: Vec<&str> = labelled.map(|label| &*label.element).collect();
        if !elements.is_empty() {
            lines.push(format!("Labelled {}: {}", enum_word(judgement.as_str_name()), elements.join(", ")));
        }
    }
    lines.iter().map(|line| crate::output::plain(line)).collect::<Vec<_>>().join("\n")
}

fn round(session: Session) -> Round {
    let faulty = session.labels.iter().filter(|label| label.judgement() == Judgement::Faulty);
    Round {
        heading: describe(&session).lines().next().unwrap_or_default().to_owned(),
        faults: faulty.map(|label| label.element.clone()).collect(),
        changes: session.changes,
        elements: session.elements,
    }
}

fn settings(session: &Session) -> String {
    format!("{}, {}", enum_word(session.formula().as_str_name()), enum_word(session.method().as_str_name()))
}

fn table(sessions: &[Session]) -> String {
    if sessions.is_empty() {
        return "There are no sessions. Start one with `inquest sessions create`.".into();
    }
    let mut table = Table::new(["id", "program", "ranks", "by", "labels", "updated"]);
    for session in sessions {
        let subject = match session.investigation.as_str() {
            "" => format!("spectra {}", id_of(&session.spectra_set)),
            _ if session.title.is_empty() => "its investigation".to_owned(),
            _ => session.title.clone(),
        };
        table.row([
            &id_of(&session.name),
            &program_of(&session.name),
            &subject,
            &settings(session),
            &session.labels.len(),
            &time(session.update_time),
        ]);
    }
    table.to_string()
}
