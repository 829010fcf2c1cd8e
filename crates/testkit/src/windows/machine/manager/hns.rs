//! The Host Networking Service. Its networks carry nothing, but changing them cuts connections.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Manager, power};
use crate::windows::machine::programs::addresses_of;
use crate::windows::machine::state::{Endpoint, Feature, Network, new_guid};

impl Manager {
    fn require_hns(&self) -> Result<()> {
        let missing = self.settings.say("The module was not found.", "Das Modul wurde nicht gefunden.");
        ensure!(self.state.containers_feature == Feature::Installed, "{missing} (0x8007007E)");
        Ok(())
    }

    pub(super) fn networks(&self) -> Result<Value> {
        self.require_hns()?;
        let describe = |network: &Network| {
            json!({
                "ID": network.id,
                "Name": network.name,
                "Type": network.kind,
                "ManagementIP": self.settings.address,
                "Subnets": [{ "AddressPrefix": network.subnet }],
            })
        };
        Ok(self.state.networks.iter().map(describe).collect())
    }

    pub(super) fn endpoints(&self) -> Result<Value> {
        self.require_hns()?;
        Ok(self.state.endpoints.iter().map(|endpoint| self.describe(endpoint)).collect())
    }

    fn describe(&self, endpoint: &Endpoint) -> Value {
        json!({
            "ID": endpoint.id.to_lowercase(),
            "Name": endpoint.name,
            "IPAddress": endpoint.address,
            "VirtualNetwork": endpoint.network.to_lowercase(),
            "VirtualNetworkName": self.network(&endpoint.network).map(|network| &network.name).ok(),
        })
    }

    fn network(&self, id: &str) -> Result<&Network> {
        let found = self.state.networks.iter().find(|network| network.id.eq_ignore_ascii_case(id));
        found.context(self.not_found())
    }

    fn not_found(&self) -> &'static str {
        self.settings.say("Element not found.", "Element nicht gefunden.")
    }

    pub(super) fn ensure_network(
        &mut self,
        name: String,
        kind: String,
        subnet: String,
        persistent: bool,
    ) -> Result<String> {
        self.require_hns()?;
        if let Some(existing) = self.state.networks.iter().find(|network| network.name == name) {
            return Ok(existing.id.clone());
        }
        if self.state.networks.is_empty() {
            power::rebind_adapter()?;
        }
        self.folder.journal(format!("network-created {name}"));
        let id = new_guid();
        self.state.networks.push(Network { id: id.clone(), name, kind, subnet, persistent });
        Ok(id)
    }

    pub(super) fn remove_network(&mut self, id: &str) -> Result<()> {
        self.require_hns()?;
        let removed = self.network(id)?.clone();
        self.state.networks.retain(|network| network.id != removed.id);
        self.state.endpoints.retain(|endpoint| endpoint.network != removed.id);
        self.folder.journal(format!("network-removed {}", removed.name));
        if removed.persistent || self.state.networks.is_empty() {
            power::rebind_adapter()?;
        }
        Ok(())
    }

    /// `HNSCall` reports a refusal in its answer, and throws only if the service is missing.
    pub(super) fn hns_call(&mut self, method: &str, path: &str, body: &str) -> Result<Value> {
        self.require_hns()?;
        Ok(match self.route(method, path, body) {
            Ok(output) => json!({ "Success": true, "Output": output }),
            Err(error) => json!({ "Success": false, "Error": format!("{error:#}") }),
        })
    }

    fn route(&mut self, method: &str, path: &str, body: &str) -> Result<Value> {
        let body: Value = serde_json::from_str(body).context("the request is not JSON")?;
        match (method, &path.trim_end_matches('/').split('/').collect::<Vec<_>>()[..]) {
            ("POST", ["", "endpoints"]) => self.create_endpoint(&body),
            ("POST", ["", "endpoints", id, "attach"]) => {
                let to_host = body["SystemType"] == "Host" && body["CompartmentId"] == 1;
                ensure!(to_host, "only the host's compartment 1 can be attached to");
                let not_found = self.not_found();
                let endpoint = self.state.endpoints.iter_mut().find(|each| each.id.eq_ignore_ascii_case(id));
                let endpoint = endpoint.context(not_found)?;
                ensure!(!endpoint.attached, "the endpoint is already attached (0x803B0014)");
                endpoint.attached = true;
                self.folder.journal(format!("endpoint-attached {}", endpoint.name));
                Ok(json!({}))
            }
            _ => bail!("the stand-in does not serve {method} {path}"),
        }
    }

    fn create_endpoint(&mut self, body: &Value) -> Result<Value> {
        let network = self.network(body["VirtualNetwork"].as_str().unwrap_or_default())?;
        let (range, network) = (addresses_of(&network.subnet)?, network.id.clone());
        // The first two are the subnet's own and its gateway's. No address comes again soon.
        let free = (range.end() - range.start()).saturating_sub(2).max(1);
        let address = Ipv4Addr::from(range.start() + 2 + self.state.addresses_allotted % free);
        self.state.addresses_allotted += 1;
        let name = body["Name"].as_str().unwrap_or("Ethernet").to_owned();
        self.folder.journal(format!("endpoint-created {name}"));
        let endpoint = Endpoint { id: new_guid(), name, network, address, attached: false };
        self.state.endpoints.push(endpoint.clone());
        Ok(self.describe(&endpoint))
    }
}
