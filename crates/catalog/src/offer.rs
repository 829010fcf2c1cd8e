//! What is known of one bundle without its objects.

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_api::{
    operators::{ApiDescription, ClusterServiceVersionSpec},
    text::one_line,
};
use boatswain_manifests::json::Lookup;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{is_name, need::Need, parse_version};

pub(crate) const OBJECT: &str = "olm.bundle.object";
pub(crate) const METADATA: &str = "olm.csv.metadata";
pub(crate) const PACKAGE: &str = "olm.package";
pub(crate) const API: &str = "olm.gvk";
pub(crate) const REQUIRED_API: &str = "olm.gvk.required";
/// They are copied into an annotation, and an object's annotations may hold twice this.
const MAX_PROPERTY_BYTES: usize = 131_072;

/// One version of a package.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// Its name in the catalog, which is as a rule its ClusterServiceVersion's.
    pub name: String,
    /// Its package.
    pub package: String,
    /// Its version.
    pub version: Version,
    /// Its bundle's image.
    pub image: String,
    /// The catalog's file that holds its objects, if one does.
    pub embedded_in: Option<String>,
    /// What to show of it.
    pub blurb: Blurb,
    /// Why it should no longer be used.
    pub deprecation: Option<String>,
    /// Stands for its embedded objects.
    content: u64,
    /// Each as `Kind.version.group`, separated by spaces: a catalog has tens of thousands.
    apis: Box<str>,
    /// Its other properties, as a JSON list.
    others: Box<str>,
}

/// What to show of a bundle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Blurb {
    /// Its name for people.
    pub display_name: String,
    /// Who makes it.
    pub provider: String,
    /// What it does, in a line.
    pub summary: String,
    /// The install modes that it supports, separated by spaces.
    pub modes: String,
}

impl Offer {
    /// From a catalog's `olm.bundle`, which stands in `file`.
    pub(crate) fn of_blob(blob: &Value, file: &str) -> Result<Self, String> {
        let (name, properties) = (blob.text("/name"), blob.items("/properties"));
        let of_type = |kind: &'static str| properties.iter().filter(move |it| it.text("/type") == kind);
        if !is_name(name) {
            return Err("a bundle's name is missing, or has characters that it may not have".to_owned());
        }
        let version = of_type(PACKAGE).find_map(|it| parse_version(it.text("/value/version")));
        let version =
            version.ok_or_else(|| format!("{name} has no {PACKAGE} property with a semantic version"))?;
        let mut offer = Self::new(name, blob.text("/package"), version, properties);
        if offer.others.len() + 2 * offer.apis.len() > MAX_PROPERTY_BYTES {
            return Err(format!("the properties of {name} take more than {MAX_PROPERTY_BYTES} bytes"));
        }
        offer.image = one_line(blob.text("/image"), 1000);
        offer.embedded_in = of_type(OBJECT).next().map(|_| file.to_owned());
        let objects =
            of_type(OBJECT).fold(Sha256::new(), |hash, it| hash.chain_update(it.text("/value/data")));
        offer.content = objects.finalize().first_chunk().copied().map_or(0, u64::from_be_bytes);
        let metadata = of_type(METADATA).find_map(|it| it.get("value")).map(|it| Blurb::of(it, it));
        offer.blurb = metadata.or_else(|| of_type(OBJECT).find_map(Blurb::of_object)).unwrap_or_default();
        Ok(offer)
    }

    /// From a ClusterServiceVersion, and the properties that its bundle had besides.
    pub fn of_csv(name: &str, package: &str, spec: &ClusterServiceVersionSpec, properties: &[Value]) -> Self {
        let property = |kind: &'static str| move |api: &ApiDescription| json!({ "type": kind, "value": { "group": api.resource().1, "kind": api.kind, "version": api.version } });
        let mut all = properties.to_vec();
        for implied in spec.owned().map(property(API)).chain(spec.required().map(property(REQUIRED_API))) {
            if !all.contains(&implied) {
                all.push(implied);
            }
        }
        Self::new(name, package, parse_version(&spec.version).unwrap_or(Version::new(0, 0, 0)), &all)
    }

    pub(crate) fn new(name: &str, package: &str, version: Version, properties: &[Value]) -> Self {
        let apis = properties.iter().filter(|it| it.text("/type") == API).filter_map(|it| it.get("value"));
        let others =
            properties.iter().filter(|it| ![OBJECT, METADATA, PACKAGE, API].contains(&it.text("/type")));
        Self {
            name: name.to_owned(),
            package: package.to_owned(),
            version,
            image: String::new(),
            embedded_in: None,
            content: 0,
            blurb: Blurb::default(),
            deprecation: None,
            apis: apis.map(api_name).collect::<Vec<_>>().join(" ").into(),
            others: json!(others.collect::<Vec<_>>()).to_string().into(),
        }
    }

    /// Changes whenever the catalog puts something else under this name.
    pub fn fingerprint(&self) -> String {
        let hash =
            Sha256::digest(json!([self.name, self.image, self.content, self.apis, self.others]).to_string());
        hex::encode(hash).chars().take(32).collect()
    }

    /// The APIs that it provides, each as `Kind.version.group`.
    pub(crate) fn apis(&self) -> impl Iterator<Item = &str> {
        self.apis.split(' ').filter(|api| !api.is_empty())
    }

    /// How many of its needs none of `others` meets.
    pub fn unmet_needs(&self, others: &[Self]) -> usize {
        Need::all_of(self).iter().filter(|need| !others.iter().any(|other| need.is_met_by(other))).count()
    }

    pub(crate) fn other_properties(&self) -> Vec<Value> {
        serde_json::from_str(&self.others).unwrap_or_default()
    }

    /// Its properties, but for its objects and what is only for display.
    pub(crate) fn properties(&self) -> Vec<Value> {
        let package =
            json!({ "type": PACKAGE, "value": { "packageName": self.package, "version": self.version } });
        let apis = self.apis().map(|api| {
            let mut parts = api.splitn(3, '.');
            json!({ "type": API, "value": { "kind": parts.next(), "version": parts.next(), "group": parts.next() } })
        });
        [package].into_iter().chain(apis).chain(self.other_properties()).collect()
    }
}

/// `Kind.version.group`, from an object with those three fields.
pub(crate) fn api_name(value: &Value) -> String {
    one_line(&["/kind", "/version", "/group"].map(|field| value.text(field)).join("."), 400).replace(' ', "")
}

impl Blurb {
    fn of(metadata: &Value, spec: &Value) -> Self {
        let modes = spec
            .items("/installModes")
            .iter()
            .filter(|mode| mode.get("supported") == Some(&Value::Bool(true)));
        Self {
            display_name: one_line(spec.text("/displayName"), 100),
            provider: one_line(spec.text("/provider/name"), 63),
            summary: one_line(metadata.text("/annotations/description"), 160),
            modes: one_line(&modes.map(|mode| mode.text("/type")).collect::<Vec<_>>().join(" "), 100),
        }
    }

    fn of_object(property: &Value) -> Option<Self> {
        let text = String::from_utf8(STANDARD.decode(property.text("/value/data")).ok()?).ok()?;
        // Most objects are CRDs, which are large and need no parsing.
        let csv: Value = text.contains("\"installModes\"").then(|| serde_json::from_str(&text).ok())??;
        Some(Self::of(csv.get("metadata")?, csv.get("spec")?))
    }
}
