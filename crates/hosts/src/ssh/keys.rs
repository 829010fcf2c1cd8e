//! Private keys and host keys, as people save them.

use russh::keys::{Algorithm, HashAlg, PrivateKey, PublicKey, decode_secret_key, ssh_key::Fingerprint};

/// The host key that a server must show.
#[derive(Clone, Debug)]
pub(crate) enum HostKey {
    Whole(PublicKey),
    Fingerprint(Fingerprint),
}

impl HostKey {
    /// Reads a `.pub` file's line, a `known_hosts` line, a fingerprint, or `ssh-keygen -l`'s line.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let words: Vec<&str> = text.trim_start_matches('\u{feff}').split_whitespace().collect();
        let fingerprint = words.iter().find_map(|word| word.parse().ok()).map(Self::Fingerprint);
        let whole =
            words.windows(2).find_map(|pair| PublicKey::from_openssh(&pair.join(" ")).ok()).map(Self::Whole);
        whole.or(fingerprint)
    }

    pub(crate) fn matches(&self, shown: &PublicKey) -> bool {
        match self {
            Self::Whole(key) => key.key_data() == shown.key_data(),
            Self::Fingerprint(fingerprint) => *fingerprint == shown.fingerprint(fingerprint.algorithm()),
        }
    }

    pub(crate) fn fingerprint(&self) -> String {
        match self {
            Self::Whole(key) => key.fingerprint(HashAlg::Sha256).to_string(),
            Self::Fingerprint(fingerprint) => fingerprint.to_string(),
        }
    }

    /// The orders of algorithms to offer, one a connection. A server has a key of each type and shows
    /// the first that we ask for; a fingerprint does not say which type it is of.
    pub(crate) fn algorithm_orders(expected: Option<&Self>) -> Vec<Vec<Algorithm>> {
        let preferring = |wanted: &dyn Fn(&Algorithm) -> bool| {
            let mut order = russh::Preferred::DEFAULT.key.to_vec();
            // Without a hash, RSA signs with SHA-1.
            order.retain(|algorithm| *algorithm != Algorithm::Rsa { hash: None });
            order.sort_by_key(|algorithm| !wanted(algorithm));
            order
        };
        let is_rsa = |algorithm: &Algorithm| matches!(algorithm, Algorithm::Rsa { .. });
        match expected {
            None => vec![preferring(&|_| true)],
            Some(Self::Whole(key)) if is_rsa(&key.algorithm()) => vec![preferring(&is_rsa)],
            Some(Self::Whole(key)) => vec![preferring(&|algorithm| *algorithm == key.algorithm())],
            Some(Self::Fingerprint(_)) => vec![
                preferring(&|_| true),
                preferring(&|algorithm| matches!(algorithm, Algorithm::Ecdsa { .. })),
                preferring(&is_rsa),
            ],
        }
    }
}

/// Reads a private key, and returns it with its tidied text. The error completes "the key …", and never
/// quotes the key.
pub(crate) fn parse_private_key(bytes: &[u8]) -> Result<(PrivateKey, String), &'static str> {
    let text = boatswain_manifests::decode_text(bytes).map_err(|_| "is not text")?;
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let text: String = lines.flat_map(|line| [line, "\n"]).collect();
    if PublicKey::from_openssh(text.trim()).is_ok() {
        return Err("is a public key, where the private one is needed");
    }
    match decode_secret_key(&text, None) {
        Ok(key) => Ok((key, text)),
        Err(error) if matches!(error, russh::keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED") => {
            Err("has a passphrase, which a controller cannot type")
        }
        Err(_) => Err("is not an Ed25519, ECDSA or RSA private key in OpenSSH or PEM form"),
    }
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::{LineEnding, private::Ed25519Keypair};

    use super::*;

    fn key(seed: u8) -> PrivateKey {
        Ed25519Keypair::from_seed(&[seed; 32]).into()
    }

    #[test]
    fn a_host_key_is_read_in_each_form_that_openssh_prints() {
        let (ours, other) = (key(1), key(2));
        let line = ours.public_key().to_openssh().unwrap();
        let fingerprint = ours.public_key().fingerprint(HashAlg::Sha256);
        for text in [
            format!(" {line} root@a\r\n"),
            format!("10.0.0.1 {line}"),
            fingerprint.to_string(),
            format!("256 {fingerprint} root@a (ED25519)"),
        ] {
            let expected = HostKey::parse(&text).unwrap();
            assert!(expected.matches(ours.public_key()) && !expected.matches(other.public_key()), "{text}");
        }
        assert!(HostKey::parse("ssh-ed25519 nonsense").is_none());
    }

    #[test]
    fn a_private_key_saved_by_powershell_is_read() {
        let text = key(1).to_openssh(LineEnding::CRLF).unwrap().replace("\r\n", "  \r\n");
        let bytes: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(parse_private_key(&bytes).unwrap().0.public_key(), key(1).public_key());
    }

    #[test]
    fn a_public_key_in_place_of_the_private_one_is_named() {
        let line = key(1).public_key().to_openssh().unwrap();
        assert!(parse_private_key(line.as_bytes()).unwrap_err().contains("public key"));
    }
}
