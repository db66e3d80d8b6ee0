//! `inquest tokens`: creates, rotates and revokes a project's tokens.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use inquest_client::{all_pages, json::enum_word};
use inquest_proto::{
    names::id_of,
    v1::{
        CreateTokenRequest, DeleteTokenRequest, ListTokensRequest, RotateTokenRequest, Token,
        project_service_client::ProjectServiceClient, token,
    },
};
use serde_json::json;

use crate::{
    args::{ServerArgs, values},
    output::{self, Output, Table, note, plain},
};

#[derive(clap::Args)]
#[command(after_help = "All of these need the administrator's token.")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Create a token for the project, and print its secret. The secret cannot be shown again
    Create {
        /// What the token may do, separated by commas, such as `read,write`
        #[arg(long = "scope", required_unless_present = "dsn", value_delimiter = ',', value_name = "SCOPE")]
        scopes: Vec<Scope>,
        /// What the token is for
        #[arg(long)]
        description: Option<String>,
        /// Assign every report that is sent with this token to this program
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
        /// Let the token expire after this time, such as 90d [default: never]
        #[arg(long, value_name = "TIME", value_parser = lifetime)]
        expires_in: Option<Duration>,
        /// Reuse the key and the project number of this Sentry DSN, so that shipped programs can keep reporting. The
        /// scope is then `ingest`
        #[arg(long, value_name = "DSN")]
        dsn: Option<String>,
    },
    /// Give a token a new secret, and print it. The secret cannot be shown again
    Rotate {
        /// The token's id or name, not its secret
        id: String,
        /// How long the old secret keeps working
        #[arg(long, value_name = "TIME", default_value = "1d", value_parser = lifetime)]
        overlap: Duration,
    },
    /// List the project's tokens
    List {
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// Revoke a token
    Revoke {
        /// The token's id or name, not its secret
        id: String,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scope {
    /// Send reports
    Ingest,
    /// Get, list, search and watch
    Read,
    /// Create, change and cancel, which includes building and running code in the sandbox
    Write,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let (mut service, parent) = (client.service(ProjectServiceClient::new), client.project.to_string());
    let name_of = |id: String| if id.contains('/') { id } else { client.project.child("tokens", &id) };
    match args.verb {
        Verb::Create { mut scopes, description, program, expires_in, dsn } => {
            if scopes.is_empty() {
                scopes.push(Scope::Ingest);
            }
            let scopes = scopes.into_iter().map(|scope| match scope {
                Scope::Ingest => token::Scope::Ingest as i32,
                Scope::Read => token::Scope::Read as i32,
                Scope::Write => token::Scope::Write as i32,
            });
            let token = Token {
                description: description.unwrap_or_default(),
                program: program.unwrap_or_default(),
                scopes: scopes.collect(),
                expire_time: expires_in.map(|time| inquest_proto::time::timestamp(SystemTime::now() + time)),
                ..Token::default()
            };
            let request = CreateTokenRequest {
                parent,
                token: Some(token),
                existing_dsn: dsn.unwrap_or_default(),
                ..Default::default()
            };
            show_secret(out, "Created", &service.create_token(request).await?.into_inner())
        }
        Verb::Rotate { id, overlap } => {
            let request = RotateTokenRequest { name: name_of(id), overlap: Some(overlap.into()) };
            show_secret(out, "Rotated", &service.rotate_token(request).await?.into_inner())
        }
        Verb::List { limit } => {
            let tokens = all_pages(limit, async |page_size, page_token| {
                let request = ListTokensRequest { parent: parent.clone(), page_size, page_token };
                let page = service.list_tokens(request).await?.into_inner();
                Ok((page.tokens, page.next_page_token))
            })
            .await?;
            out.show(&json!({ "tokens": tokens }), || table(&tokens))
        }
        Verb::Revoke { id } => {
            let name = name_of(id);
            service.delete_token(DeleteTokenRequest { name: name.clone() }).await?;
            out.show(&json!({ "name": name }), || format!("Revoked {}.", plain(&id_of(&name))))
        }
    }
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok().filter(|time| time.as_secs() < 100 * 365 * 24 * 3600);
    time.ok_or("give a time with its unit, such as 12h or 90d")
}

fn show_secret(out: Output, verb: &str, token: &Token) -> Result<()> {
    note(format!("{verb} the token {}. Its secret cannot be shown again.", id_of(&token.name)));
    if !token.dsn.is_empty() && !out.is_json() {
        note(format!("Its DSN is {}", token.dsn));
    }
    out.show(token, || &token.secret)
}

fn table(tokens: &[Token]) -> Table {
    let mut table = Table::new(["token", "scopes", "program", "created", "expires", "description"]);
    for token in tokens {
        let scopes: Vec<_> = token.scopes().map(|scope| enum_word(scope.as_str_name())).collect();
        table.row([
            &id_of(&token.name),
            &scopes.join(","),
            &token.program,
            &output::time(token.create_time),
            &output::time(token.expire_time),
            &token.description,
        ]);
    }
    table
}
