//! Reads an `AzureMachineProviderSpec`, and turns it into the bodies of a launch. No I/O.

mod network;
mod options;
mod storage;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_api::text::one_line;
use serde_json::{Value, json};

pub(super) use self::network::Found;
use self::{network::Network, storage::Storage};
use super::{
    companions,
    endpoint::region_named,
    guest::Guest,
    launch::{Resolved, VERSION},
    resource::{Group, is_name},
};
use crate::{CloudError, Needs, Owner, fields::Fields};

pub(super) const CLUSTER_TAG_PREFIX: &str = "kubernetes.io_cluster.";
pub(super) const UID_TAG: &str = "boatswain.dev_machine-uid";
pub(super) const TOKEN_TAG: &str = "boatswain.dev_launch";
/// Azure allows 50, and three are ours.
const MAX_TAGS: usize = 47;
const DEFAULT_CREDENTIALS: &str = "azure-cloud-credentials";
const DEFAULT_SIZE: &str = "Standard_D4s_v3";

type Tags = BTreeMap<String, String>;

pub(super) struct Spec<'a> {
    pub size: &'a str,
    pub group: Option<&'a str>,
    pub guest: Guest,
    pub network: Network<'a>,
    storage: Storage<'a>,
    zone: Option<String>,
    availability_set: Option<&'a str>,
    /// A name, or a whole resource ID.
    identity: Option<&'a str>,
    /// The VM's properties that need no lookup.
    properties: Value,
    tags: Tags,
}

impl<'a> Spec<'a> {
    pub(super) fn read(value: &'a Value) -> Result<Self, CloudError> {
        let mut spec = Fields::root(value);
        // Old manifests have `roles`, which no release of OpenShift reads.
        for name in ["apiVersion", "kind", "metadata", "roles"] {
            spec.take(name)?;
        }
        for name in ["credentialsSecret", "userDataSecret"] {
            let mut secret = spec.object(name)?;
            secret.text("name")?;
            secret.text("namespace")?;
            secret.finish()?;
        }
        location(&mut spec)?;
        let storage = Storage::read(&mut spec)?;
        let read = Self {
            size: name(&mut spec, "vmSize")?.unwrap_or(DEFAULT_SIZE),
            group: name(&mut spec, "resourceGroup")?,
            guest: guest(&mut spec, storage.is_windows)?,
            network: Network::read(&mut spec)?,
            zone: zone(&mut spec)?,
            availability_set: name(&mut spec, "availabilitySet")?,
            identity: spec.text("managedIdentity")?,
            properties: options::properties(&mut spec, &storage)?,
            tags: tags(&mut spec)?,
            storage,
        };
        if read.zone.is_some() && read.availability_set.is_some() {
            return Err(spec.invalid("availabilitySet", "cannot go with a zone; remove one"));
        }
        if read
            .identity
            .is_some_and(|identity| !identity.starts_with("/subscriptions/") && !is_name(identity))
        {
            return Err(spec.invalid("managedIdentity", "is neither a name nor a resource ID; correct it"));
        }
        spec.finish().map(|()| read)
    }

    pub(super) fn resolve(
        self,
        (group, region): (Group, &str),
        owner: &Owner,
        found: &Found,
    ) -> Result<Resolved, CloudError> {
        let (name, tags) = (&owner.name, with_own_tags(self.tags, owner));
        let resource = |mut body: Value| {
            merge(&mut body, json!({ "location": region }));
            let mut body = without_nulls(body);
            merge(&mut body, json!({ "tags": tags }));
            body
        };
        let interface = json!({
            "id": companions::interface(&group, name).id(),
            "properties": { "primary": true, "deleteOption": "Delete" },
        });
        let set = self.availability_set.map(|set| group.id("Microsoft.Compute/availabilitySets", set));
        let mut properties = json!({
            "hardwareProfile": { "vmSize": self.size },
            "storageProfile": self.storage.profile(&group, name),
            "networkProfile": { "networkInterfaces": [interface] },
            "availabilitySet": { "id": set },
        });
        merge(&mut properties, self.properties);
        let zones = self.zone.map(|zone| [zone]);
        let mut vm = resource(json!({ "zones": zones, "plan": self.storage.plan, "properties": properties }));
        if let Some(identity) = self.identity {
            let id = match identity.starts_with('/') {
                true => identity.to_owned(),
                false => group.id("Microsoft.ManagedIdentity/userAssignedIdentities", identity),
            };
            merge(
                &mut vm,
                json!({ "identity": { "type": "UserAssigned", "userAssignedIdentities": { id: {} } } }),
            );
        }
        Ok(Resolved {
            version: VERSION,
            name: name.clone(),
            uid: owner.uid.clone(),
            guest: self.guest,
            public_ip: self.network.public_ip().map(resource),
            interface: resource(self.network.interface(&group, name, found)?),
            vm,
            group,
        })
    }
}

pub(super) fn needs(value: &Value) -> Result<Needs, CloudError> {
    let mut spec = Fields::root(value);
    let mut credentials = spec.object("credentialsSecret")?;
    let user_data =
        spec.object("userDataSecret").and_then(|mut secret| secret.text("name")).unwrap_or_default();
    Ok(Needs {
        region: location(&mut spec)?.unwrap_or_default(),
        credentials_secret: Some(credentials.text("name")?.unwrap_or(DEFAULT_CREDENTIALS).to_owned()),
        credentials_namespace: name(&mut credentials, "namespace")?.map(String::from),
        user_data_secret: user_data.map(String::from),
        // An image may know by itself how to join.
        user_data_optional: user_data.is_none(),
        attachments: false,
        companions: true,
    })
}

/// All that can change after a launch. The rest of the spec is not looked at.
pub(super) fn tags_for_running_vm(value: &Value, owner: &Owner) -> Result<Tags, CloudError> {
    Ok(with_own_tags(tags(&mut Fields::root(value))?, owner))
}

/// The resource group, and whether there is a public IP, as far as that can be made out: no mistake may keep a
/// Machine from going.
pub(super) fn for_sweep(value: &Value) -> (Option<&str>, bool) {
    let mut spec = Fields::root(value);
    (name(&mut spec, "resourceGroup").unwrap_or_default(), spec.flag("publicIP") == Ok(Some(true)))
}

/// A field that names a resource.
fn name<'a>(fields: &mut Fields<'a>, field: &str) -> Result<Option<&'a str>, CloudError> {
    match fields.text(field)? {
        Some(name) if !is_name(name) => {
            Err(fields.invalid(field, "is not a name; use letters, digits, dashes, dots and underscores"))
        }
        name => Ok(name),
    }
}

fn location(spec: &mut Fields<'_>) -> Result<Option<String>, CloudError> {
    let named = spec.text("location")?.map(region_named);
    let unknown = || spec.invalid("location", "is not a region's name; give one like eastus");
    named.map(|region| region.ok_or_else(unknown)).transpose()
}

/// People leave out the quotes.
fn zone(spec: &mut Fields<'_>) -> Result<Option<String>, CloudError> {
    let Some(zone) = spec.take("zone")? else { return Ok(None) };
    let number = zone.as_u64().or_else(|| zone.as_str()?.trim().parse().ok()).filter(|number| *number > 0);
    let number = number.ok_or_else(|| spec.invalid("zone", "is not a zone's number; give one like \"1\""))?;
    Ok(Some(number.to_string()))
}

fn guest(spec: &mut Fields<'_>, is_windows: bool) -> Result<Guest, CloudError> {
    let Some(text) = spec.text("sshPublicKey")? else {
        return Ok(if is_windows { Guest::Windows } else { Guest::Linux { key: None } });
    };
    if is_windows {
        return Err(
            spec.invalid("sshPublicKey", "has no effect on Windows; let the user data install the key")
        );
    }
    let decoded = STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
    let key = decoded.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_else(|| text.to_owned());
    // The launch is stored in the Machine's status, so a private key must not pass.
    if !key.trim().starts_with("ssh-") || key.trim().contains('\n') {
        return Err(spec.invalid(
            "sshPublicKey",
            "is not one OpenSSH public key; give a .pub file, in base64 or as it is",
        ));
    }
    Ok(Guest::Linux { key: Some(key.trim().to_owned()) })
}

fn tags(spec: &mut Fields<'_>) -> Result<Tags, CloudError> {
    let mut tags = Tags::new();
    for (name, value) in spec.map("tags")?.entries()? {
        let (field, lower) = (format!("tags.{}", one_line(name, 60)), name.to_lowercase());
        if !(1..=512).contains(&name.chars().count()) || name.contains(['<', '>', '%', '&', '\\', '?', '/']) {
            return Err(
                spec.invalid(&field, "is not a tag's name; use up to 512 characters, and none of <>%&\\?/")
            );
        }
        if value.chars().count() > 256 {
            return Err(spec.invalid(&field, "has over 256 characters; shorten it"));
        }
        if tags.keys().any(|held| held.to_lowercase() == lower) {
            return Err(spec.invalid(&field, "is given twice, in different case; keep one"));
        }
        if lower != UID_TAG && lower != TOKEN_TAG && !lower.starts_with(CLUSTER_TAG_PREFIX) {
            tags.insert(name.to_owned(), value.to_owned());
        }
    }
    if tags.len() > MAX_TAGS {
        return Err(spec
            .invalid("tags", &format!("has more than the {MAX_TAGS} that there is room for; remove some")));
    }
    Ok(tags)
}

fn with_own_tags(mut tags: Tags, owner: &Owner) -> Tags {
    tags.insert(format!("{CLUSTER_TAG_PREFIX}{}", owner.cluster), "owned".to_owned());
    tags.insert(UID_TAG.to_owned(), owner.uid.clone());
    tags
}

/// Adds the fields of one object to another.
fn merge(into: &mut Value, more: Value) {
    if let (Some(into), Value::Object(more)) = (into.as_object_mut(), more) {
        into.extend(more);
    }
}

/// Drops the fields that are null, and those that hold nothing else, so that bodies can be written with options.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(name, value)| (name, without_nulls(value)));
            let fields: serde_json::Map<_, _> = fields.filter(|(_, value)| !value.is_null()).collect();
            if fields.is_empty() { Value::Null } else { fields.into() }
        }
        other => other,
    }
}
