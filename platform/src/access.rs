//! Stores tokens, authenticates callers and checks their permissions.

use std::{
    collections::HashSet,
    time::{Duration, SystemTime},
};

use inquest_proto::{
    Timestamp,
    names::ProjectName,
    time,
    v1::{Token, token::Scope},
};
use prost::Message;
use tonic::{Code, Request, Status};

use crate::{Registry, Result, error::with_reason, ids};

/// The `ErrorInfo.reason` of a call that names a project other than the token's project.
pub const WRONG_PROJECT: &str = "WRONG_PROJECT";
pub(crate) const KEY_PREFIX: &str = "tokens.";
/// The registry prefix of service tokens. It differs from `KEY_PREFIX`, so that NATS can let a service write its own
/// token without letting it create other tokens.
pub(crate) const SERVICE_KEY_PREFIX: &str = "service-tokens.";
const SERVICE_SECRET_PREFIX: &str = "service_";
/// The registry prefix of revocations. The key ends in the hash of a revoked or replaced secret, and the value is the
/// time of the revocation. A restore skips these secrets.
const REVOKED_PREFIX: &str = "revoked.";

/// The kind of caller that a token authenticates.
#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Role {
    /// Has access to one project, within the token's scopes.
    Project = 0,
    /// Has access to everything, and can manage projects and tokens.
    Administrator = 1,
    /// One of Inquest's services. It has access to every project, but cannot create projects.
    Service = 2,
}

/// A stored token. Its key holds the hash of the secret; the secret itself is not stored.
#[derive(Clone, PartialEq, prost::Message)]
pub struct TokenRecord {
    #[prost(message, required, tag = "1")]
    pub token: Token,
    #[prost(enumeration = "Role", tag = "2")]
    pub role: i32,
    /// The project's id if the role is `Project`, and otherwise empty.
    #[prost(string, tag = "3")]
    pub project: String,
    /// When this secret stops working. It is set only after a rotation has replaced the secret.
    #[prost(message, optional, tag = "4")]
    pub retire_time: Option<Timestamp>,
}

impl TokenRecord {
    /// A token that belongs to no project.
    pub fn global(name: &str, role: Role) -> Self {
        let token = Token { name: name.into(), create_time: Some(time::now()), ..Token::default() };
        Self { token, role: role.into(), project: String::new(), retire_time: None }
    }

    pub fn of_project(token: Token, project: &ProjectName) -> Self {
        Self { token, role: Role::Project.into(), project: project.id().into(), retire_time: None }
    }
}

/// A handle to the tokens in the registry.
#[derive(Clone)]
pub struct Access(pub(crate) Registry);

impl Access {
    /// Generates a secret. It has only letters, digits and underscores, so that it can be the key of a DSN.
    pub fn new_secret() -> String {
        format!("inq_{}", hex::encode(ids::random_bytes::<24>()))
    }

    /// Stores a token under `secret`, and revokes all other secrets of the token with that name.
    pub async fn install(&self, secret: &str, record: &TokenRecord) -> Result<()> {
        let key = key(secret);
        self.0.put(&key, record).await?;
        self.remove_where(|other_key, other| other.token.name == record.token.name && other_key != key)
            .await?;
        Ok(())
    }

    /// Creates a token for a replica and returns its secret. The token from the replica's previous start is replaced.
    pub(crate) async fn install_for_service(&self, service: &str, ordinal: u32) -> Result<String> {
        let secret = format!("{SERVICE_SECRET_PREFIX}{service}_{ordinal}_{}", Self::new_secret());
        let hash = ids::sha256_hex(secret.as_bytes());
        self.0.put(&format!("{SERVICE_KEY_PREFIX}{service}.{ordinal}"), &hash).await.map(|()| secret)
    }

    /// Checks a service's secret. `name` is the secret without its prefix.
    async fn authenticate_service(&self, secret: &str, name: &str) -> Result<Option<Caller>> {
        let mut words = name.split('_');
        let service = words.next().filter(|it| {
            !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        });
        let Some((service, ordinal)) = service.zip(words.next().and_then(|it| it.parse::<u32>().ok())) else {
            return Ok(None);
        };
        let (key, hash) =
            (format!("{SERVICE_KEY_PREFIX}{service}.{ordinal}"), ids::sha256_hex(secret.as_bytes()));
        // The cache may still hold the hash from before the service restarted.
        let is_known = self.0.get::<String>(&key).await?.as_ref() == Some(&hash)
            || self.0.read(&key).await?.is_some_and(|stored| stored == hash.encode_to_vec());
        Ok(is_known
            .then(|| Caller(TokenRecord::global(&format!("services/{service}/{ordinal}"), Role::Service))))
    }

    /// Like [`Access::install`], for a secret that the caller chose. Returns false if another token has that secret.
    pub async fn adopt(&self, secret: &str, record: &TokenRecord) -> Result<bool> {
        let key = key(secret);
        let is_retry = |holder: TokenRecord| holder.token.name == record.token.name;
        if !self.0.create(&key, record).await? && !self.0.get(&key).await?.is_some_and(is_retry) {
            return Ok(false);
        }
        // If an earlier token with this secret was revoked, a restore would otherwise revoke the new token too.
        self.0.delete(&revocation_key(&key)).await?;
        self.install(secret, record).await.map(|()| true)
    }

    /// Revokes the token with this name. Returns whether it existed.
    pub async fn revoke(&self, name: &str) -> Result<bool> {
        self.remove_where(|_, record| record.token.name == name).await
    }

    /// Revokes all tokens of a project.
    pub(crate) async fn revoke_all(&self, project: &ProjectName) -> Result<()> {
        self.remove_where(|_, record| record.project == project.id()).await.map(drop)
    }

    /// Creates a new secret for a token. The old secrets keep working for at most `overlap`.
    pub async fn rotate(&self, name: &str, overlap: Duration) -> Result<Option<Token>> {
        let mut records = self.0.list::<TokenRecord>(KEY_PREFIX).await?;
        records.retain(|(_, record)| record.token.name == name);
        let Some((_, current)) = records.iter().find(|(_, record)| record.retire_time.is_none()) else {
            return Ok(None);
        };
        let (secret, end) = (Self::new_secret(), time::timestamp(SystemTime::now() + overlap));
        let token = Token { old_secret_expire_time: Some(end), ..current.token.clone() };
        self.0.put(&key(&secret), &TokenRecord { token: token.clone(), ..current.clone() }).await?;
        for (key, old) in records {
            let retire_time = old.retire_time.filter(|own| own.seconds < end.seconds).or(Some(end));
            match has_passed(retire_time) {
                true => self.remove(&key, &old).await?,
                false => self.0.put(&key, &TokenRecord { retire_time, ..old }).await?,
            }
        }
        Ok(Some(Token { secret, ..token }))
    }

    pub async fn list(&self) -> Result<Vec<TokenRecord>> {
        let records = self.0.list::<TokenRecord>(KEY_PREFIX).await?.into_iter().map(|(_, record)| record);
        Ok(records.filter(|record| record.retire_time.is_none()).collect())
    }

    pub async fn authenticate(&self, secret: &str) -> Result<Caller, Status> {
        if let Some(name) = secret.strip_prefix(SERVICE_SECRET_PREFIX)
            && let Some(service) = self.authenticate_service(secret, name).await?
        {
            return Ok(service);
        }
        let problem = match self.0.get::<TokenRecord>(&key(secret)).await? {
            None => "the token is unknown or has been revoked",
            Some(record) if has_passed(record.token.expire_time) => "the token has expired",
            Some(record) if has_passed(record.retire_time) => {
                "the token has been rotated; use its new secret"
            }
            Some(record) => return Ok(Caller(record)),
        };
        Err(Status::unauthenticated(problem))
    }

    async fn remove_where(&self, matches: impl Fn(&str, &TokenRecord) -> bool) -> Result<bool> {
        let mut removed = false;
        for (key, record) in self.0.list(KEY_PREFIX).await? {
            if matches(&key, &record) {
                self.remove(&key, &record).await?;
                removed = true;
            }
        }
        Ok(removed)
    }

    async fn remove(&self, key: &str, record: &TokenRecord) -> Result<()> {
        // Only project tokens are backed up, so only their revocations need a record.
        if record.role() == Role::Project {
            self.0.put(&revocation_key(key), &time::now()).await?;
        }
        self.0.delete(key).await
    }

    /// Stores a token from a backup, unless it was revoked. An existing token is not overwritten, because it may have
    /// been rotated since the backup.
    pub(crate) async fn restore(&self, key: &str, record: &TokenRecord) -> Result<()> {
        if self.0.read(&revocation_key(key)).await?.is_none() {
            self.0.create(key, record).await?;
        }
        Ok(())
    }

    /// Deletes every token that has a revocation record, such as a record that a backup has just restored.
    pub(crate) async fn remove_revoked(&self) -> Result<()> {
        let revoked: HashSet<_> =
            self.0.list_encoded(REVOKED_PREFIX).await?.into_iter().map(|(key, _)| key).collect();
        self.remove_where(|key, _| revoked.contains(&revocation_key(key))).await.map(drop)
    }
}

fn has_passed(end: Option<Timestamp>) -> bool {
    end.and_then(time::system_time).is_some_and(|end| end <= SystemTime::now())
}

/// The registry key of a secret. Secrets are long and random, so an unsalted hash is enough.
fn key(secret: &str) -> String {
    format!("{KEY_PREFIX}{}", ids::sha256_hex(secret.as_bytes()))
}

fn revocation_key(token_key: &str) -> String {
    token_key.replacen(KEY_PREFIX, REVOKED_PREFIX, 1)
}

/// An authenticated caller.
#[derive(Debug, Clone)]
pub struct Caller(TokenRecord);

impl Caller {
    /// Splits a request into its authenticated caller and its message.
    pub fn of<T>(request: Request<T>) -> Result<(Self, T), Status> {
        let (_, mut extensions, message) = request.into_parts();
        let caller = extensions.remove().ok_or_else(|| Status::unauthenticated("the call has no token"))?;
        Ok((caller, message))
    }

    /// The id of the token's project, or `None` if the token has access to all projects.
    pub fn project(&self) -> Option<&str> {
        Some(self.0.project.as_str()).filter(|project| !project.is_empty())
    }

    /// The program that the token is restricted to, if any.
    pub fn program(&self) -> Option<&str> {
        Some(self.0.token.program.as_str()).filter(|program| !program.is_empty())
    }

    /// The project number in the existing DSN that this token was created from, if any.
    pub fn dsn_project(&self) -> Option<&str> {
        Some(self.0.token.dsn_project.as_str()).filter(|number| !number.is_empty())
    }

    /// Checks that the caller has `scope` in `project`.
    pub fn authorize(&self, scope: Scope, project: &ProjectName) -> Result<(), Status> {
        if self.0.role() != Role::Project {
            Ok(())
        } else if self.0.project != project.id() {
            let (own, other) = (&self.0.project, project.id());
            let message = format!("the token belongs to the project {own}, not to {other}");
            Err(with_reason(Code::PermissionDenied, WRONG_PROJECT, message))
        } else if self.0.token.scopes().any(|held| held == scope) {
            Ok(())
        } else {
            let scope = scope.as_str_name().trim_start_matches("SCOPE_").to_lowercase();
            Err(Status::permission_denied(format!("the token lacks the scope {scope}")))
        }
    }

    /// The name of the caller's token.
    pub fn name(&self) -> &str {
        &self.0.token.name
    }

    /// The description that the token's creator wrote.
    pub fn description(&self) -> &str {
        &self.0.token.description
    }

    pub fn is_administrator(&self) -> bool {
        self.0.role() == Role::Administrator
    }

    pub fn require_service(&self) -> Result<(), Status> {
        match self.0.role() {
            Role::Service => Ok(()),
            _ => Err(Status::permission_denied("this is only for Inquest's own services")),
        }
    }

    pub fn require_administrator(&self) -> Result<(), Status> {
        match self.0.role() {
            Role::Administrator => Ok(()),
            Role::Project | Role::Service => {
                Err(Status::permission_denied("this needs an administrator's token"))
            }
        }
    }
}
