//! Reads the entries of a `windows-instances` ConfigMap as people type them.

use std::net::Ipv4Addr;

use boatswain_api::{Blocker, ObjectRef, Reason, windows};
use boatswain_manifests::decode_text;
use k8s_openapi::api::core::v1::ConfigMap;

const QUOTES: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];
/// Windows allows none of these in an account's name.
const NOT_IN_A_USER: &str = "\"/[]:;|=,+*?<>";
/// As a Host's `spec.user` allows.
const USER_LIMIT: usize = 256;
const LABEL_LIMIT: usize = 63;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub namespace: String,
    /// As it was typed.
    pub key: String,
    /// The key in the one spelling by which addresses are compared.
    pub address: String,
    pub user: Result<String, Problem>,
}

/// What is wrong with an entry. Its value is never quoted, because someone may have put a password there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Problem {
    Address,
    Encoding,
    Form,
    User,
}

pub(crate) fn entries(map: &ConfigMap) -> Vec<Entry> {
    let text = map.data.iter().flatten().map(|(key, value)| (key, value.as_bytes()));
    let binary = map.binary_data.iter().flatten().map(|(key, value)| (key, value.0.as_slice()));
    let entry = |(key, value): (&String, &[u8])| {
        let address = canonical(key);
        Entry {
            namespace: map.metadata.namespace.clone().unwrap_or_default(),
            key: key.clone(),
            user: if is_address(&address) { user(value) } else { Err(Problem::Address) },
            address,
        }
    };
    text.chain(binary).map(entry).collect()
}

pub(crate) fn map_ref(namespace: &str) -> ObjectRef {
    ObjectRef::namespaced("ConfigMap", namespace, windows::INSTANCES)
}

pub(crate) fn canonical(address: &str) -> String {
    let address = address.trim();
    address.strip_suffix('.').unwrap_or(address).to_ascii_lowercase()
}

fn is_address(address: &str) -> bool {
    if let Ok(ip) = address.parse::<Ipv4Addr>() {
        return !ip.is_unspecified() && !ip.is_multicast() && !ip.is_broadcast();
    }
    let is_label = |label: &str| {
        (1..=LABEL_LIMIT).contains(&label.len())
            && label.trim_matches(['-', '_']) == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    // A resolver would take `10.0.5` and `010.0.0.5` for addresses, and not for the ones that were meant.
    let ends_in_a_number =
        address.rsplit('.').next().is_some_and(|last| last.chars().all(|c| c.is_ascii_digit()));
    address.split('.').all(is_label) && !ends_in_a_number
}

fn user(value: &[u8]) -> Result<String, Problem> {
    let text = decode_text(value).map_err(|_| Problem::Encoding)?;
    let mut lines =
        text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let (Some(line), None) = (lines.next(), lines.next()) else { return Err(Problem::Form) };
    let (field, user) = unquoted(line).split_once('=').ok_or(Problem::Form)?;
    if !field.trim().eq_ignore_ascii_case("username") {
        return Err(Problem::Form);
    }
    // A backslash that was doubled for YAML or a shell, and then not unescaped.
    let user = unquoted(user).replace(r"\\", r"\");
    let parts: Vec<&str> = user.split('\\').collect();
    let is_valid = parts.len() <= 2
        && parts.iter().all(|part| !part.trim().is_empty())
        && user.chars().count() <= USER_LIMIT
        && !user.contains(|c: char| c.is_control() || NOT_IN_A_USER.contains(c));
    if is_valid { Ok(user) } else { Err(Problem::User) }
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix(QUOTES).and_then(|rest| rest.strip_suffix(QUOTES)).map_or(text, str::trim)
}

impl Entry {
    pub(crate) fn blocker(&self) -> Option<Blocker> {
        let write_it = r"Make its value one line, such as `username=Administrator` or `username=DOMAIN\user`";
        let (fault, cure) = match self.user.as_ref().err()? {
            Problem::Address => (
                "its key is neither a machine's IPv4 address nor a DNS name",
                "Make its key an address such as `10.0.0.5`, or a name such as `win-1.example.com`",
            ),
            Problem::Encoding => ("its value is not text", write_it),
            Problem::Form => ("its value is not one line of the form username=NAME", write_it),
            Problem::User => {
                ("its user name is empty, too long, or has a character that Windows forbids", write_it)
            }
        };
        Some(Blocker::new(
            Reason::InstanceInvalid,
            map_ref(&self.namespace),
            format!("The entry {} is passed over: {fault}.", self.key),
            format!("{cure}, with `kubectl -n {} edit configmap {}`.", self.namespace, windows::INSTANCES),
        ))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::fixtures::map;

    fn read(key: &str, value: &str) -> Entry {
        entries(&map(windows::NAMESPACE, &[(key, value)])).remove(0)
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        for (value, user) in [
            ("username=capi", "capi"),
            ("  UserName = capi \r\n", "capi"),
            ("\u{feff}username=capi\r", "capi"),
            ("\n# rack 4\nusername=\u{a0}capi\t\n\n", "capi"),
            ("username=\"capi\"", "capi"),
            ("'username=capi'", "capi"),
            ("username=“Build Admin”", "Build Admin"),
            (r"username=CORP\capi", r"CORP\capi"),
            (r"username=CORP\\capi", r"CORP\capi"),
            (r"username=.\capi", r".\capi"),
            ("username=capi@corp.example", "capi@corp.example"),
            ("username=O'Neil", "O'Neil"),
            ("username=Järjestelmänvalvoja", "Järjestelmänvalvoja"),
        ] {
            assert_eq!(read("10.0.0.5", value).user.as_deref(), Ok(user), "{value:?}");
        }
    }

    #[test]
    fn a_value_that_would_take_a_guess_is_refused_and_never_quoted() {
        let long = format!("username={}", "a".repeat(257));
        for (value, problem) in [
            ("", Problem::Form),
            ("hunter2", Problem::Form),
            ("user=capi", Problem::Form),
            ("username: capi", Problem::Form),
            ("username=capi\npassword=hunter2", Problem::Form),
            ("username=capi password=hunter2", Problem::User),
            ("username=", Problem::User),
            ("username=\"\"", Problem::User),
            ("username=\"capi", Problem::User),
            (r"username=CORP\", Problem::User),
            ("username=CORP\tom", Problem::User),
            ("username=<name>", Problem::User),
            (&long, Problem::User),
            ("username=ca\0pi", Problem::Encoding),
        ] {
            let entry = read("10.0.0.5", value);
            assert_eq!(entry.user, Err(problem), "{value:?}");
            assert!(!format!("{:?}", entry.blocker().unwrap()).contains("hunter2"));
        }
    }

    #[test]
    fn keys_are_addresses_or_names_in_one_spelling() {
        for (key, address) in
            [("10.0.0.5", "10.0.0.5"), ("WIN-1.Example.COM.", "win-1.example.com"), ("win_1", "win_1")]
        {
            let entry = read(key, "username=a");
            assert_eq!((entry.address.as_str(), entry.user.is_ok()), (address, true));
        }
        for key in ["10.0.5", "10.0.0.500", "010.0.0.5", "0.0.0.0", "224.0.0.1", "a..b", "-a", ".", "7"] {
            assert_eq!(read(key, "username=a").user, Err(Problem::Address), "{key}");
        }
    }

    #[test]
    fn a_file_that_powershell_wrote_arrives_as_binary_data() {
        let bytes = "\u{feff}username=capi\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut map = map(windows::NAMESPACE, &[]);
        map.binary_data = Some([("10.0.0.5".to_owned(), ByteString(bytes))].into());
        assert_eq!(entries(&map)[0].user.as_deref(), Ok("capi"));
    }

    #[test]
    fn upstreams_documented_maps_are_read() {
        let Some(corpus) = boatswain_testkit::corpus("hosts") else { return };
        let logins = |name: &str| -> Vec<String> {
            let path = corpus.join(format!("windows-instances-{name}.yaml"));
            let map = boatswain_manifests::read_file(path).unwrap()[0].parse().unwrap();
            entries(&map)
                .into_iter()
                .map(|entry| format!("{}@{}", entry.user.unwrap(), entry.address))
                .collect()
        };
        assert_eq!(logins("two-hosts"), ["Administrator@10.1.42.1", "core@instance.example.com"]);
        assert_eq!(logins("one-removed"), ["core@instance.example.com"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn whatever_is_accepted_is_a_user_that_a_host_can_hold(value in "(username=)?(?s:.){0,12}") {
            if let Ok(user) = read("a", &value).user {
                prop_assert!(!user.is_empty() && user.trim() == user && !user.contains(char::is_control));
            }
        }
    }
}
