//! Reads an `AWSMachineProviderConfig`. No I/O.

mod options;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::{endpoint::Region, query::Parameters};
use crate::{
    CloudError, Needs, Owner,
    fields::{Fields, invalid},
};

pub(super) const NAME_TAG: &str = "Name";
pub(super) const CLUSTER_TAG_PREFIX: &str = "kubernetes.io/cluster/";
pub(super) const UID_TAG: &str = "boatswain.dev/machine-uid";
/// EC2 allows 50, and three are ours.
const MAX_TAGS: usize = 47;
const DEFAULT_CREDENTIALS: &str = "aws-cloud-credentials";
/// The filters of DescribeImages whose names have no dash, dot or colon.
const ONE_WORD_IMAGE_FILTERS: [&str; 6] =
    ["architecture", "description", "hypervisor", "name", "platform", "state"];

pub(super) struct Spec {
    pub zone: Option<String>,
    pub image: Reference,
    pub instance_type: Option<String>,
    pub subnet: Option<Reference>,
    pub groups: Vec<Reference>,
    /// The parameters of RunInstances that need no lookup.
    pub parameters: Parameters,
    /// The parameter that awaits the name of the image's root device.
    pub root_device_parameter: Option<String>,
    tags: Parameters,
}

#[derive(Debug, PartialEq)]
pub(super) enum Reference {
    Id(String),
    /// Each with its name and values.
    Filters(Vec<(String, Vec<String>)>),
}

#[derive(Debug, PartialEq)]
pub(super) enum Balancer {
    Classic(String),
    Network(String),
}

impl Spec {
    pub(super) fn read(value: &Value) -> Result<Self, CloudError> {
        let (mut spec, mut parameters) = (Fields::root(value), Parameters::new());
        for name in ["apiVersion", "kind", "metadata"] {
            spec.take(name)?;
        }
        for name in ["credentialsSecret", "userDataSecret"] {
            let mut secret = spec.object(name)?;
            secret.text("name")?;
            // Manifests carry it, and it has never had an effect: a Secret is in its Machine's namespace.
            secret.text("namespace")?;
            secret.finish()?;
        }
        let mut placement = spec.object("placement")?;
        let (region, zone) = place(&mut placement)?;
        if zone.is_some_and(|zone| Region::of_zone(zone).as_ref() != Some(&region)) {
            return Err(placement
                .invalid("availabilityZone", &format!("is not in {region}; name a zone like {region}a")));
        }
        options::placement(&mut spec, placement, zone, &mut parameters)?;
        options::interface(&mut spec, zone, &mut parameters)?;
        options::market(&mut spec, &mut parameters)?;
        options::guest(&mut spec, &mut parameters)?;
        let root_device_parameter = options::disks(&mut spec, &mut parameters)?;
        spec.objects("loadBalancers")?.into_iter().try_for_each(|entry| balancer(entry).map(drop))?;

        let groups =
            spec.objects("securityGroups")?.into_iter().filter_map(|group| reference(group).transpose());
        let read = Self {
            zone: zone.map(String::from),
            groups: groups.collect::<Result<_, _>>()?,
            image: image(&mut spec)?,
            instance_type: spec.text("instanceType")?.map(String::from),
            subnet: reference(spec.object("subnet")?)?,
            tags: tags(&mut spec)?,
            parameters,
            root_device_parameter,
        };
        spec.finish().map(|()| read)
    }

    pub(super) fn instance_type(&self, image_is_arm: bool) -> &str {
        self.instance_type.as_deref().unwrap_or(if image_is_arm { "m6g.large" } else { "m5.large" })
    }

    pub(super) fn tags_for(&self, owner: &Owner) -> Parameters {
        with_own_tags(self.tags.clone(), owner)
    }
}

pub(super) fn needs(value: &Value) -> Result<Needs, CloudError> {
    let mut spec = Fields::root(value);
    let (region, _) = place(&mut spec.object("placement")?)?;
    let credentials = spec.object("credentialsSecret")?.text("name")?.unwrap_or(DEFAULT_CREDENTIALS);
    let user_data =
        spec.object("userDataSecret").and_then(|mut secret| secret.text("name")).unwrap_or_default();
    Ok(Needs {
        region: region.to_string(),
        credentials_secret: Some(credentials.to_owned()),
        user_data_secret: user_data.map(String::from),
        // An image may know by itself how to join.
        user_data_optional: user_data.is_none(),
        attachments: !named_balancers(value).is_empty(),
        ..Needs::default()
    })
}

/// The tags and load balancers: all that can change after a launch. The rest of the spec is not looked at.
pub(super) fn for_running_vm(
    value: &Value,
    owner: &Owner,
) -> Result<(Parameters, Vec<Balancer>), CloudError> {
    let mut spec = Fields::root(value);
    let balancers = spec.objects("loadBalancers")?.into_iter().map(balancer).collect::<Result<_, _>>()?;
    Ok((with_own_tags(tags(&mut spec)?, owner), balancers))
}

/// The load balancers that can be made out, whatever else is wrong: no mistake may keep a VM from going.
pub(super) fn named_balancers(value: &Value) -> Vec<Balancer> {
    let entries = Fields::root(value).objects("loadBalancers").unwrap_or_default();
    entries.into_iter().filter_map(|entry| balancer(entry).ok()).collect()
}

fn no_region() -> CloudError {
    invalid("placement.region", "is missing or is not a region's name; give one like us-east-1")
}

fn place<'a>(placement: &mut Fields<'a>) -> Result<(Region, Option<&'a str>), CloudError> {
    let (region, zone) = (placement.text("region")?, placement.text("availabilityZone")?);
    let region = region.map_or_else(|| Region::of_zone(zone?), Region::named);
    Ok((region.ok_or_else(no_region)?, zone))
}

fn reference(mut fields: Fields<'_>) -> Result<Option<Reference>, CloudError> {
    let (id, arn) = (fields.text("id")?, fields.text("arn")?);
    let mut filters = Vec::new();
    for mut filter in fields.objects("filters")? {
        let (name, values) = (filter.required_text("name")?, filter.texts("values")?);
        if values.is_empty() {
            return Err(filter.invalid("values", "is missing; give at least one"));
        }
        filters.push((name.to_owned(), values));
        filter.finish()?;
    }
    let id = match (id, arn) {
        (None, Some(arn)) => {
            let id = arn.strip_prefix("arn:").and_then(|arn| Some(arn.rsplit_once('/')?.1));
            Some(id.ok_or_else(|| {
                fields.invalid("arn", "is not like arn:aws:ec2:REGION:ACCOUNT:KIND/ID; correct it")
            })?)
        }
        (id, _) => id,
    };
    fields.finish()?;
    let by_filters = (!filters.is_empty()).then_some(Reference::Filters(filters));
    Ok(id.map(|id| Reference::Id(id.to_owned())).or(by_filters))
}

fn image(spec: &mut Fields<'_>) -> Result<Reference, CloudError> {
    let image = reference(spec.object("ami")?)?;
    let mut image = image.ok_or_else(|| spec.invalid("ami", "is missing; give its id, or filters"))?;
    if let Reference::Filters(filters) = &mut image {
        // Older manifests name an image's tags without the prefix.
        for (name, _) in filters {
            if !name.contains(['-', '.', ':']) && !ONE_WORD_IMAGE_FILTERS.contains(&name.as_str()) {
                name.insert_str(0, "tag:");
            }
        }
    }
    Ok(image)
}

fn balancer(mut entry: Fields<'_>) -> Result<Balancer, CloudError> {
    let name = entry.required_text("name")?;
    if name.len() > 32 || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(
            entry.invalid("name", "is not a load balancer's name; use up to 32 letters, digits and dashes")
        );
    }
    let kind = entry.choice::<fn(String) -> Balancer>(
        "type",
        &[("classic", Balancer::Classic), ("network", Balancer::Network)],
    )?;
    let kind = kind.ok_or_else(|| entry.invalid("type", "is missing; use classic or network"))?;
    entry.finish().map(|()| kind(name.to_owned()))
}

fn tags(spec: &mut Fields<'_>) -> Result<Parameters, CloudError> {
    let mut tags = Parameters::new();
    for mut tag in spec.objects("tags")? {
        let (name, value) = (tag.required_text("name")?, tag.text("value")?.unwrap_or_default());
        if name.starts_with("aws:") || name.chars().count() > 128 {
            return Err(tag.invalid("name", "begins with aws: or has over 128 characters; choose another"));
        }
        if value.chars().count() > 256 {
            return Err(tag.invalid("value", "has over 256 characters; shorten it"));
        }
        if name != NAME_TAG && name != UID_TAG && !name.starts_with(CLUSTER_TAG_PREFIX) {
            tags.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        }
        tag.finish()?;
    }
    if tags.len() > MAX_TAGS {
        return Err(spec
            .invalid("tags", &format!("has more than the {MAX_TAGS} that there is room for; remove some")));
    }
    Ok(tags)
}

fn with_own_tags(mut tags: Parameters, owner: &Owner) -> Parameters {
    tags.insert(NAME_TAG.to_owned(), owner.name.clone());
    tags.insert(format!("{CLUSTER_TAG_PREFIX}{}", owner.cluster), "owned".to_owned());
    tags.insert(UID_TAG.to_owned(), owner.uid.clone());
    tags
}
