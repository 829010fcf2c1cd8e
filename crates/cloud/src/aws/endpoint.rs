//! Regions, services, and the addresses that follow from them.

use std::fmt;

use reqwest::Url;

/// By the start of a region's name. All other regions, GovCloud's too, are under `amazonaws.com`.
const DOMAINS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-isof-", "csp.hci.ic.gov"),
];
const SERVICES: [Service; 4] = [Service::Ec2, Service::Sts, Service::ClassicBalancers, Service::Balancers];
const COMMON_VARIABLE: &str = "AWS_ENDPOINT_URL";

/// A name that is safe in a host name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Region(String);

impl Region {
    /// Takes only the shape of `us-east-1`. With a dot or a slash, or as `s3-us-west-1`, a name would send
    /// requests to a host that anyone can own.
    pub(super) fn named(name: &str) -> Option<Self> {
        let parts: Vec<&str> = name.split('-').collect();
        let [area, words @ .., number] = parts.as_slice() else { return None };
        let is_word =
            |word: &&str| (1..=16).contains(&word.len()) && word.bytes().all(|b| b.is_ascii_lowercase());
        let fits = is_word(area)
            && (area.len() == 2 || *area == "eusc")
            && (1..=2).contains(&words.len())
            && words.iter().all(is_word)
            && (1..=2).contains(&number.len())
            && number.bytes().all(|byte| byte.is_ascii_digit());
        fits.then(|| Self(name.to_owned()))
    }

    /// The region of a zone such as `us-east-1a` or `us-west-2-lax-1a`.
    pub(super) fn of_zone(zone: &str) -> Option<Self> {
        let (words, rest) = zone.split_at_checked(zone.find(|c: char| c.is_ascii_digit())?)?;
        let number: String = rest.chars().take_while(char::is_ascii_digit).collect();
        Self::named(&format!("{words}{number}"))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Service {
    Ec2,
    Sts,
    ClassicBalancers,
    Balancers,
}

impl Service {
    /// As in host names and signatures.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Ec2 => "ec2",
            Self::Sts => "sts",
            Self::ClassicBalancers | Self::Balancers => "elasticloadbalancing",
        }
    }

    pub(super) fn version(self) -> &'static str {
        match self {
            Self::Ec2 => "2016-11-15",
            Self::Sts => "2011-06-15",
            Self::ClassicBalancers => "2012-06-01",
            Self::Balancers => "2015-12-01",
        }
    }

    fn variable(self) -> &'static str {
        match self {
            Self::Ec2 => "AWS_ENDPOINT_URL_EC2",
            Self::Sts => "AWS_ENDPOINT_URL_STS",
            Self::ClassicBalancers => "AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING",
            Self::Balancers => "AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING_V2",
        }
    }
}

/// The services that the environment sends elsewhere, each with the variable that does and its value.
pub(super) struct Endpoints(Vec<(Service, &'static str, String)>);

impl Endpoints {
    pub(super) fn new(variable: &dyn Fn(&str) -> Option<String>) -> Self {
        let overridden = |service: Service| {
            let names = [service.variable(), COMMON_VARIABLE];
            names.into_iter().find_map(|name| Some((service, name, variable(name)?)))
        };
        Self(SERVICES.into_iter().filter_map(overridden).collect())
    }

    /// For a CloudAccount that has an endpoint.
    pub(super) fn all_at(url: &str) -> Self {
        Self(SERVICES.map(|service| (service, "spec.endpoint", url.to_owned())).into())
    }

    /// A variable that makes no sense is an error, since falling back would call the real AWS.
    pub(super) fn url(&self, service: Service, region: &Region) -> Result<Url, String> {
        if let Some((_, name, value)) = self.0.iter().find(|(overridden, ..)| *overridden == service) {
            return crate::http::endpoint(name, value);
        }
        let domain = DOMAINS.iter().find(|(start, _)| region.0.starts_with(start));
        let domain = domain.map_or("amazonaws.com", |(_, domain)| domain);
        Url::parse(&format!("https://{}.{region}.{domain}/", service.name()))
            .map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(variables: &[(&str, &str)], service: Service, region: &str) -> Result<String, String> {
        let variable = |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.to_owned());
        Endpoints::new(&variable).url(service, &Region::named(region).unwrap()).map(String::from)
    }

    #[test]
    fn each_partition_has_its_own_domain() {
        for (region, expected) in [
            ("eu-west-1", "https://sts.eu-west-1.amazonaws.com/"),
            ("us-gov-east-1", "https://sts.us-gov-east-1.amazonaws.com/"),
            ("cn-north-1", "https://sts.cn-north-1.amazonaws.com.cn/"),
            ("eusc-de-east-1", "https://sts.eusc-de-east-1.amazonaws.eu/"),
            ("us-isob-east-1", "https://sts.us-isob-east-1.sc2s.sgov.gov/"),
        ] {
            assert_eq!(url(&[], Service::Sts, region).unwrap(), expected);
        }
    }

    #[test]
    fn a_services_own_variable_wins_and_a_bad_one_never_falls_back() {
        let variables =
            [("AWS_ENDPOINT_URL", "http://a.test:1"), ("AWS_ENDPOINT_URL_STS", "http://b.test/sts")];
        assert_eq!(url(&variables, Service::Ec2, "us-east-1").unwrap(), "http://a.test:1/");
        assert_eq!(url(&variables, Service::Sts, "us-east-1").unwrap(), "http://b.test/sts");
        for bad in ["a.test:1", "http://me:hunter2@a.test"] {
            let error = url(&[("AWS_ENDPOINT_URL", bad)], Service::Ec2, "us-east-1").unwrap_err();
            assert!(error.starts_with("AWS_ENDPOINT_URL is not") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_region_cannot_name_another_host() {
        for name in ["", "a.test/", "us-east-1.a.test#", "s3-us-west-1", "compute-1", "US-EAST-1", "us--1"] {
            assert_eq!(Region::named(name), None, "{name}");
        }
    }

    #[test]
    fn a_zone_tells_its_region() {
        for zone in ["us-west-2a", "us-west-2-lax-1a", "us-west-2-wl1-sfo-wlz-1"] {
            assert_eq!(Region::of_zone(zone), Region::named("us-west-2"));
        }
    }
}
