//! Adding a Host from the command line: its login, its name, and a Secret for its key.

use std::{path::Path, str::FromStr};

use boatswain_api::names;
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use russh::keys::HashAlg;

use crate::{
    ssh::{HostKey, parse_private_key},
    target::short_digest,
};

/// Something on the command line that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    /// Not `USER@ADDRESS[:PORT]`.
    #[error("expected USER@ADDRESS, USER@ADDRESS:PORT or USER@[IPV6]:PORT")]
    Login,
    /// A file cannot be read.
    #[error(transparent)]
    Unreadable(boatswain_manifests::Error),
    /// A file holds no usable private key.
    #[error("the key in {path} {problem}")]
    Key {
        /// The file.
        path: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// Not a public key or a fingerprint.
    #[error("expected a public key such as `ssh-ed25519 AAAA…`, or a fingerprint such as `SHA256:…`")]
    HostKey,
}

/// `USER@ADDRESS`, with an optional port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    /// The user.
    pub user: String,
    /// The IP address or name.
    pub address: String,
    /// The SSH port.
    pub port: u16,
}

impl FromStr for Login {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let (user, place) = text.trim().rsplit_once('@').ok_or(InputError::Login)?;
        let (address, port) = match (place.strip_prefix('['), place.split_once(':')) {
            (Some(bracketed), _) => match bracketed.split_once(']').ok_or(InputError::Login)? {
                (address, "") => (address, "22"),
                (address, rest) => (address, rest.strip_prefix(':').ok_or(InputError::Login)?),
            },
            (None, Some((address, port))) if !port.contains(':') => (address, port),
            (None, _) => (place, "22"),
        };
        let is_address = address.contains(|c: char| c.is_ascii_alphanumeric())
            && address.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:%".contains(c));
        match port.parse() {
            Ok(port) if port > 0 && is_address && !user.is_empty() && !user.contains(char::is_control) => {
                Ok(Self { user: user.to_owned(), address: address.to_owned(), port })
            }
            _ => Err(InputError::Login),
        }
    }
}

impl Login {
    /// A name for the Host: the address, as far as an object's name allows, and the port if it is not 22.
    pub fn host_name(&self) -> String {
        let name = self.address.to_ascii_lowercase().replace([':', '_', '%'], "-");
        let name = name.trim_matches(['-', '.']);
        if self.port == 22 { name.to_owned() } else { format!("{name}-{}", self.port) }
    }
}

/// Checks that `text` is a host key or a fingerprint.
pub fn checked_host_key(text: &str) -> Result<String, InputError> {
    HostKey::parse(text).map(|_| text.trim().to_owned()).ok_or(InputError::HostKey)
}

/// The Secret for the private key in `path`. Its name comes from the public key, so Hosts that share
/// a key share its Secret.
pub fn key_secret(path: &Path) -> Result<Secret, InputError> {
    let text = boatswain_manifests::read_text(path).map_err(InputError::Unreadable)?;
    let (key, text) = parse_private_key(text.as_bytes())
        .map_err(|problem| InputError::Key { path: path.display().to_string(), problem })?;
    let fingerprint = key.public_key().fingerprint(HashAlg::Sha256).to_string();
    Ok(Secret {
        metadata: ObjectMeta {
            name: Some(format!("ssh-key-{:.10}", short_digest(&fingerprint))),
            namespace: Some(names::NAMESPACE.to_owned()),
            ..ObjectMeta::default()
        },
        type_: Some("kubernetes.io/ssh-auth".to_owned()),
        string_data: Some([(names::SSH_KEY_ENTRY.to_owned(), text)].into()),
        ..Secret::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_are_read_with_and_without_ports_and_brackets() {
        for (text, user, address, port, name) in [
            ("core@Web-1.example.", "core", "Web-1.example.", 22, "web-1.example"),
            (" a@corp@10.0.0.7:2222 ", "a@corp", "10.0.0.7", 2222, "10.0.0.7-2222"),
            ("root@fd00::7", "root", "fd00::7", 22, "fd00--7"),
            ("root@[fd00::7]:23", "root", "fd00::7", 23, "fd00--7-23"),
        ] {
            let login: Login = text.parse().unwrap();
            assert_eq!((login.user.as_str(), login.address.as_str(), login.port), (user, address, port));
            assert_eq!(login.host_name(), name);
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["10.0.0.7", "@a", "a@", "a@b:0", "a@b:99999", "a@[b", "a@b c", "a@$(b)", "a@::"] {
            assert!(text.parse::<Login>().is_err(), "{text}");
        }
    }
}
