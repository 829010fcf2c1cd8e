//! One call of a Query API, and its encoding.

use std::collections::BTreeMap;

use super::endpoint::Service;

/// The parameters that no message may quote.
const SECRET: [&str; 3] = ["UserData", "WebIdentityToken", "ExternalId"];

pub(super) type Parameters = BTreeMap<String, String>;

/// It has no `Debug`, because some parameters are secret.
#[derive(Clone)]
pub(super) struct Query {
    pub service: Service,
    pub action: &'static str,
    pub parameters: Parameters,
    filters: usize,
}

impl Query {
    pub(super) fn new(service: Service, action: &'static str) -> Self {
        Self { service, action, parameters: Parameters::new(), filters: 0 }
    }

    pub(super) fn ec2(action: &'static str) -> Self {
        Self::new(Service::Ec2, action)
    }

    pub(super) fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.insert(name.into(), value.into());
        self
    }

    /// Adds one of EC2's filters. Any of `values` may match, and `*` and `?` in them are wildcards.
    pub(super) fn filter(mut self, name: &str, values: &[impl AsRef<str>]) -> Self {
        self.filters += 1;
        let prefix = format!("Filter.{}", self.filters);
        for (position, value) in (1..).zip(values) {
            self.parameters.insert(format!("{prefix}.Value.{position}"), value.as_ref().to_owned());
        }
        self.with(format!("{prefix}.Name"), name)
    }

    pub(super) fn tags(mut self, prefix: &str, tags: &Parameters) -> Self {
        for (position, (key, value)) in (1..).zip(tags) {
            self = self.with(format!("{prefix}.{position}.Key"), key);
            self = self.with(format!("{prefix}.{position}.Value"), value);
        }
        self
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        SECRET.iter().filter_map(|name| self.parameters.get(*name)).map(String::as_str)
    }

    pub(super) fn body(&self) -> String {
        let mut body = format!("Action={}&Version={}", self.action, self.service.version());
        for (name, value) in &self.parameters {
            body.extend(["&", &encode(name), "=", &encode(value)]);
        }
        body
    }
}

/// Percent-encodes all but the unreserved characters of RFC 3986.
pub(super) fn encode(text: &str) -> String {
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            encoded.push(byte.into());
        } else {
            encoded.push('%');
            encoded.push_str(&hex::encode_upper([byte]));
        }
    }
    encoded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_add_a_parameter() {
        assert_eq!(
            Query::ec2("DescribeImages").filter("tag:Name", &["a&Action=b +é*"]).body(),
            "Action=DescribeImages&Version=2016-11-15&Filter.1.Name=tag%3AName\
             &Filter.1.Value.1=a%26Action%3Db%20%2B%C3%A9%2A"
        );
    }
}
