//! Machines' bootstrap tokens.
//!
//! A launch that is sent again must have the same user data, and boatswain may read no token back. So a
//! token's secret is derived from one key, the Machine's UID and the token's ID.

use std::time::Duration;

use boatswain_api::{BootstrapToken, machines::names::TOKEN_KEY_SECRET, names, releases::stored_time};
use boatswain_nodes::bootstrap::token_text;
use boatswain_runtime::{ApiError, ApiResultExt};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, api::PostParams};
use sha2::Sha256;
use tokio::sync::Mutex;

/// As long as the approver gives a new Machine.
const LIFETIME: Duration = Duration::from_hours(2);
/// A launch takes a token only while it has this long left.
const USEFUL_LIFE: Duration = Duration::from_mins(90);
const KEY_ENTRY: &str = "key";

/// The token of an earlier attempt, if that lasts long enough, or else a new one.
pub(super) fn for_launch(held: Option<&BootstrapToken>, now: Timestamp) -> BootstrapToken {
    let after = |time| now.checked_add(time).unwrap_or(now);
    held.filter(|token| after(USEFUL_LIFE) <= token.expires.0).cloned().unwrap_or_else(|| BootstrapToken {
        id: token_text(6),
        expires: stored_time(after(LIFETIME)),
        secret_uid: None,
        shared_user: None,
    })
}

#[derive(Default)]
pub(super) struct TokenKey(Mutex<Option<Vec<u8>>>);

impl TokenKey {
    /// The secret half of the token `id` of the Machine `uid`. It is absent if the key's Secret is spoilt.
    pub(super) async fn secret(
        &self,
        client: Client,
        uid: &str,
        id: &str,
    ) -> Result<Option<String>, ApiError> {
        let mut key = self.0.lock().await;
        if key.is_none() {
            *key = stored_key(client).await?;
        }
        Ok(key.as_ref().and_then(|key| derive(key, uid, id)))
    }
}

async fn stored_key(client: Client) -> Result<Option<Vec<u8>>, ApiError> {
    let secrets = Api::<Secret>::namespaced(client, names::NAMESPACE);
    let fresh = Secret {
        metadata: ObjectMeta {
            name: Some(TOKEN_KEY_SECRET.to_owned()),
            labels: Some([(names::MANAGED_BY_LABEL.to_owned(), names::PROGRAM.to_owned())].into()),
            ..ObjectMeta::default()
        },
        data: Some([(KEY_ENTRY.to_owned(), ByteString(rand::random::<[u8; 32]>().to_vec()))].into()),
        immutable: Some(true),
        ..Secret::default()
    };
    let stored = match secrets.create(&PostParams::default(), &fresh).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => secrets.get(TOKEN_KEY_SECRET).await,
        created => created,
    };
    let stored = stored.during(|| format!("keep Secret/{}/{TOKEN_KEY_SECRET}", names::NAMESPACE))?;
    Ok(stored.data.and_then(|mut data| data.remove(KEY_ENTRY)).map(|key| key.0).filter(|key| key.len() >= 32))
}

fn derive(key: &[u8], uid: &str, id: &str) -> Option<String> {
    let digest =
        Hmac::<Sha256>::new_from_slice(key).ok()?.chain_update(format!("{uid}/{id}")).finalize().into_bytes();
    let (pairs, _) = digest.as_chunks::<2>();
    pairs.iter().map(|pair| char::from_digit(u32::from(u16::from_be_bytes(*pair)) % 36, 36)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_well_formed_and_depends_on_the_key_the_machine_and_the_id() {
        let secret = derive(b"key", "uid", "abcdef").unwrap();
        assert!(secret.len() == 16 && secret.chars().all(|c| c.is_ascii_digit() || c.is_ascii_lowercase()));
        assert_eq!(derive(b"key", "uid", "abcdef").unwrap(), secret);
        for other in
            [derive(b"other", "uid", "abcdef"), derive(b"key", "u", "abcdef"), derive(b"key", "uid", "a")]
        {
            assert_ne!(other.unwrap(), secret);
        }
    }
}
