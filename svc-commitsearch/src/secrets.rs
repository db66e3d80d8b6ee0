//! Handles a program's secrets: its repository's credentials and its webhook's URL. They are stored sealed (encrypted),
//! so that a backup does not reveal them.

use inquest_commitsearch_engine::Remote;
use inquest_platform::SecretCipher;
use inquest_proto::names::ProgramName;

use crate::catalog::{self, ProgramRecord};
use crate::repositories::Address;
use crate::{Error, Service};

impl ProgramRecord {
    /// Stores the repository's address in sealed form, if it contains credentials.
    pub(crate) fn seal_repository(&mut self, cipher: &SecretCipher, given: &str) {
        let has_secret = Remote::parse(given).ok().flatten().is_some_and(|remote| remote.has_credentials());
        self.sealed_repository = if has_secret { cipher.seal(&self.program.name, given) } else { Vec::new() };
    }

    pub(crate) fn seal_webhook(&mut self, cipher: &SecretCipher, given: &str) {
        self.sealed_webhook =
            if given.is_empty() { Vec::new() } else { cipher.seal(&self.program.name, given) };
    }
}

impl Service {
    pub(crate) async fn cipher(&self) -> inquest_platform::Result<&SecretCipher> {
        self.cipher
            .get_or_try_init(|| SecretCipher::load(self.platform.registry(), self.secrets_key.as_deref()))
            .await
    }

    /// A program's repository, with its credentials.
    pub(crate) async fn repository(&self, program: &ProgramName) -> Result<Address, Error> {
        let record = self.program_once_ready(program).await?;
        let given = self.unseal(program, &record.sealed_repository, "--repo").await?;
        Address::new(program.project(), given.as_ref().unwrap_or(&record.program.repository))
    }

    /// The full URL of a program's webhook, if it has one.
    pub(crate) async fn webhook(&self, program: &ProgramName) -> Result<Option<String>, Error> {
        self.unseal(program, &self.program_once_ready(program).await?.sealed_webhook, "--webhook").await
    }

    async fn program_once_ready(&self, program: &ProgramName) -> Result<ProgramRecord, Error> {
        self.ready.cancelled().await;
        catalog::program(&self.store, program)
    }

    async fn unseal(
        &self,
        program: &ProgramName,
        sealed: &[u8],
        flag: &'static str,
    ) -> Result<Option<String>, Error> {
        if sealed.is_empty() {
            return Ok(None);
        }
        let secret = self.cipher().await?.open(&program.to_string(), sealed);
        secret.map(Some).ok_or_else(|| Error::SecretUnreadable { program: program.id().to_owned(), flag })
    }
}

/// Seals with the current key every secret that is stored in plain text or under an earlier key.
pub(crate) async fn reseal_all(service: &Service) -> inquest_platform::Result<()> {
    let (cipher, mut txn, mut has_changed) = (service.cipher().await?, service.store.begin().await, false);
    for program in catalog::all_programs(&service.store)? {
        let key = catalog::program_key(&program);
        let Some(mut record) = txn.get::<ProgramRecord>(&key)? else { continue };
        let outdated = |plain: &mut String, sealed: &[u8]| match plain.is_empty() {
            false => Some(std::mem::take(plain)),
            true => cipher
                .open(&program.to_string(), sealed)
                .filter(|_| !cipher.is_current(&program.to_string(), sealed)),
        };
        let repository = outdated(&mut record.plain_repository, &record.sealed_repository);
        let webhook = outdated(&mut record.plain_webhook, &record.sealed_webhook);
        repository.iter().for_each(|given| record.seal_repository(cipher, given));
        webhook.iter().for_each(|given| record.seal_webhook(cipher, given));
        if repository.is_some() || webhook.is_some() {
            txn.put(key, &record);
            has_changed = true;
        }
    }
    txn.commit().await?;
    if has_changed { service.store.compact().await } else { Ok(()) }
}
