//! kube-proxy: it holds its configuration against the host's networks, and tries its credentials.

use std::future::pending;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use kube::api::ListParams;
use serde_json::Value;

use super::kubeconfig::Access;
use super::network::{HYBRID_OVERLAY, SOURCE_VIP};
use super::{Flags, addresses_of, persist, read_yaml, report_running};
use crate::windows::machine::state::Folder;

pub(super) async fn run(arguments: &[String]) -> Result<()> {
    let flags = Flags::parse(arguments, "config hostname-override v", "windows-service")?;
    let config = read_yaml(flags.required("config")?)?;
    let kind = config["kind"] == "KubeProxyConfiguration"
        && config["apiVersion"] == "kubeproxy.config.k8s.io/v1alpha1";
    ensure!(kind, "the file is no KubeProxyConfiguration");
    ensure!(config["mode"] == "kernelspace", "the mode {} does not exist on Windows", config["mode"]);
    report_running()?;
    check_network(&config["winkernel"])?;
    let kubeconfig = config["clientConnection"]["kubeconfig"].as_str().context("no kubeconfig is set")?;
    let slices = Api::<EndpointSlice>::all(Access::read(kubeconfig)?.client().await?);

    let mut refused = false;
    persist(async || {
        let listed = slices.list(&ListParams::default().limit(1)).await;
        if !refused && matches!(&listed, Err(kube::Error::Api(status)) if status.code == 403) {
            refused = true;
            Folder::inside().journal("kube-proxy forbidden");
        }
        Ok(listed?)
    })
    .await;
    Folder::inside().journal("kube-proxy syncing");
    pending().await
}

fn check_network(settings: &Value) -> Result<()> {
    let (state, name) = (Folder::inside().state()?, &settings["networkName"]);
    let network = state.networks.iter().find(|network| *name == network.name);
    let network = network.with_context(|| format!("cannot find the HNS network {name}"))?;
    if network.kind != "Overlay" {
        return Ok(());
    }
    let vip = settings["sourceVip"].as_str().and_then(|vip| vip.parse::<Ipv4Addr>().ok());
    let vip = vip.context("an overlay network needs a sourceVip")?;
    ensure!(addresses_of(&network.subnet)?.contains(&vip.to_bits()), "{vip} is outside {}", network.subnet);
    if network.name == HYBRID_OVERLAY {
        let mut attached = state.endpoints.iter().filter(|each| each.attached && each.network == network.id);
        let reserved = attached.any(|each| each.name == SOURCE_VIP && each.address == vip);
        ensure!(reserved, "{vip} is not the address of an attached {SOURCE_VIP}");
    }
    Ok(())
}
