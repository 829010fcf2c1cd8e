//! The script that is run once on a Windows machine, to let one SSH key in.

use russh::keys::{Algorithm, PrivateKey, PublicKey, decode_secret_key, parse_public_key_base64};

const SCRIPT: &str = include_str!("prepare.ps1");
/// It stands between single quotes.
const KEY_PLACE: &str = "@PUBLIC_KEY@";

/// What lets one SSH key log in to a Windows machine.
pub struct Preparation {
    /// The public key, as `TYPE BASE64`.
    pub public_key: String,
    /// The PowerShell to run there.
    pub script: String,
}

impl Preparation {
    /// From a public or private key, as people save it. An error says what is wrong with the key.
    pub fn for_key(text: &str) -> Result<Self, &'static str> {
        let public_key = public_key(text)?;
        Ok(Self { script: SCRIPT.replace(KEY_PLACE, &public_key), public_key })
    }
}

/// `TYPE BASE64`, written afresh from the key's numbers: nothing else in `text` can reach the script.
fn public_key(text: &str) -> Result<String, &'static str> {
    let lines: Vec<&str> = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()).collect();
    let tidy = lines.join("\n") + "\n";
    // A public key's base64 is a word of an OpenSSH line, or the body of a block as PuTTY saves it.
    let block: String = lines.iter().copied().filter(|line| !line.contains([' ', ':', '"'])).collect();
    let words = lines.iter().filter(|line| !line.starts_with('#')).flat_map(|line| line.split_whitespace());
    let mut keys: Vec<PublicKey> = words.filter_map(|word| parse_public_key_base64(word).ok()).collect();
    if keys.is_empty() {
        // An OpenSSH private key shows its public half even when it has a passphrase.
        let private = PrivateKey::from_openssh(&tidy).ok().or_else(|| decode_secret_key(&tidy, None).ok());
        keys.extend(
            private.map(|key| key.public_key().clone()).or_else(|| parse_public_key_base64(&block).ok()),
        );
    }
    keys.dedup_by(|a, b| a.key_data() == b.key_data());
    let key = match keys.as_slice() {
        [key] => key,
        [] if tidy.contains("ENCRYPTED") => return Err("it has a passphrase; give its public key instead"),
        [] => return Err("it is no SSH key, public or private, in OpenSSH or PEM form"),
        _ => return Err("it holds several keys; give a file with only the one to let in"),
    };
    if !matches!(key.algorithm(), Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. }) {
        return Err("it is not an Ed25519, ECDSA or RSA key");
    }
    PublicKey::from(key.key_data().clone()).to_openssh().map_err(|_| "it cannot be written in OpenSSH's form")
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::{
        LineEnding,
        private::Ed25519Keypair,
        public::{KeyData, OpaquePublicKey},
    };

    use super::*;

    fn key(seed: u8) -> (PrivateKey, String) {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&[seed; 32]));
        let line = key.public_key().to_openssh().unwrap();
        (key, line)
    }

    #[test]
    fn every_form_of_a_key_gives_its_bare_line() {
        let (private, line) = key(1);
        let (head, tail) = line.trim_start_matches("ssh-ed25519 ").split_at(40);
        for text in [
            format!("{line} it\u{2019}s '; Remove-Item $x #\r\n"),
            format!("# {}\n\n  from=\"10.0.0.1\" {line}\n{line} again", key(2).1),
            private.to_openssh(LineEnding::CRLF).unwrap().replace("\r\n", "  \r"),
            format!(
                "---- BEGIN SSH2 PUBLIC KEY ----\nComment: \"a\"\n{head}\n{tail}\n---- END SSH2 PUBLIC KEY ----"
            ),
        ] {
            assert_eq!(public_key(&text).unwrap(), line, "{text}");
        }
    }

    #[test]
    fn anything_but_one_key_of_a_known_type_is_refused() {
        let odd = OpaquePublicKey::new(vec![1; 8], Algorithm::new("a';b'@example.com").unwrap());
        for (text, fault) in [
            (String::new(), "no SSH key"),
            ("ssh-ed25519 AAAA'; exit #".to_owned(), "no SSH key"),
            (format!("{}\n{}", key(1).1, key(2).1), "several keys"),
            ("-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n".to_owned(), "passphrase"),
            (PublicKey::from(KeyData::Other(odd)).to_openssh().unwrap(), "not an Ed25519"),
        ] {
            let refusal = public_key(&text).unwrap_err();
            assert!(refusal.contains(fault), "{text}: {refusal}");
        }
    }
}
