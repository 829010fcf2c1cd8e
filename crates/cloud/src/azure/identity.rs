//! Reads who to sign in as, from a credentials Secret or from this process's variables.

use std::{collections::BTreeMap, path::Path};

use boatswain_api::text::one_line;
use boatswain_manifests::decode_text;

use super::endpoint::region_named;
use crate::{CloudError, Credentials, ErrorClass};

const SUBSCRIPTION: &str = "AZURE_SUBSCRIPTION_ID";
const TENANT: &str = "AZURE_TENANT_ID";
const CLIENT: &str = "AZURE_CLIENT_ID";
const CLIENT_SECRET: &str = "AZURE_CLIENT_SECRET";
const TOKEN_FILE: &str = "AZURE_FEDERATED_TOKEN_FILE";
const GROUP: &str = "AZURE_RESOURCEGROUP";
const REGION: &str = "AZURE_REGION";
/// A Secret's entries have these names in lower case.
pub(super) const VARIABLES: [&str; 7] =
    [SUBSCRIPTION, TENANT, CLIENT, CLIENT_SECRET, TOKEN_FILE, GROUP, REGION];
/// Where OpenShift and Azure's webhook mount the tokens that are meant for Azure.
const TOKEN_FILES: [&str; 2] =
    ["/var/run/secrets/openshift/serviceaccount/token", "/var/run/secrets/azure/tokens/azure-identity-token"];

/// Values by their variables' names. None is blank.
#[derive(Default)]
pub(super) struct Settings(BTreeMap<&'static str, String>);

impl Settings {
    pub(super) fn of(values: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        let trimmed = values.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
        Self(trimmed.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

pub(super) struct Identity {
    pub subscription: String,
    pub tenant: String,
    pub client: String,
    pub proof: Proof,
    /// The resource group for a spec that names none.
    pub group: Option<String>,
    region: Option<String>,
}

pub(super) enum Proof {
    Secret(String),
    TokenFile(String),
}

impl Identity {
    /// Without `credentials`, it is this process's own.
    pub(super) fn read(
        credentials: Option<&Credentials>,
        environment: &Settings,
    ) -> Result<Self, CloudError> {
        let identity = match credentials {
            Some(credentials) => entries(credentials)
                .and_then(|entries| Self::of(&entries, environment, str::to_lowercase))
                .map_err(|why| format!("cannot use the credentials Secret: {why}")),
            None => Self::of(environment, environment, str::to_owned).map_err(|why| {
                format!("cannot sign in to Azure: there is no credentialsSecret, and in boatswain's environment {why}")
            }),
        };
        identity.map_err(|message| CloudError::new(ErrorClass::Credentials, message))
    }

    /// The region that is `asked` for, or if that is empty, the Secret's.
    pub(super) fn region(&self, asked: &str) -> Result<String, CloudError> {
        if !asked.is_empty() {
            let message = format!("\"{}\" is not the name of a region, as eastus is", one_line(asked, 80));
            return region_named(asked).ok_or_else(|| CloudError::new(ErrorClass::Invalid, message));
        }
        self.region.as_deref().and_then(region_named).ok_or_else(|| {
            let message =
                "cannot tell the region: give the providerSpec a location, or the Secret an azure_region";
            CloudError::new(ErrorClass::Credentials, message)
        })
    }

    fn of(settings: &Settings, environment: &Settings, spelled: fn(&str) -> String) -> Result<Self, String> {
        // Each goes into a URL or a status.
        let id = |name: &str| {
            let is_plain = |id: &&str| {
                id.len() <= 128
                    && id.starts_with(|c: char| c.is_ascii_alphanumeric())
                    && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
            };
            let id = settings.get(name).ok_or_else(|| format!("{} is missing; add it", spelled(name)))?;
            let id = Some(id).filter(is_plain).map(str::to_ascii_lowercase);
            id.ok_or_else(|| format!("{} is not an ID; copy it from Azure, without quotes", spelled(name)))
        };
        let (subscription, tenant, client) = (id(SUBSCRIPTION)?, id(TENANT)?, id(CLIENT)?);
        let own_file = environment.get(TOKEN_FILE);
        let mounted = || TOKEN_FILES.into_iter().find(|file| Path::new(file).exists());
        let proof =
            match (settings.get(CLIENT_SECRET), settings.get(TOKEN_FILE).or(own_file).or_else(mounted)) {
                (Some(secret), _) => Proof::Secret(secret.to_owned()),
                (None, Some(file)) if TOKEN_FILES.contains(&file) || Some(file) == own_file => {
                    Proof::TokenFile(file.to_owned())
                }
                // Any other file's content would be sent to a tenant of the Secret's choosing.
                (None, Some(_)) => {
                    return Err(format!(
                        "{} may only be {}, or the file that {TOKEN_FILE} names in boatswain's environment",
                        spelled(TOKEN_FILE),
                        TOKEN_FILES.join(" or ")
                    ));
                }
                (None, None) => {
                    return Err(format!(
                        "{} or {} is missing; add one",
                        spelled(CLIENT_SECRET),
                        spelled(TOKEN_FILE)
                    ));
                }
            };
        let [group, region] = [GROUP, REGION].map(|name| settings.get(name).map(str::to_owned));
        Ok(Self { subscription, tenant, client, proof, group, region })
    }
}

fn entries(credentials: &Credentials) -> Result<Settings, String> {
    let entry = |name: &'static str| {
        let key = name.to_lowercase();
        let text = decode_text(credentials.get(&key).map_or(&[], Vec::as_slice));
        Ok((name, text.map_err(|_| format!("{key} is not text; save it as UTF-8"))?))
    };
    VARIABLES.into_iter().map(entry).collect::<Result<Vec<_>, String>>().map(Settings::of)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(more: &[(&str, &[u8])], environment: &Settings) -> Result<Identity, String> {
        let ids: [(&str, &[u8]); 3] =
            [("azure_subscription_id", b"SUB\r\n"), ("azure_tenant_id", b"t"), ("azure_client_id", b"c")];
        let secret = ids.iter().chain(more).map(|(key, value)| (key.to_string(), value.to_vec())).collect();
        Identity::read(Some(&secret), environment).map_err(|error| error.message)
    }

    #[test]
    fn a_secret_is_read_as_people_save_it() {
        let more: [(&str, &[u8]); 2] =
            [("azure_client_secret", b"\xff\xfes\0\n\0"), ("azure_region", b"East US")];
        let identity = read(&more, &Settings::default()).unwrap();
        assert!(matches!(&identity.proof, Proof::Secret(secret) if secret == "s"));
        assert_eq!(
            (identity.subscription.as_str(), identity.region("").unwrap().as_str()),
            ("sub", "eastus")
        );
    }

    #[test]
    fn a_secret_can_neither_name_any_file_nor_bend_a_url() {
        let own = Settings::of([(TOKEN_FILE, "/own".to_owned())]);
        assert!(read(&[("azure_federated_token_file", b"/own")], &own).is_ok());
        let error = read(&[("azure_federated_token_file", b"/etc/shadow")], &own).err().unwrap();
        assert!(error.contains("azure_federated_token_file may only be"), "{error}");
        for tenant in [&b"a/../b"[..], b"..", b"a?b"] {
            let error = read(&[("azure_tenant_id", tenant)], &own).err().unwrap();
            assert!(error.contains("azure_tenant_id is not an ID"), "{error}");
        }
    }

    #[test]
    fn without_a_secret_the_process_needs_variables_of_its_own() {
        let error = Identity::read(None, &Settings::default()).err().unwrap();
        assert!(error.message.contains("AZURE_SUBSCRIPTION_ID is missing"), "{error}");
        let own = Settings::of([SUBSCRIPTION, TENANT, CLIENT, TOKEN_FILE].map(|name| (name, "x".to_owned())));
        assert!(matches!(Identity::read(None, &own).unwrap().proof, Proof::TokenFile(file) if file == "x"));
    }
}
