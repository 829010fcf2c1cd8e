//! A stand-in for Microsoft Entra and Azure Resource Manager, written from Azure's REST specification.
//! `docs/azure-stand-in.md` says what it plays.
//!
//! This file holds the controls. Calls go by the specification's operation IDs, such as
//! `VirtualMachines_CreateOrUpdate`; a sign-in is `Token`, and a look at a running operation `Operations_Get`.

mod console;
mod disks;
mod entra;
mod guest;
mod machines;
mod manager;
mod network;
mod route;
mod schema;
mod server;
mod sizes;
mod store;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;

pub use self::console::Console;
pub use self::route::Kind;
pub use self::server::Fate;
use self::server::Server;
pub use self::wire::Call;
use crate::hold::Gate;
pub use crate::hold::{Hold, Stage};
use crate::serving;

/// The tenant of every application.
pub const TENANT: &str = "7e4a4700-0000-4000-8000-00000000000a";
/// The usual subscription.
pub const SUBSCRIPTION: &str = "5ab5c1b0-0000-4000-8000-00000000000a";
/// A second one.
pub const OTHER_SUBSCRIPTION: &str = "5ab5c1b0-0000-4000-8000-00000000000b";
/// The usual region. It has zones.
pub const REGION: &str = "centralus";
/// A region that has none.
pub const ZONELESS_REGION: &str = "northcentralus";
/// A resource group that each subscription has, with the network `test-vnet` and its subnet `test-subnet`.
pub const GROUP: &str = "Test-rg";

/// A running stand-in. It works on the runtime that started it, and stops when dropped.
pub struct AzureStandIn {
    server: Arc<Server>,
    _task: JoinSet<()>,
}

impl AzureStandIn {
    /// Serves on a loopback listener.
    pub fn start(listener: std::net::TcpListener) -> Self {
        let address = listener.local_addr().expect("the listener has no address");
        Self::start_as(listener, format!("http://{address}"))
    }

    /// The same for callers that reach the listener at `url`, as through a proxy. Its links lead there.
    pub fn start_as(listener: std::net::TcpListener, url: String) -> Self {
        let (_, listener) = serving::on_loopback(listener);
        let server = Arc::new(Server { url, ..Server::default() });
        let (mut task, shared) = (JoinSet::new(), Arc::clone(&server));
        task.spawn(serving::accept(listener, move |request| Arc::clone(&shared).serve(request)));
        let azure = Self { server, _task: task };
        azure.set_page_size(3);
        for subscription in [SUBSCRIPTION, OTHER_SUBSCRIPTION] {
            azure.console(subscription).create_network(GROUP, REGION, "test-vnet", "test-subnet");
        }
        azure
    }

    /// The value for both `AZURE_RESOURCE_MANAGER_ENDPOINT` and `AZURE_AUTHORITY_HOST`.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The console of a subscription, which exists once it has a resource group.
    pub fn console<'a>(&'a self, subscription: &'a str) -> Console<'a> {
        Console { server: &self.server, subscription }
    }

    /// The entries of a credentials Secret, for a new application with a role in `subscription`.
    pub fn credentials(&self, subscription: &str) -> BTreeMap<String, String> {
        let (client, secret) = self.server.entra.lock().register(subscription);
        let entries = [
            ("subscription_id", subscription),
            ("tenant_id", TENANT),
            ("client_id", &client),
            ("client_secret", &secret),
            ("resourcegroup", GROUP),
            ("region", REGION),
        ];
        entries.into_iter().map(|(key, value)| (format!("azure_{key}"), value.to_owned())).collect()
    }

    /// A Secret with new [`credentials`](Self::credentials).
    pub fn secret(&self, namespace: &str, name: &str, subscription: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": name, "namespace": namespace },
            "stringData": self.credentials(subscription),
        })
    }

    /// Lets an application sign in with this federated token, in place of any earlier one.
    pub fn federate(&self, client: &str, assertion: &str) {
        let mut entra = self.server.entra.lock();
        entra.applications.get_mut(client).expect("no such application").assertion = Some(assertion.into());
    }

    /// A providerSpec for a Linux VM in [`GROUP`]. Its credentials are the Secret `azure-cloud-credentials`.
    pub fn worker_spec(&self) -> Value {
        json!({
            "kind": "AzureMachineProviderSpec",
            "location": REGION,
            "zone": "1",
            "resourceGroup": GROUP,
            "vnet": "test-vnet",
            "subnet": "test-subnet",
            "vmSize": "Standard_D2s_v3",
            "image": { "publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest" },
            "osDisk": { "osType": "Linux", "diskSizeGB": 64, "managedDisk": { "storageAccountType": "Premium_LRS" } },
        })
    }

    /// Every call so far, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.server.log.lock().clone()
    }

    /// How many calls of `action` there have been, refused ones too.
    pub fn count(&self, action: &str) -> usize {
        self.server.log.lock().iter().filter(|call| call.action == action).count()
    }

    /// Decides what becomes of the next calls of `action`, in place of any earlier plan.
    pub fn plan(&self, action: &str, fates: impl IntoIterator<Item = Fate>) {
        self.server.fates.lock().insert(action.to_owned(), fates.into_iter().collect());
    }

    /// Holds the next call of `action` that no [`Fate`] refuses.
    pub fn hold(&self, action: &str, stage: Stage) -> Hold {
        let (gate, hold) = Gate::at(stage);
        self.server.gates.lock().insert(action.to_owned(), gate);
        hold
    }

    /// How long the operations that `action` starts run. `Duration::MAX` lasts until the next change. With
    /// zero, which is the default, they are still running in their first answer and done by the next call.
    pub fn set_operation_time(&self, action: &str, time: Duration) {
        self.server.store().operation_times.insert(action.to_owned(), time);
    }

    /// How many resources a page has.
    pub fn set_page_size(&self, size: usize) {
        self.server.store().page_size = size;
    }

    /// Has every page of VMs but the first fail, or no longer.
    pub fn break_later_pages(&self, broken: bool) {
        self.server.store().later_pages_fail = broken;
    }

    /// Has every listing of VMs come back empty, or no longer. Asked for by name, they are still there.
    pub fn empty_listings(&self, empty: bool) {
        self.server.store().lists_no_vms = empty;
    }

    /// Denies every VM, listed or asked for by name, or no longer.
    pub fn hide_vms(&self, hidden: bool) {
        self.server.store().hides_vms = hidden;
    }

    /// Gives the next network interface this private address.
    pub fn reuse_address(&self, address: &str) {
        self.server.store().next_address = Some(address.to_owned());
    }

    /// Ends the secrets and the access tokens of every application of `subscription` so far.
    pub fn revoke_credentials(&self, subscription: &str) {
        self.server.entra.lock().revoke(subscription);
    }

    /// Takes away the role of every application of `subscription` so far. They can still sign in.
    pub fn withdraw_roles(&self, subscription: &str) {
        let mut entra = self.server.entra.lock();
        for application in entra.applications.values_mut() {
            application.subscription.take_if(|own| own == subscription);
        }
    }

    /// Ends every access token so far.
    pub fn expire_tokens(&self) {
        self.server.entra.lock().tokens.clear();
    }
}
