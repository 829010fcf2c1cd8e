//! Whole images: reading some files out of one, and making one of some files.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use crate::{
    Descriptor, Error, Fault, Files, Manifest, Repository, Sieve,
    layer::{self, Kept},
    manifest::{DOCKER_LIST, DOCKER_MANIFEST, Index, OCI_INDEX, OCI_MANIFEST, digest_of},
};

const MAX_LAYERS: usize = 128;
const MAX_CONFIG_BYTES: usize = 4 << 20;
/// Pieces that may wait between the network and the unpacking.
const BACKLOG: usize = 8;

/// What was read from an image.
#[derive(Debug)]
pub struct Pulled<T = Vec<u8>> {
    /// The digest of its manifest, or of its index if it has one.
    pub digest: String,
    /// What was kept of its files, by path.
    pub files: BTreeMap<String, T>,
}

/// What an image says of itself.
#[derive(Debug)]
pub struct Described {
    /// The digest of its manifest, or of its index if it has one.
    pub digest: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
}

pub(crate) async fn pull<S: Sieve>(
    repository: &Repository,
    name: &str,
    mut sieve: S,
) -> Result<Pulled<S::Kept>, Error> {
    let ((digest, manifest), mut files) = (manifest(repository, name).await?, BTreeMap::new());
    for descriptor in &manifest.layers {
        (sieve, files) = pull_layer(repository, descriptor, sieve, files).await?;
    }
    Ok(Pulled { digest, files })
}

pub(crate) async fn describe(repository: &Repository, name: &str) -> Result<Described, Error> {
    let (digest, Manifest { config, .. }) = manifest(repository, name).await?;
    let failed = |fault| repository.error("pull blob", &config.digest, fault);
    let text =
        repository.pull_blob(&config.digest).await?.read_to_end(MAX_CONFIG_BYTES).await.map_err(failed)?;
    if digest_of(&text) != config.digest {
        return Err(failed(Fault::InvalidAnswer("the configuration does not match its digest")));
    }
    let labels = serde_json::from_slice::<Value>(&text)
        .ok()
        .and_then(|mut config| serde_json::from_value(config.pointer_mut("/config/Labels")?.take()).ok());
    Ok(Described { digest, labels: labels.unwrap_or_default() })
}

/// The digest that the name stands for, and the manifest of the image for this machine.
async fn manifest(repository: &Repository, name: &str) -> Result<(String, Manifest), Error> {
    let unusable = |why| repository.error("pull manifest", name, Fault::InvalidAnswer(why));
    let accepted = [OCI_MANIFEST, DOCKER_MANIFEST, OCI_INDEX, DOCKER_LIST].join(", ");
    let body = repository.pull_manifest_bytes(name, &accepted).await?;
    let manifest: Manifest = match serde_json::from_slice::<Index>(&body) {
        Ok(index) => {
            repository
                .pull_manifest(choose(&index).ok_or_else(|| unusable("it lists no Linux image"))?)
                .await?
        }
        Err(_) => serde_json::from_slice(&body).map_err(|_| unusable("it is not an image manifest"))?,
    };
    if manifest.layers.len() > MAX_LAYERS {
        return Err(unusable("it has more than 128 layers"));
    }
    Ok((digest_of(&body), manifest))
}

/// This machine's architecture, if there is an image for it.
fn choose(index: &Index) -> Option<&str> {
    let linux = index.manifests.iter().filter_map(|listed| Some((listed, listed.platform.as_ref()?)));
    let linux = linux.filter(|(_, platform)| platform.os == "linux");
    linux
        .min_by_key(|(_, platform)| platform.architecture != crate::architecture())
        .map(|(listed, _)| &*listed.digest)
}

/// The layer passes through once and is never stored. What came of it counts only if its digest is right.
async fn pull_layer<S: Sieve>(
    repository: &Repository,
    descriptor: &Descriptor,
    mut sieve: S,
    below: Kept<S>,
) -> Result<(S, Kept<S>), Error> {
    if descriptor.size > layer::MAX_UNPACKED_BYTES {
        let fault = Fault::InvalidLayer(format!("it is larger than {} GiB", layer::MAX_UNPACKED_BYTES >> 30));
        return Err(repository.error("pull blob", &descriptor.digest, fault));
    }
    let mut download = repository.pull_blob(&descriptor.digest).await?;
    let (pieces, receiver) = mpsc::channel(BACKLOG);
    let unpacking = tokio::task::spawn_blocking(move || {
        layer::unpack(layer::Pieces::new(receiver), &mut sieve, below).map(|kept| (sieve, kept))
    });
    let receive = async move {
        let (mut hash, mut size) = (Sha256::new(), 0);
        while let Some(piece) = download.chunk().await? {
            size += piece.len() as u64;
            hash.update(&piece);
            if size > descriptor.size {
                break;
            }
            // An archive may end before its blob does.
            if pieces.send(piece).await.is_err()
                && unpacking.is_finished()
                && size < descriptor.size.saturating_sub(1 << 20)
            {
                return Err(match unpacking.await {
                    Ok(Err(problem)) => Fault::InvalidLayer(problem),
                    _ => Fault::InvalidLayer("much follows the end of its archive".to_owned()),
                });
            }
        }
        drop(pieces);
        if format!("sha256:{}", hex::encode(hash.finalize())) != descriptor.digest || size != descriptor.size
        {
            return Err(Fault::InvalidAnswer("the layer does not match its digest"));
        }
        unpacking
            .await
            .unwrap_or_else(|_| Err("unpacking it was cut short".to_owned()))
            .map_err(Fault::InvalidLayer)
    };
    receive.await.map_err(|fault| repository.error("pull blob", &descriptor.digest, fault))
}

/// The same files and labels give the same digest.
pub(crate) async fn push(
    repository: &Repository,
    tag: &str,
    files: &Files,
    labels: &BTreeMap<&str, &str>,
) -> Result<String, Error> {
    let packed = layer::pack(files)
        .map_err(|error| repository.error("push", tag, Fault::InvalidLayer(error.to_string())));
    let (unpacked_digest, layer) = packed?;
    let config = json!({
        "architecture": crate::architecture(),
        "os": "linux",
        "config": { "Labels": labels },
        "rootfs": { "type": "layers", "diff_ids": [unpacked_digest] },
        "history": [{ "comment": "manifests" }],
    });
    let config = config.to_string().into_bytes();
    let manifest = Manifest::new(
        Descriptor::of("application/vnd.oci.image.config.v1+json", &config),
        vec![Descriptor::of("application/vnd.oci.image.layer.v1.tar+gzip", &layer)],
    );
    for blob in [config, layer] {
        repository.push_bytes(&digest_of(&blob), blob).await?;
    }
    repository.push_manifest(tag, &manifest).await
}
