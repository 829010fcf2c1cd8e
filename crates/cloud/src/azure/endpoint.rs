//! Regions, and the addresses that follow from them.

use reqwest::Url;

use super::identity::Settings;
use crate::{CloudError, ErrorClass, http};

pub(super) const MANAGER_VARIABLE: &str = "AZURE_RESOURCE_MANAGER_ENDPOINT";
pub(super) const AUTHORITY_VARIABLE: &str = "AZURE_AUTHORITY_HOST";

pub(super) struct Endpoints {
    pub manager: Url,
    pub authority: Url,
    /// What tokens are asked for. A CloudAccount's endpoint is only another way to the same service.
    pub scope: String,
}

impl Endpoints {
    /// A setting that makes no sense is an error, since falling back would call the real Azure.
    pub(super) fn new(
        region: &str,
        environment: &Settings,
        endpoint: Option<&str>,
    ) -> Result<Self, CloudError> {
        let (manager, authority) = match region {
            _ if region.starts_with("usgov") || region.starts_with("usdod") => {
                ("https://management.usgovcloudapi.net", "https://login.microsoftonline.us")
            }
            _ if region.starts_with("china") => {
                ("https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn")
            }
            _ => ("https://management.azure.com", "https://login.microsoftonline.com"),
        };
        let manager = environment.get(MANAGER_VARIABLE).unwrap_or(manager);
        let url = |name, value| {
            http::endpoint(name, value).map_err(|why| CloudError::new(ErrorClass::Transient, why))
        };
        Ok(Self {
            manager: endpoint
                .map_or_else(|| url(MANAGER_VARIABLE, manager), |own| url("spec.endpoint", own))?,
            authority: url(AUTHORITY_VARIABLE, environment.get(AUTHORITY_VARIABLE).unwrap_or(authority))?,
            scope: format!("{}/.default", manager.trim_end_matches('/')),
        })
    }
}

/// `path` under `base`, which may have a path of its own.
pub(super) fn under(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    url
}

/// Where a link in an answer leads. It is followed at `base` whatever host it names, so that no token leaves.
pub(super) fn follow(base: &Url, link: &str) -> Option<Url> {
    let link = base.join(link).ok()?;
    let path = link.path().strip_prefix(base.path().trim_end_matches('/')).unwrap_or(link.path());
    let mut url = under(base, path);
    url.set_query(link.query());
    Some(url)
}

/// A region's name as the API has it. The portal shows `eastus` as `East US`.
pub(super) fn region_named(name: &str) -> Option<String> {
    let plain = name.split_whitespace().collect::<String>().to_ascii_lowercase();
    ((1..=64).contains(&plain.len()) && plain.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        .then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_picks_the_cloud_and_a_bad_variable_is_no_reason_to_call_it() {
        let of = |region| Endpoints::new(region, &Settings::default(), None).unwrap();
        assert_eq!(of("eastus").scope, "https://management.azure.com/.default");
        assert_eq!(of("usgovvirginia").authority.as_str(), "https://login.microsoftonline.us/");
        assert_eq!(of("chinanorth3").manager.as_str(), "https://management.chinacloudapi.cn/");
        let broken = Settings::of([(MANAGER_VARIABLE, "localhost:80".to_owned())]);
        assert!(Endpoints::new("eastus", &broken, None).is_err());
    }

    #[test]
    fn a_link_never_leads_to_another_host() {
        let base = Url::parse("https://gateway.example/arm/").unwrap();
        for link in ["https://elsewhere.example/a/b?page=2", "https://gateway.example:443/arm/a/b?page=2"] {
            assert_eq!(follow(&base, link).unwrap().as_str(), "https://gateway.example/arm/a/b?page=2");
        }
    }
}
