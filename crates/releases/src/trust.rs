//! Whose signatures a release needs, and whether it has them. Every key must have signed.

use std::{collections::BTreeMap, path::PathBuf};

use boatswain_api::{names::NAMESPACE, releases::names::SETTINGS_CONFIG_MAP, text::error_chain};
use boatswain_manifests::json::Lookup;
use boatswain_registry::{
    Access, Folders, ImageName, Source,
    cluster::{MANAGED_NAMESPACE, config_map},
    http::{Download, redact},
    read_limited,
    signature::{CosignKey, CosignSignatures, Keyring, MAX_SIGNATURE_BYTES},
};
use boatswain_runtime::{ApiError, ApiResultExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, api::ListParams};

use crate::{
    Payload,
    selection::{Context, is_meant},
    settings::web_url,
};

const KEYRING: &str = "verifier-public-key-";
const COSIGN_KEY: &str = "cosign-public-key-";
const STORE: &str = "store-";
const TRUST_ANNOTATION: &str = "release.openshift.io/verification-config-map";
const SIGNATURES_LABEL: &str = "release.openshift.io/verification-signatures";

pub(crate) fn is_entry(key: &str) -> bool {
    [KEYRING, COSIGN_KEY, STORE].iter().any(|prefix| key.starts_with(prefix))
}

/// Keys and stores, by their entries' names. Two ConfigMaps may use one name, and both then count.
pub(crate) struct Trust(Vec<(String, String)>);

impl Trust {
    /// Those of the settings and of the running release. If that cannot be had, its ConfigMap in the cluster speaks for it.
    pub(crate) async fn gather(
        client: &Client,
        settings: &BTreeMap<String, String>,
        running: Option<(&Payload, &Context)>,
    ) -> Result<Self, ApiError> {
        let mut entries: Vec<(String, String)> = settings.clone().into_iter().collect();
        if let Some((payload, context)) = running {
            let maps = payload.objects.iter().filter(|object| {
                object.manifest.id.is("", "ConfigMap")
                    && object.annotation(TRUST_ANNOTATION).is_some()
                    && is_meant(payload, object, context)
            });
            for map in maps.map(|object| object.manifest.value()) {
                let data = map.get("data").and_then(|data| data.as_object()).into_iter().flatten();
                entries.extend(data.map(|(key, value)| (key.clone(), value.text("").to_owned())));
            }
        } else if let Some(map) = config_map(client, MANAGED_NAMESPACE, "release-verification").await?
            && map.annotations().contains_key(TRUST_ANNOTATION)
        {
            entries.extend(map.data.into_iter().flatten());
        }
        Ok(Self(entries))
    }

    /// Says in a clause why the release is not verified, if it is not.
    pub(crate) async fn verify(
        &self,
        client: &Client,
        source: &Source,
        (access, folders): (&Access, &Folders),
    ) -> Result<Result<(), String>, ApiError> {
        let Source::Image(name) = source else { return Ok(Err("a folder has no signature".to_owned())) };
        let Some(digest) = &name.digest else {
            return Ok(Err("only an image that is named by its digest can be verified".to_owned()));
        };
        if self.named(KEYRING).chain(self.named(COSIGN_KEY)).next().is_none() {
            return Ok(Err(format!(
                "no key is trusted, in the running release or in ConfigMap/{NAMESPACE}/{SETTINGS_CONFIG_MAP}"
            )));
        }
        let mut signatures = Vec::new();
        if self.named(KEYRING).next().is_some() {
            signatures = in_cluster(client, digest).await?;
        }
        let by_keyrings = self.verify_keyrings(signatures, digest, access, folders).await;
        Ok(if by_keyrings.is_ok() { self.verify_cosign(name, digest, access).await } else { by_keyrings })
    }

    fn named(&self, prefix: &'static str) -> impl Iterator<Item = &(String, String)> {
        self.0.iter().filter(move |(key, _)| key.starts_with(prefix))
    }

    /// A store is asked only for as long as a keyring lacks its signature.
    async fn verify_keyrings(
        &self,
        mut signatures: Vec<Vec<u8>>,
        digest: &str,
        access: &Access,
        folders: &Folders,
    ) -> Result<(), String> {
        let mut stores: Vec<&str> = self.named(STORE).map(|(_, store)| store.trim()).collect();
        let keyrings: Vec<_> = self.named(KEYRING).collect();
        let (now, mut trouble) = (Timestamp::now().as_second().unsigned_abs(), String::new());
        stores.reverse();
        for (key, text) in keyrings {
            let keyring =
                Keyring::parse(text.as_bytes()).map_err(|why| format!("{key} is unusable: {why}"))?;
            loop {
                let verdicts: Vec<_> =
                    signatures.iter().map(|signature| keyring.verify(signature, digest, now)).collect();
                if verdicts.iter().any(Result::is_ok) {
                    break;
                }
                let Some(store) = stores.pop() else {
                    let mut causes: Vec<&str> = verdicts.into_iter().filter_map(Result::err).collect();
                    causes.sort_unstable();
                    causes.dedup();
                    let causes =
                        if causes.is_empty() { "there is none".to_owned() } else { causes.join(", or ") };
                    return Err(format!("no signature counts for {key}: {causes}{trouble}"));
                };
                if let Err(why) = add_from_store(store, digest, access, folders, &mut signatures).await {
                    trouble = format!("; {} cannot be read: {why}", redact(store));
                }
            }
        }
        Ok(())
    }

    async fn verify_cosign(&self, name: &ImageName, digest: &str, access: &Access) -> Result<(), String> {
        if self.named(COSIGN_KEY).next().is_none() {
            return Ok(());
        }
        let signatures = CosignSignatures::fetch(access, name, digest).await;
        let trouble = signatures.trouble.as_ref().map(|trouble| format!("; {trouble}")).unwrap_or_default();
        self.named(COSIGN_KEY).try_for_each(|(key, text)| {
            let parsed = CosignKey::parse(text).map_err(|why| format!("{key} is unusable: {why}"))?;
            signatures.verify(&parsed).map_err(|why| format!("no signature counts for {key}: {why}{trouble}"))
        })
    }
}

async fn in_cluster(client: &Client, digest: &str) -> Result<Vec<Vec<u8>>, ApiError> {
    let (mut signatures, prefix) = (Vec::new(), digest.replace(':', "-"));
    for namespace in [MANAGED_NAMESPACE, NAMESPACE] {
        let maps = Api::<ConfigMap>::namespaced(client.clone(), namespace)
            .list(&ListParams::default().labels(SIGNATURES_LABEL))
            .await;
        for map in maps.during(|| format!("list the signatures in {namespace}"))? {
            let texts = map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
            let all = map.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).chain(texts);
            signatures.extend(
                all.filter(|(key, it)| key.starts_with(&prefix) && it.len() <= MAX_SIGNATURE_BYTES)
                    .map(|(_, it)| it),
            );
        }
    }
    Ok(signatures)
}

async fn add_from_store(
    store: &str,
    digest: &str,
    access: &Access,
    folders: &Folders,
    signatures: &mut Vec<Vec<u8>>,
) -> Result<(), String> {
    for number in 1..=9 {
        let place =
            format!("{}/{}/signature-{number}", store.trim_end_matches('/'), digest.replace(':', "="));
        let signature = if let Some(path) = place.strip_prefix("file://") {
            let Ok(path) = PathBuf::from(path).canonicalize() else { return Ok(()) };
            if !folders.allow(&path) {
                return Err("it is not under the controller's --local-root".to_owned());
            }
            read_limited(&path, MAX_SIGNATURE_BYTES).map_err(|error| error.to_string())?
        } else {
            let url = web_url(&place).ok_or("it is not an http, https or file URL")?;
            match async {
                Download::start_trusting(&url, &access.trusted, "*/*", None)
                    .await?
                    .read_to_end(MAX_SIGNATURE_BYTES)
                    .await
            }
            .await
            {
                // A bucket that may not be listed denies what it lacks.
                Err(fault) if fault.is_not_found() || (fault.is_denied() && number > 1) => return Ok(()),
                read => read.map_err(|fault| error_chain(&fault))?,
            }
        };
        signatures.push(signature);
    }
    Ok(())
}
