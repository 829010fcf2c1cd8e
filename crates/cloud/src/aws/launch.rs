//! The parameters of a launch: how a spec resolves to them, and the call that they make.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use super::{
    client::Client,
    lookup::Lookups,
    query::{Parameters, Query},
    spec::Spec,
};
use crate::{CloudError, ErrorClass, Launch, Owner, fields::invalid};

const VERSION: u32 = 1;
const MAX_USER_DATA: usize = 16 * 1024;

/// What is stored before a launch. EC2 takes a repeat only if it is the same call, so whatever a later
/// version would add must go in here, and not into [`Resolved::query`].
#[derive(Serialize, Deserialize)]
pub(super) struct Resolved {
    version: u32,
    /// Under the names of RunInstances.
    request: Parameters,
    /// For the instance and its volumes.
    pub tags: Parameters,
}

impl Resolved {
    pub(super) async fn new(
        client: &Client,
        lookups: &Lookups,
        spec: Spec,
        owner: &Owner,
    ) -> Result<Self, CloudError> {
        let image = lookups.image(client, &spec.image).await?;
        let mut request = spec.parameters.clone();
        let mut set = |name: &str, value: &str| request.insert(name.to_owned(), value.to_owned());
        set("ImageId", &image.id);
        set("InstanceType", spec.instance_type(image.is_arm));
        if let Some(subnet) = &spec.subnet {
            set("NetworkInterface.1.SubnetId", &lookups.subnet(client, subnet, spec.zone.as_deref()).await?);
        }
        for (position, group) in (1..).zip(lookups.groups(client, &spec.groups).await?) {
            set(&format!("NetworkInterface.1.SecurityGroupId.{position}"), &group);
        }
        if let Some(parameter) = &spec.root_device_parameter {
            let problem =
                format!("has an entry without deviceName, but {} names no root device; add it", image.id);
            set(parameter, image.root_device.as_deref().ok_or_else(|| invalid("blockDevices", &problem))?);
        }
        Ok(Self { version: VERSION, request, tags: spec.tags_for(owner) })
    }

    pub(super) fn stored(launch: &Launch<'_>) -> Result<Self, CloudError> {
        // An earlier attempt may have understood them, so this promises nothing.
        let message = "cannot read the stored launch; run the version of boatswain that stored it";
        let stored = Self::deserialize(launch.parameters).ok().filter(|stored| stored.version == VERSION);
        stored.ok_or_else(|| CloudError::new(ErrorClass::Transient, message))
    }

    pub(super) fn query(&self, launch: &Launch<'_>) -> Result<Query, CloudError> {
        let mut query = Query::ec2("RunInstances");
        query.parameters = self.request.clone();
        for (position, resource) in (1..).zip(["instance", "volume"]) {
            query = query.with(format!("TagSpecification.{position}.ResourceType"), resource);
            query = query.tags(&format!("TagSpecification.{position}.Tag"), &self.tags);
        }
        match launch.user_data.len() {
            0 => {}
            1..=MAX_USER_DATA => query = query.with("UserData", STANDARD.encode(launch.user_data)),
            size => {
                let problem =
                    format!("has {size} bytes, and EC2 takes {MAX_USER_DATA}; shorten or compress it");
                return Err(invalid("userDataSecret", &problem));
            }
        }
        Ok(query.with("MinCount", "1").with("MaxCount", "1").with("ClientToken", launch.token))
    }
}
