//! What the names of objects and hosts look like.

use std::net::IpAddr;

/// Whether `name` is a DNS label, as a namespace's must be.
pub fn is_label(name: &str) -> bool {
    name.len() <= 63 && is_word(name)
}

/// Whether `name` is a DNS subdomain, as the names of most objects must be. Like the API server, this
/// limits only the whole length.
pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_word)
}

/// Whether a URL's host, in which an IPv6 address has brackets, is this machine. Nothing is looked up.
pub fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text.trim_matches('-') == text
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_a_short_subdomain_without_dots() {
        assert!(is_label("a-1") && is_subdomain("a-1"));
        for name in ["a.b", "a".repeat(64).as_str()] {
            assert!(is_subdomain(name) && !is_label(name), "{name}");
        }
        for name in ["", "A", "-a", "a-", "a..b", "a.-b", "a/b", "a".repeat(254).as_str()] {
            assert!(!is_subdomain(name) && !is_label(name), "{name}");
        }
    }
}
