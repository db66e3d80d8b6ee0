//! Tokens, and what their bearers may do.

use inquest_proto::{
    names::ProjectName,
    v1::{Token, token::Scope},
};
use tonic::{Request, Status};

use crate::{Registry, Result, ids};

const KEY_PREFIX: &str = "tokens.";

/// Whom a token speaks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Role {
    /// One project, within the token's scopes.
    Project = 0,
    /// Everything, including projects and tokens.
    Administrator = 1,
    /// One of Inquest's services, which works for every project but makes none.
    Service = 2,
}

/// A token as it is stored: under the hash of its secret, and without it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct TokenRecord {
    #[prost(message, required, tag = "1")]
    pub token: Token,
    #[prost(enumeration = "Role", tag = "2")]
    pub role: i32,
    /// The project's id, for that role.
    #[prost(string, tag = "3")]
    pub project: String,
}

impl TokenRecord {
    /// A token that belongs to no project.
    pub fn global(name: &str, role: Role) -> Self {
        let token =
            Token { name: name.into(), create_time: Some(inquest_proto::time::now()), ..Token::default() };
        Self { token, role: role.into(), project: String::new() }
    }
}

/// The stored tokens.
#[derive(Clone)]
pub struct Access(pub(crate) Registry);

impl Access {
    /// A new secret. It holds only word characters, so that it can be the key of a DSN.
    pub fn new_secret() -> String {
        format!("inq_{}", hex::encode(ids::random_bytes::<24>()))
    }

    /// Makes `secret` the only one of the token with the record's name.
    pub async fn install(&self, secret: &str, record: &TokenRecord) -> Result<()> {
        let key = key(secret);
        self.0.put(&key, record).await?;
        self.remove_where(|other_key, other| other.token.name == record.token.name && other_key != key)
            .await?;
        Ok(())
    }

    /// Revokes the token of that name, and says whether there was one.
    pub async fn revoke(&self, name: &str) -> Result<bool> {
        self.remove_where(|_, record| record.token.name == name).await
    }

    pub async fn list(&self) -> Result<Vec<TokenRecord>> {
        Ok(self.0.list(KEY_PREFIX).await?.into_iter().map(|(_, record)| record).collect())
    }

    pub async fn authenticate(&self, secret: &str) -> Result<Caller, Status> {
        let record = self.0.get(&key(secret)).await?;
        record.map(Caller).ok_or_else(|| Status::unauthenticated("the token is unknown or has been revoked"))
    }

    async fn remove_where(&self, matches: impl Fn(&str, &TokenRecord) -> bool) -> Result<bool> {
        let mut removed = false;
        for (key, record) in self.0.list(KEY_PREFIX).await? {
            if matches(&key, &record) {
                self.0.delete(&key).await?;
                removed = true;
            }
        }
        Ok(removed)
    }
}

/// Secrets are long and random, so a plain hash guards them.
fn key(secret: &str) -> String {
    format!("{KEY_PREFIX}{}", ids::sha256_hex(secret.as_bytes()))
}

/// The bearer of a valid token.
#[derive(Debug, Clone)]
pub struct Caller(TokenRecord);

impl Caller {
    /// Splits a request into the caller whom the server has authenticated, and the message.
    pub fn of<T>(request: Request<T>) -> Result<(Self, T), Status> {
        let (_, mut extensions, message) = request.into_parts();
        let caller = extensions.remove().ok_or_else(|| Status::unauthenticated("the call has no token"))?;
        Ok((caller, message))
    }

    /// The id of the token's project, unless it works for all.
    pub fn project(&self) -> Option<&str> {
        Some(self.0.project.as_str()).filter(|project| !project.is_empty())
    }

    /// The program that the token is tied to, if any.
    pub fn program(&self) -> Option<&str> {
        Some(self.0.token.program.as_str()).filter(|program| !program.is_empty())
    }

    pub fn may(&self, scope: Scope, project: &ProjectName) -> Result<(), Status> {
        if self.0.role() != Role::Project {
            Ok(())
        } else if self.0.project != project.id() {
            let (own, other) = (&self.0.project, project.id());
            Err(Status::permission_denied(format!("the token belongs to the project {own}, not to {other}")))
        } else if self.0.token.scopes().any(|held| held == scope) {
            Ok(())
        } else {
            let scope = scope.as_str_name().trim_start_matches("SCOPE_").to_lowercase();
            Err(Status::permission_denied(format!("the token lacks the scope {scope}")))
        }
    }

    /// The name of its token.
    pub fn name(&self) -> &str {
        &self.0.token.name
    }

    pub fn may_administer(&self) -> Result<(), Status> {
        match self.0.role() {
            Role::Administrator => Ok(()),
            Role::Project | Role::Service => {
                Err(Status::permission_denied("this needs an administrator's token"))
            }
        }
    }
}
