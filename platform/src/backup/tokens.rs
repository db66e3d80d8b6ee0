//! Restores a backup's projects and tokens, without reviving a token that was revoked or rotated since.

use std::collections::HashSet;

use inquest_proto::{Timestamp, internal::v1::Header};

use crate::{Platform, Result, TokenRecord, access, projects, store::decode};

/// The registry key for the time of the backup from which this installation restored its projects.
pub(super) const RESTORED: &str = "restored";

pub(super) async fn restore_settings(
    platform: &Platform,
    header: &Header,
    settings: Vec<(String, Vec<u8>)>,
) -> Result<()> {
    let (registry, access) = (platform.registry(), platform.access());
    let (tokens, others): (Vec<_>, Vec<_>) =
        settings.into_iter().partition(|(key, _)| key.starts_with(access::KEY_PREFIX));
    let mut known_projects = HashSet::new();
    let mut brings_projects = false;
    for (key, value) in others.iter().filter(|(key, _)| key.starts_with(projects::PROJECTS)) {
        match platform.projects().has_same(key, value).await? {
            true => _ = known_projects.insert(&key[projects::PROJECTS.len()..]),
            false => brings_projects = true,
        }
    }
    let is_format_1 = header.parts.iter().all(|part| part.format_version == 1);
    let restored = registry.get::<Timestamp>(RESTORED).await?;
    for (key, value) in &tokens {
        let record: TokenRecord = decode(value)?;
        // Format 1 did not record revocations. But if this installation has the token's project, and the token was
        // created before the project was restored here, then the installation has had the token too. If the token is
        // missing now, it was revoked.
        let was_here = is_format_1
            && known_projects.contains(record.project.as_str())
            && restored
                .zip(record.token.create_time)
                .is_none_or(|(restored, made)| made.seconds < restored.seconds);
        if !was_here {
            access.restore(key, &record).await?;
        }
    }
    if let Some(time) = header.time.filter(|_| brings_projects || restored.is_some()) {
        registry.put(RESTORED, &restored.filter(|it| it.seconds > time.seconds).unwrap_or(time)).await?;
    }
    for (key, value) in others {
        registry.put_encoded(&key, value.into()).await?;
    }
    access.remove_revoked().await
}
