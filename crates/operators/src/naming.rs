//! Names for what is generated. Each follows from its inputs alone, so a restart finds the same objects.

use boatswain_api::ObjectRef;
use kube::{Resource, ResourceExt};
use sha2::{Digest, Sha256};

/// The most that a label's value, or a Service's name, may hold.
const LABEL_LIMIT: usize = 63;

/// `length` hexadecimal digits that stand for `parts`.
pub(crate) fn digest(parts: &[&dyn AsRef<[u8]>], length: usize) -> String {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
    hex::encode(hash.finalize()).chars().take(length).collect()
}

/// `name` if it fits a label, and otherwise its start and a digest.
pub(crate) fn short(name: &str) -> String {
    if name.len() <= LABEL_LIMIT {
        return name.to_owned();
    }
    let start: String = name.chars().take(LABEL_LIMIT - 8).collect();
    format!("{start}{}", digest(&[&name], 8))
}

/// `text` with nothing that an object's name may not hold.
pub(crate) fn as_name(text: &str) -> String {
    let label =
        |part: &str| part.replace(|c: char| !c.is_ascii_alphanumeric(), "-").trim_matches('-').to_lowercase();
    let labels: Vec<String> = text.split('.').map(label).filter(|label| !label.is_empty()).collect();
    labels.join(".").chars().take(240).collect::<String>().trim_end_matches(['.', '-']).to_owned()
}

/// The label that marks all parts of one package in one namespace.
pub(crate) fn component_label(package: &str, namespace: &str) -> String {
    let name: String = as_name(&format!("{package}.{namespace}")).chars().take(LABEL_LIMIT).collect();
    format!("operators.coreos.com/{}", name.trim_end_matches(['.', '-']))
}

/// The object that a namespaced object's key stands for.
pub(crate) fn of_key(kind: &str, key: &str) -> ObjectRef {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    ObjectRef::namespaced(kind, namespace, name)
}

/// The namespace in such a key.
pub(crate) fn namespace_of(key: &str) -> &str {
    key.split('/').next().unwrap_or_default()
}

/// An annotation's value; empty if there is none.
pub(crate) fn annotation<'a>(object: &'a impl Resource, key: &str) -> &'a str {
    object.annotations().get(key).map_or("", String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_and_odd_names_become_valid_ones_that_still_differ() {
        let [one, other] = ["1", "2"].map(|end| short(&format!("{}{end}", "a".repeat(70))));
        assert!(one != other && one.len() == LABEL_LIMIT);
        assert_eq!(as_name("My_Op-Stable v1.-4.9+"), "my-op-stable-v1.4.9");
        assert_eq!(component_label(&"a".repeat(62), "n"), format!("operators.coreos.com/{}", "a".repeat(62)));
    }
}
