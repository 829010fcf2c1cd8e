//! The resources of all subscriptions, and the long-running operations that change them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::route::Kind;
use super::wire::{guid, items, same, text};

pub(super) struct Resource {
    pub kind: Kind,
    /// As a `Get` returns it.
    pub body: Value,
    /// A VM's, which is never returned.
    pub custom_data: Value,
    /// A VM's, once it has been given a host.
    pub power: Option<&'static str>,
    /// Why it is `Failed`.
    pub failure: Option<&'static str>,
}

impl Resource {
    pub(super) fn state(&self) -> &str {
        text(&self.body["properties"]["provisioningState"])
    }

    fn enter(&mut self, state: &str) {
        self.body["properties"]["provisioningState"] = state.into();
    }
}

pub(super) struct Operation {
    pub kind: Kind,
    pub target: String,
    /// `InProgress`, `Succeeded`, `Failed` or `Canceled`.
    pub status: &'static str,
    pub failure: Option<&'static str>,
    pub action: String,
    started: Instant,
}

#[derive(Default)]
pub(super) struct Store {
    /// The IDs of resource groups. These and the keys of `resources` are in lower case.
    pub groups: BTreeSet<String>,
    pub resources: BTreeMap<String, Resource>,
    pub operations: HashMap<String, Operation>,
    /// The ID of every VM that was ever made, in order.
    pub launched: Vec<String>,
    pub operation_times: HashMap<String, Duration>,
    pub page_size: usize,
    pub later_pages_fail: bool,
    pub lists_no_vms: bool,
    pub hides_vms: bool,
    pub next_address: Option<String>,
    pub addresses_given: u16,
}

impl Store {
    pub(super) fn get(&self, kind: Kind, id: &str) -> Option<&Resource> {
        self.resources.get(&id.to_ascii_lowercase()).filter(|resource| resource.kind == kind)
    }

    pub(super) fn get_mut(&mut self, id: &str) -> Option<&mut Resource> {
        self.resources.get_mut(&id.to_ascii_lowercase())
    }

    pub(super) fn all(&self, kind: Kind, subscription: &str) -> impl Iterator<Item = &Resource> {
        let prefix = format!("/subscriptions/{subscription}/");
        let all =
            self.resources.iter().filter(move |(id, each)| each.kind == kind && id.starts_with(&prefix));
        all.map(|(_, resource)| resource)
    }

    /// Stores a body in place of any earlier one, and adds what Azure adds to all.
    pub(super) fn put(&mut self, kind: Kind, id: &str, mut body: Value) -> &mut Resource {
        let blank = Resource {
            kind,
            body: json!({ "id": id }),
            custom_data: Value::Null,
            power: None,
            failure: None,
        };
        let resource = self.resources.entry(id.to_ascii_lowercase()).or_insert(blank);
        body["id"] = resource.body["id"].take();
        body["name"] = text(&body["id"]).rsplit('/').next().into();
        body["type"] = kind.path().into();
        body["etag"] = format!("\"{}\"", guid()).into();
        resource.body = body;
        resource.enter("Succeeded");
        resource
    }

    /// Puts a resource in `state`, and returns the ID of the operation that will end it. That supersedes any other.
    pub(super) fn begin(
        &mut self,
        id: &str,
        state: &str,
        action: &str,
        failure: Option<&'static str>,
    ) -> String {
        let target = id.to_ascii_lowercase();
        for operation in self.operations.values_mut() {
            if operation.target == target && operation.status == "InProgress" {
                (operation.status, operation.failure) = ("Canceled", Some("OperationPreempted"));
            }
        }
        let resource = self.get_mut(id).expect("an operation needs its resource");
        resource.enter(state);
        resource.failure = None;
        let (kind, action, name) = (resource.kind, action.to_owned(), guid());
        let operation =
            Operation { kind, target, status: "InProgress", failure, action, started: Instant::now() };
        self.operations.insert(name.clone(), operation);
        name
    }

    pub(super) fn operation_time(&self, operation: &Operation) -> Duration {
        self.operation_times.get(&operation.action).copied().unwrap_or_default()
    }

    /// Finishes the operations whose time has come.
    pub(super) fn settle(&mut self) {
        let is_due = |each: &Operation| {
            each.status == "InProgress" && each.started.elapsed() >= self.operation_time(each)
        };
        let due: Vec<String> =
            self.operations.iter().filter(|(_, each)| is_due(each)).map(|(name, _)| name.clone()).collect();
        for name in due {
            let Some(operation) = self.operations.get_mut(&name) else { continue };
            operation.status = if operation.failure.is_some() { "Failed" } else { "Succeeded" };
            let Some(resource) = self.resources.get_mut(&operation.target) else { continue };
            if operation.failure.is_none() && resource.state() == "Deleting" {
                let target = operation.target.clone();
                self.remove(&target);
                continue;
            }
            resource.enter(operation.status);
            resource.failure = operation.failure;
            if operation.failure.is_none() && operation.action == "VirtualMachines_CreateOrUpdate" {
                resource.power.get_or_insert("running");
            }
        }
    }

    /// Removes a resource, frees what it held, and removes too what a VM's delete options say.
    pub(super) fn remove(&mut self, id: &str) {
        let Some(Resource { kind, body, .. }) = self.resources.remove(&id.to_ascii_lowercase()) else {
            return;
        };
        let properties = &body["properties"];
        if kind == Kind::Nic {
            self.release_addresses(&body);
        }
        for reference in items(&properties["networkProfile"]["networkInterfaces"]) {
            let Some(nic) = self.get_mut(text(&reference["id"])) else { continue };
            unset(&mut nic.body["properties"], "virtualMachine");
            if reference["properties"]["deleteOption"] == "Delete" {
                let addresses: Vec<Value> = public_addresses(&nic.body).cloned().collect();
                self.remove(text(&reference["id"]));
                for address in addresses {
                    let own = self.get(Kind::PublicIp, text(&address["id"])).map(|own| &own.body);
                    if own
                        .into_iter()
                        .chain([&address])
                        .any(|each| each["properties"]["deleteOption"] == "Delete")
                    {
                        self.remove(text(&address["id"]));
                    }
                }
            }
        }
        let storage = &properties["storageProfile"];
        for disk in items(&storage["dataDisks"]).iter().chain([&storage["osDisk"]]) {
            let id = text(&disk["managedDisk"]["id"]);
            if disk["deleteOption"] == "Delete" {
                self.remove(id);
            } else if let Some(disk) = self.get_mut(id) {
                unset(&mut disk.body, "managedBy");
                disk.body["properties"]["diskState"] = "Unattached".into();
            }
        }
        if let Some(set) = self.get_mut(text(&properties["availabilitySet"]["id"]))
            && let Some(members) = set.body["properties"]["virtualMachines"].as_array_mut()
        {
            members.retain(|member| !same(&member["id"], &body["id"]));
        }
    }

    pub(super) fn release_addresses(&mut self, nic: &Value) {
        for reference in public_addresses(nic) {
            if let Some(address) = self.get_mut(text(&reference["id"])) {
                unset(&mut address.body["properties"], "ipConfiguration");
            }
        }
    }
}

/// An interface's references to public IP addresses.
pub(super) fn public_addresses(nic: &Value) -> impl Iterator<Item = &Value> {
    items(&nic["properties"]["ipConfigurations"])
        .iter()
        .filter_map(|each| each["properties"].get("publicIPAddress"))
}

/// Takes a property out, and returns it.
pub(super) fn unset(object: &mut Value, name: &str) -> Value {
    object.as_object_mut().and_then(|object| object.remove(name)).unwrap_or_default()
}
