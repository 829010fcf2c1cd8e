//! The record and the inventory, in their ConfigMaps. Each write names the version that it follows.

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    names::{MANAGED_BY_LABEL, NAMESPACE, PROGRAM},
    releases::{Record, names},
};
use boatswain_registry::cluster::config_map;
use boatswain_runtime::{ApiError, ApiResultExt};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, api::PostParams};

use crate::inventory::Inventory;

pub(crate) struct Store {
    api: Api<ConfigMap>,
    pub(crate) record: Record,
    pub(crate) inventory: Inventory,
    record_version: Option<String>,
    inventory_version: Option<String>,
}

impl Store {
    /// The inner error is for one that cannot be read, and so must not be written over.
    pub(crate) async fn load(client: &Client) -> Result<Result<Self, Box<Blocker>>, ApiError> {
        let record = config_map(client, NAMESPACE, names::RECORD_CONFIG_MAP).await?;
        let inventory = config_map(client, NAMESPACE, names::INVENTORY_CONFIG_MAP).await?;
        let read = || {
            Ok(Self {
                api: Api::namespaced(client.clone(), NAMESPACE),
                record: record
                    .as_ref()
                    .map_or(Ok(Record::default()), Record::of)
                    .map_err(|why| unreadable(names::RECORD_CONFIG_MAP, why))?,
                inventory: inventory
                    .as_ref()
                    .map_or(Ok(Inventory::default()), Inventory::of)
                    .map_err(|why| unreadable(names::INVENTORY_CONFIG_MAP, why))?,
                record_version: record.and_then(|stored| stored.metadata.resource_version),
                inventory_version: inventory.and_then(|stored| stored.metadata.resource_version),
            })
        };
        Ok(read())
    }

    pub(crate) async fn put_record(&mut self, record: Record) -> Result<(), ApiError> {
        if record != self.record {
            self.record_version =
                self.put(names::RECORD_CONFIG_MAP, &self.record_version, |map| record.write_on(map)).await?;
            self.record = record;
        }
        Ok(())
    }

    pub(crate) async fn change_inventory(
        &mut self,
        change: impl FnOnce(&mut Inventory),
    ) -> Result<(), ApiError> {
        let mut inventory = self.inventory.clone();
        change(&mut inventory);
        if inventory != self.inventory {
            self.inventory_version = self
                .put(names::INVENTORY_CONFIG_MAP, &self.inventory_version, |map| inventory.write_on(map))
                .await?;
            self.inventory = inventory;
        }
        Ok(())
    }

    async fn put(
        &self,
        name: &str,
        version: &Option<String>,
        fill: impl FnOnce(&mut ConfigMap),
    ) -> Result<Option<String>, ApiError> {
        let metadata = ObjectMeta {
            name: Some(name.to_owned()),
            resource_version: version.clone(),
            labels: Some([(MANAGED_BY_LABEL.to_owned(), PROGRAM.to_owned())].into()),
            ..ObjectMeta::default()
        };
        let mut map = ConfigMap { metadata, ..ConfigMap::default() };
        fill(&mut map);
        let stored = match version {
            Some(_) => self.api.replace(name, &PostParams::default(), &map).await,
            None => self.api.create(&PostParams::default(), &map).await,
        };
        Ok(stored.during(|| format!("write ConfigMap/{NAMESPACE}/{name}"))?.metadata.resource_version)
    }
}

fn unreadable(name: &str, why: &str) -> Box<Blocker> {
    let object = ObjectRef::namespaced("ConfigMap", NAMESPACE, name);
    let message = format!("{object} cannot be read, so no release is applied: {why}.");
    let remedy = "Run the boatswain that wrote it. Or delete it: it is made anew from the running release, and what \
                  only earlier ones brought is never pruned.";
    Box::new(Blocker::new(Reason::Malformed, object, message, remedy))
}
