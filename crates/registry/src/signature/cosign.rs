//! cosign's signatures by a key, in its older form and as Sigstore bundles. No transparency log is asked.

use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::{
    Access, Descriptor, Error, Fault, ImageName, Repository,
    manifest::{Index, digest_of},
};

const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const STATEMENT: &str = "application/vnd.in-toto+json";
/// An attestation, such as a scan's result, is signed in the same way, and vouches for nothing.
const SIGNING: &str = "https://sigstore.dev/cosign/sign/v1";
const MAX_BLOB_BYTES: usize = 256 << 10;
const MAX_SIGNATURES: usize = 32;
/// A key fits only one of these.
const ALGORITHMS: [&dyn VerificationAlgorithm; 5] = [
    &signature::ECDSA_P256_SHA256_ASN1,
    &signature::ECDSA_P384_SHA384_ASN1,
    &signature::ECDSA_P384_SHA256_ASN1,
    &signature::ED25519,
    &signature::RSA_PKCS1_2048_8192_SHA256,
];

/// A public key, as `cosign generate-key-pair` writes it.
pub struct CosignKey(Vec<u8>);

impl CosignKey {
    /// Reads a PEM `PUBLIC KEY`.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let body =
            text.split_once("-----BEGIN PUBLIC KEY-----").and_then(|(_, rest)| rest.split_once("-----END"));
        let der =
            body.and_then(|(body, _)| STANDARD.decode(body.split_whitespace().collect::<String>()).ok());
        der.map(Self).ok_or("it is not a PEM public key")
    }
}

/// The signatures whose claim is about one image, each after the bytes that it signs.
#[derive(Default)]
pub struct CosignSignatures {
    found: Vec<(Vec<u8>, Vec<u8>)>,
    /// Why some may be missing.
    pub trouble: Option<String>,
}

impl CosignSignatures {
    /// Fetches those of the image with this digest, from its mirrors and its own repository.
    pub async fn fetch(access: &Access, name: &ImageName, digest: &str) -> Self {
        let mut signatures = Self::default();
        for place in access.places(name) {
            match access.open(place) {
                Ok(repository) => {
                    let tagged = signatures.add_tagged(&repository, digest).await;
                    signatures.note(tagged.err());
                    let bundles = signatures.add_bundles(&repository, digest).await;
                    signatures.note(bundles.err());
                }
                Err(error) => signatures.note(Some(error)),
            }
        }
        signatures
    }

    /// Whether `key` made one of them.
    pub fn verify(&self, key: &CosignKey) -> Result<(), &'static str> {
        let is_by_key = |(signed, signature): &(Vec<u8>, Vec<u8>)| {
            ALGORITHMS
                .iter()
                .any(|algorithm| UnparsedPublicKey::new(*algorithm, &key.0).verify(signed, signature).is_ok())
        };
        match self.found.as_slice() {
            [] => Err("there is none"),
            all if all.iter().any(is_by_key) => Ok(()),
            _ => Err("another key made it"),
        }
    }

    fn note(&mut self, error: Option<Error>) {
        if self.trouble.is_none() {
            self.trouble = error.filter(|error| !error.fault.is_not_found()).map(|error| error.in_full());
        }
    }

    /// One signature that cannot be read must not hide the next, but a registry in trouble is asked no further.
    fn unless_broken<T>(&mut self, fetched: Result<T, Error>) -> Result<Option<T>, Error> {
        match fetched {
            Err(error) if !error.fault.is_passing() => {
                self.note(Some(error));
                Ok(None)
            }
            fetched => fetched.map(Some),
        }
    }

    async fn add_tagged(&mut self, repository: &Repository, digest: &str) -> Result<(), Error> {
        let manifest = repository.pull_manifest(&format!("{}.sig", digest.replace(':', "-"))).await?;
        for layer in manifest.layers.iter().rev().take(MAX_SIGNATURES) {
            let signature =
                layer.annotations.get(SIGNATURE_ANNOTATION).and_then(|text| STANDARD.decode(text).ok());
            let Some(signed) = self.unless_broken(blob(repository, layer).await)? else { continue };
            let claim: Value = serde_json::from_slice(&signed).unwrap_or_default();
            if says(&claim, "/critical/type", "cosign container image signature")
                && says(&claim, "/critical/image/docker-manifest-digest", digest)
            {
                self.found.extend(signature.map(|signature| (signed, signature)));
            }
        }
        Ok(())
    }

    async fn add_bundles(&mut self, repository: &Repository, digest: &str) -> Result<(), Error> {
        let index = serde_json::from_slice::<Index>(&repository.pull_referrers(digest).await?);
        for listed in index.iter().flat_map(|index| &index.manifests).take(MAX_SIGNATURES) {
            let bundle = self.unless_broken(bundle(repository, &listed.digest).await)?;
            self.found.extend(bundle.and_then(|bundle| from_bundle(&bundle, digest)));
        }
        Ok(())
    }
}

/// Null for a referrer of another sort.
async fn bundle(repository: &Repository, referrer: &str) -> Result<Value, Error> {
    let manifest = repository.pull_manifest(referrer).await?;
    match manifest.layers.iter().find(|layer| layer.media_type.starts_with(BUNDLE)) {
        Some(layer) => Ok(serde_json::from_slice(&blob(repository, layer).await?).unwrap_or_default()),
        None => Ok(Value::Null),
    }
}

fn from_bundle(bundle: &Value, digest: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    let decoded = |pointer| STANDARD.decode(bundle.pointer(pointer)?.as_str()?).ok();
    let payload = decoded("/dsseEnvelope/payload")?;
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let is_for_image = says(&statement, "/predicateType", SIGNING)
        && says(&statement, "/subject/0/digest/sha256", digest.strip_prefix("sha256:")?);
    let signed =
        [format!("DSSEv1 {} {STATEMENT} {} ", STATEMENT.len(), payload.len()).into_bytes(), payload].concat();
    Some((signed, decoded("/dsseEnvelope/signatures/0/sig")?)).filter(|_| is_for_image)
}

fn says(claim: &Value, pointer: &str, text: &str) -> bool {
    claim.pointer(pointer).is_some_and(|found| found == text)
}

async fn blob(repository: &Repository, layer: &Descriptor) -> Result<Vec<u8>, Error> {
    let content = repository.pull_blob(&layer.digest).await?.read_to_end(MAX_BLOB_BYTES).await;
    let checked = content.and_then(|content| {
        (digest_of(&content) == layer.digest)
            .then_some(content)
            .ok_or(Fault::InvalidAnswer("it does not match its digest"))
    });
    checked.map_err(|fault| repository.error("pull blob", &layer.digest, fault))
}

#[cfg(test)]
mod tests {
    use std::{
        collections::HashMap,
        io::{BufRead, BufReader, Write},
        net::TcpListener,
    };

    use serde_json::json;

    use super::*;
    use crate::Manifest;

    /// Serves each text under the last part of a path.
    fn serve(texts: HashMap<String, String>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let name = head[0].split(' ').nth(1).unwrap().rsplit('/').next().unwrap();
                let (code, body) = texts.get(name).map_or((404, ""), |text| (200, text.as_str()));
                let length = body.len();
                write!(
                    stream,
                    "HTTP/1.1 {code} X\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
                )
                .unwrap();
            }
        });
        address
    }

    #[tokio::test]
    async fn a_referrer_that_is_missing_or_broken_hides_no_later_signature() {
        let image = digest_of(b"image");
        let subject = json!({ "digest": { "sha256": image.strip_prefix("sha256:") } });
        let payload = STANDARD.encode(json!({ "predicateType": SIGNING, "subject": [subject] }).to_string());
        let bundle =
            json!({ "dsseEnvelope": { "payload": payload, "signatures": [{ "sig": "AAAA" }] } }).to_string();
        let layer = Descriptor::of(BUNDLE, bundle.as_bytes());
        let manifest = json!(Manifest::new(layer.clone(), vec![layer])).to_string();
        let referrers =
            ["missing", "broken", &manifest].map(|text| json!({ "digest": digest_of(text.as_bytes()) }));
        let mut texts =
            HashMap::from([bundle, manifest, "broken".into()].map(|text| (digest_of(text.as_bytes()), text)));
        texts.insert(image.clone(), json!({ "manifests": referrers }).to_string());

        let name = format!("{}/a@{image}", serve(texts)).parse().unwrap();
        let signatures = CosignSignatures::fetch(&Access::default(), &name, &image).await;
        assert_eq!(signatures.found.len(), 1);
        assert!(signatures.trouble.unwrap().contains(&digest_of(b"broken")));
    }
}
