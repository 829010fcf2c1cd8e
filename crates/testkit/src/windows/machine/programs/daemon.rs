//! The agent of OpenShift's own Windows operator. It starts its services, and undoes changes to them.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::network::{HYBRID_OVERLAY, SOURCE_VIP, ensure_endpoint};
use super::{POLL, persist, report_running};
use crate::windows::machine::drive::Drive;
use crate::windows::machine::protocol::Request;
use crate::windows::machine::state::{Folder, Status};

pub(crate) const NAME: &str = "windows-instance-config-daemon";
const SERVICE_SUBNET: &str = "10.96.0.0/12";

/// What the real agent reads from a ConfigMap and its Node.
#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub node: String,
    /// In the order in which they start.
    pub services: Vec<Managed>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Managed {
    pub name: String,
    pub dependency: Option<String>,
    pub command_line: String,
}

pub(crate) async fn run() -> Result<()> {
    let orders: Orders = Folder::inside().load(Folder::UPSTREAM_SERVICES)?;
    report_running()?;
    loop {
        persist(async || orders.services.iter().try_for_each(|service| enforce(service, &orders.node))).await;
        tokio::time::sleep(POLL).await;
    }
}

/// Takes the next step towards `wanted`, and fails until the service runs.
fn enforce(wanted: &Managed, node: &str) -> Result<()> {
    let (name, state) = (wanted.name.as_str(), Folder::inside().state()?);
    let (found, description) = (state.services.get(name), format!("OpenShift managed {name}"));
    let right = found.is_some_and(|found| {
        found.command_line == wanted.command_line
            && found.description.as_ref() == Some(&description)
            && found.dependencies == wanted.dependency.as_slice()
    });
    let status = found.map(|found| found.status).unwrap_or_default();
    if !right {
        let (verb, dependency) =
            (if found.is_some() { "config" } else { "create" }, wanted.dependency.as_deref());
        sc(&[
            verb,
            name,
            "binPath=",
            &wanted.command_line,
            "start=",
            "demand",
            "depend=",
            dependency.unwrap_or("/"),
        ])?;
        sc(&["description", name, &description])?;
        if status == Status::Running {
            sc(&["stop", name])?;
        }
    } else if status == Status::Stopped {
        let processes = Request::Cim { class: "Win32_Process".to_owned() }.send()?;
        let lingers =
            processes.as_array().into_iter().flatten().any(|each| each["Name"] == format!("{name}.exe"));
        ensure!(!lingers, "waiting for the process of {name} to end");
        if name == "kube-proxy" {
            write_network_files(node)?;
        }
        sc(&["start", name])?;
    }
    ensure!(right && status == Status::Running, "waiting for {name}");
    Ok(())
}

fn sc(arguments: &[&str]) -> Result<()> {
    let ended =
        Request::Sc { arguments: arguments.iter().map(|word| (*word).to_owned()).collect() }.send()?;
    ensure!(ended["code"] == 0, "sc.exe {arguments:?} failed with {}", ended["code"]);
    Ok(())
}

fn write_network_files(node: &str) -> Result<()> {
    let (folder, drive) = (Folder::inside(), Drive::inside());
    let network = folder.state()?.networks.into_iter().find(|network| network.name == HYBRID_OVERLAY);
    let network = network.context("waiting for the overlay")?;
    let policy =
        |kind, settings| json!({ "name": "EndpointPolicy", "value": { "type": kind, "settings": settings } });
    let cni = json!({
        "cniVersion": "0.2.0",
        "name": HYBRID_OVERLAY,
        "type": "win-overlay",
        "apiVersion": 2,
        "capabilities": { "portMappings": true, "dns": true },
        "ipam": { "type": "host-local", "subnet": network.subnet },
        "policies": [
            policy("OutBoundNAT", json!({ "exceptionList": [SERVICE_SUBNET], "needEncap": false })),
            policy("SDNRoute", json!({ "destinationPrefix": SERVICE_SUBNET, "needEncap": true })),
            policy("ProviderAddress", json!({ "providerAddress": folder.settings()?.address })),
        ],
    });
    let vip = ensure_endpoint(SOURCE_VIP, &network.id)?.address;
    let proxy = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": "kernelspace",
        "featureGates": { "WinOverlay": true, "WinDSR": true },
        "hostnameOverride": node,
        "clusterCIDR": network.subnet,
        "clientConnection": { "kubeconfig": r"C:\k\kubeconfig" },
        "winkernel": { "networkName": HYBRID_OVERLAY, "sourceVip": vip, "enableDSR": true },
    });
    drive.write(r"C:\k\cni\config\cni.conf", format!("{cni:#}"))?;
    drive.write(r"C:\k\kube-proxy.conf", serde_saphyr::to_string(&proxy)?)
}
