//! Finds the images, subnets and groups that a spec refers to, and what EC2 knows of types and networks.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;

use super::{client::Client, failure::lacking, query::Query, spec::Reference, xml::Element};
use crate::{Capacity, CloudError, ErrorClass, memo::Memo};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Image {
    /// First, so that the newest is the greatest.
    created: String,
    pub id: String,
    pub root_device: Option<String>,
    pub is_arm: bool,
}

#[derive(Default)]
pub(super) struct Lookups {
    images: Memo<Image>,
    ids: Memo<Vec<String>>,
    groups: Memo<BTreeSet<String>>,
    types: Memo<Capacity>,
    zones: Memo<HashMap<String, String>>,
    domains: Memo<Vec<String>>,
    last_domains: Mutex<HashMap<String, Vec<String>>>,
}

impl Lookups {
    /// For when a launch shows that something found earlier is no more.
    pub(super) fn forget(&self) {
        self.images.clear();
        self.ids.clear();
        self.groups.clear();
    }

    /// The newest match.
    pub(super) async fn image(&self, client: &Client, reference: &Reference) -> Result<Image, CloudError> {
        let query = match reference {
            // A deprecated image can be launched, but is shown only to those who ask for it by ID.
            Reference::Id(id) => Query::ec2("DescribeImages").with("ImageId.1", id),
            Reference::Filters(filters) => {
                filtered("DescribeImages", filters).filter("state", &["available"])
            }
        };
        let key = query.body();
        let lookup = async {
            let mut newest = None;
            let mut take = |item: &Element| {
                let image = item.text("imageId").map(|id| Image {
                    created: item.text("creationDate").unwrap_or_default().to_owned(),
                    id: id.to_owned(),
                    root_device: item.text("rootDeviceName").map(String::from),
                    is_arm: item.text("architecture").is_some_and(|name| name.starts_with("arm64")),
                });
                newest = newest.take().max(image);
            };
            client
                .each(query, "imagesSet", &mut take)
                .await
                .map_err(|failure| about("ami", failure.into()))?;
            newest.ok_or_else(|| no_match("ami", "available image", client.region.as_str()))
        };
        self.images.get(key, Box::pin(lookup)).await
    }

    /// The match with the lowest ID, since EC2 lists in no fixed order.
    pub(super) async fn subnet(
        &self,
        client: &Client,
        reference: &Reference,
        zone: Option<&str>,
    ) -> Result<String, CloudError> {
        let mut query = match reference {
            Reference::Id(id) => return Ok(id.clone()),
            Reference::Filters(filters) => filtered("DescribeSubnets", filters),
        };
        if let Some(zone) = zone {
            query = query.filter("availability-zone", &[zone]);
        }
        let missing = no_match("subnet", "subnet", zone.unwrap_or(client.region.as_str()));
        let found = self.ids(client, query, ("subnetSet", "subnetId"), "subnet", missing.clone()).await?;
        found.into_iter().next().ok_or(missing)
    }

    /// Every match. OpenShift's own manifests name groups of which a cluster has only some, so one match is enough.
    pub(super) async fn groups(
        &self,
        client: &Client,
        references: &[Reference],
    ) -> Result<BTreeSet<String>, CloudError> {
        let lookup = async {
            let (mut groups, mut unmatched) = (BTreeSet::new(), Vec::new());
            for reference in references {
                match reference {
                    Reference::Id(id) => groups.extend([id.clone()]),
                    Reference::Filters(filters) => {
                        let (query, field) = (filtered("DescribeSecurityGroups", filters), "securityGroups");
                        let names: Vec<_> = filters
                            .iter()
                            .map(|(name, values)| format!("{name}={}", values.join(",")))
                            .collect();
                        let missing = no_match(
                            &format!("{field} ({})", names.join(" ")),
                            "group",
                            client.region.as_str(),
                        );
                        match self
                            .ids(client, query, ("securityGroupInfo", "groupId"), field, missing.clone())
                            .await
                        {
                            Err(error) if error == missing => unmatched.push(error),
                            found => groups.extend(found?),
                        }
                    }
                }
            }
            match unmatched.first() {
                Some(missing) if groups.is_empty() => return Err(missing.clone()),
                _ => unmatched
                    .iter()
                    .for_each(|missing| tracing::warn!("launching with the other groups: {missing}")),
            }
            Ok(groups)
        };
        self.groups.get(format!("{references:?}"), Box::pin(lookup)).await
    }

    async fn ids(
        &self,
        client: &Client,
        query: Query,
        (set, id): (&'static str, &str),
        field: &str,
        missing: CloudError,
    ) -> Result<Vec<String>, CloudError> {
        let key = query.body();
        let lookup = async {
            let mut ids = BTreeSet::new();
            let mut take = |item: &Element| ids.extend(item.text(id).map(String::from));
            client.each(query, set, &mut take).await.map_err(|failure| about(field, failure.into()))?;
            if ids.is_empty() { Err(missing) } else { Ok(ids.into_iter().collect()) }
        };
        self.ids.get(key, Box::pin(lookup)).await
    }

    pub(super) async fn capacity(
        &self,
        client: &Client,
        instance_type: &str,
    ) -> Result<Capacity, CloudError> {
        let lookup = async {
            let query = Query::ec2("DescribeInstanceTypes").with("InstanceType.1", instance_type);
            let answer =
                client.call(&query).await.map_err(|failure| about("instanceType", failure.into()))?;
            let item = answer.all("instanceTypeSet/item").pop();
            let item = item.ok_or_else(|| no_match("instanceType", "type", client.region.as_str()))?;
            let number = |path| {
                item.text(path).and_then(|text| text.parse().ok()).ok_or_else(|| lacking(query.action, path))
            };
            let is_arm =
                item.texts("processorInfo/supportedArchitectures/item").any(|name| name.starts_with("arm64"));
            Ok(Capacity {
                cpus: number("vCpuInfo/defaultVCpus")?,
                memory_mib: number("memoryInfo/sizeInMiB")?.into(),
                gpus: item
                    .texts("gpuInfo/gpus/item/count")
                    .filter_map(|count| count.parse::<u32>().ok())
                    .sum(),
                arch: if is_arm { "arm64" } else { "amd64" }.to_owned(),
            })
        };
        self.types.get(instance_type.to_owned(), Box::pin(lookup)).await
    }

    /// The ID of a zone, which unlike its name means the same place in every account.
    pub(super) async fn zone_id(&self, client: &Client, zone: &str) -> Result<Option<String>, CloudError> {
        let lookup = async {
            let answer = client.call(&Query::ec2("DescribeAvailabilityZones")).await?;
            let named =
                |item: &Element| Some((item.text("zoneName")?.to_owned(), item.text("zoneId")?.to_owned()));
            Ok(answer.all("availabilityZoneInfo/item").into_iter().filter_map(named).collect())
        };
        Ok(self.zones.get(String::new(), Box::pin(lookup)).await?.remove(zone))
    }

    /// The domains that DHCP hands out in a VPC. They only add names, so a failure gives the last that were
    /// known, and does not hide the VMs.
    pub(super) async fn domains(&self, client: &Client, vpc: &str) -> Vec<String> {
        let lookup = async {
            let found = dhcp_domains(client, vpc).await;
            if let Err(error) = &found {
                tracing::warn!(vpc, %error, "Machines may lack their names in the VPC's own domain");
            }
            found
        };
        let found = self.domains.get(vpc.to_owned(), Box::pin(lookup)).await;
        let mut last = self.last_domains.lock();
        let last = last.entry(vpc.to_owned()).or_default();
        if let Ok(found) = found {
            *last = found;
        }
        last.clone()
    }
}

async fn dhcp_domains(client: &Client, vpc: &str) -> Result<Vec<String>, CloudError> {
    let vpcs = client.call(&Query::ec2("DescribeVpcs").with("VpcId.1", vpc)).await?;
    let Some(id) = vpcs.text("vpcSet/item/dhcpOptionsId").filter(|id| *id != "default") else {
        return Ok(Vec::new());
    };
    let options = client.call(&Query::ec2("DescribeDhcpOptions").with("DhcpOptionsId.1", id)).await?;
    let options = options.all("dhcpOptionsSet/item/dhcpConfigurationSet/item").into_iter();
    let names = options.filter(|option| option.text("key") == Some("domain-name"));
    let values = names.flat_map(|option| option.texts("valueSet/item/value"));
    Ok(values.flat_map(str::split_whitespace).map(String::from).collect())
}

fn filtered(action: &'static str, filters: &[(String, Vec<String>)]) -> Query {
    let query = Query::ec2(action).with("MaxResults", "1000");
    filters.iter().fold(query, |query, (name, values)| query.filter(name, values))
}

fn about(field: &str, error: CloudError) -> CloudError {
    CloudError::new(error.class, format!("providerSpec.value.{field}: {error}"))
}

fn no_match(field: &str, what: &str, place: &str) -> CloudError {
    let message =
        format!("providerSpec.value.{field} matches no {what} in {place}; make one, or correct the field");
    CloudError::new(ErrorClass::Capacity, message)
}
