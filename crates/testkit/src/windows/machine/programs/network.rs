//! What gives pods a network: OVN-Kubernetes' hybrid overlay, or the pod of Calico or Flannel.

use std::future::pending;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::kubeconfig::{Access, current_certificate, store_certificate};
use super::{Flags, addresses_of, log, log_to, persist, report_running};
use crate::windows::Plugin;
use crate::windows::machine::drive::{Drive, read_as_go};
use crate::windows::machine::protocol::Request;
use crate::windows::machine::state::{Endpoint, Folder};

pub(crate) const HYBRID_OVERLAY: &str = "OVNKubernetesHybridOverlayNetwork";
pub(crate) const SOURCE_VIP: &str = "VIPEndpoint";
pub(crate) const SUBNET_ANNOTATION: &str = "k8s.ovn.org/hybrid-overlay-node-subnet";
const GATEWAY_ANNOTATION: &str = "k8s.ovn.org/hybrid-overlay-distributed-router-gateway-mac";
const OVERLAY_FLAGS: &str = "node bootstrap-kubeconfig cert-dir cert-duration logfile loglevel k8s-apiserver \
    k8s-cacert hybrid-overlay-vxlan-port";

pub(crate) async fn run_hybrid_overlay(arguments: &[String]) -> Result<()> {
    let flags = Flags::parse(arguments, OVERLAY_FLAGS, "windows-service")?;
    log_to(flags.get("logfile"))?;
    let (name, folder) = (flags.required("node")?, flags.required("cert-dir")?);
    report_running()?;
    let mut access = Access::read(flags.required("bootstrap-kubeconfig")?)?;
    if let Some(server) = flags.get("k8s-apiserver") {
        access.cluster["server"] = json!(server);
    }
    flags.get("k8s-cacert").map(read_as_go).transpose()?;
    let (nodes, drive) = (Api::<Node>::all(access.client().await?), Drive::inside());
    if drive.existing(&current_certificate(folder, "ovnkube-client")).is_err() {
        store_certificate(&drive, folder, "ovnkube-client", "stands for a certificate and its key\n")?;
    }

    let subnet = persist(async || {
        let subnet = nodes.get(name).await?.annotations().get(SUBNET_ANNOTATION).cloned();
        subnet.with_context(|| format!("waiting for the annotation {SUBNET_ANNOTATION}"))
    })
    .await;
    addresses_of(&subnet)?;
    ensure_network(&format!("Base{HYBRID_OVERLAY}"), "Overlay", "100.64.0.0/30", true)?;
    ensure_network(HYBRID_OVERLAY, "Overlay", &subnet, false)?;
    let patch =
        Patch::Merge(json!({ "metadata": { "annotations": { GATEWAY_ANNOTATION: "00:15:5d:00:00:01" } } }));
    persist(async || Ok(nodes.patch(name, &Default::default(), &patch).await?)).await;
    log("the overlay is up");
    pending().await
}

/// Does what the plugin's HostProcess pod does when it starts.
pub(crate) fn run_plugin(plugin: Plugin, node: &Node) -> Result<()> {
    let (name, kind, program) = match plugin {
        Plugin::Calico => ("Calico", "Overlay", "calico"),
        Plugin::CalicoBgp => ("Calico", "L2Bridge", "calico"),
        Plugin::Flannel => ("flannel.4096", "Overlay", "flannel"),
        Plugin::FlannelHostGw => ("cbr0", "L2Bridge", "flannel"),
    };
    Request::RunContainer { id: format!("{program}-node") }.send()?;
    if program == "calico" && Folder::inside().state()?.services.contains_key("kube-proxy") {
        for verb in ["stop", "delete"] {
            Request::Sc { arguments: vec![verb.to_owned(), "kube-proxy".to_owned()] }.send()?;
        }
    }
    let subnet = node.spec.as_ref().and_then(|spec| spec.pod_cidr.as_deref()).unwrap_or("10.244.0.0/24");
    let network = ensure_network(name, kind, subnet, false)?;
    if program == "calico" {
        ensure_endpoint("Calico_ep", &network)?;
    }
    let (drive, path) = (Drive::inside(), format!(r"C:\etc\cni\net.d\10-{program}.conf"));
    if drive.existing(&path).is_err() {
        drive.write(&path, json!({ "cniVersion": "0.3.1", "name": name, "type": program }).to_string())?;
    }
    Ok(())
}

fn ensure_network(name: &str, kind: &str, subnet: &str, persistent: bool) -> Result<String> {
    let request =
        Request::EnsureNetwork { name: name.into(), kind: kind.into(), subnet: subnet.into(), persistent };
    Ok(serde_json::from_value(request.send()?)?)
}

/// The endpoint of that name on the network, attached to the host.
pub(crate) fn ensure_endpoint(name: &str, network: &str) -> Result<Endpoint> {
    let find = || -> Result<Endpoint> {
        let mut endpoints = Folder::inside().state()?.endpoints.into_iter();
        endpoints.find(|each| each.name == name && each.network == network).context("no endpoint was made")
    };
    let post = |path: String, body: Value| {
        Request::HnsCall { method: "POST".into(), path, body: body.to_string() }.send()
    };
    if find().is_err() {
        post("/endpoints".to_owned(), json!({ "Name": name, "VirtualNetwork": network }))?;
        post(
            format!("/endpoints/{}/attach", find()?.id),
            json!({ "SystemType": "Host", "CompartmentId": 1 }),
        )?;
    }
    find()
}
