//! The kubelet: its flags and configuration, judged as on Windows, and its credentials.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, bail, ensure};
use boatswain_sandbox::{KubeletErrands, KubeletOptions};
use kube::Client;
use serde_json::{Value, json};

use super::kubeconfig::{Access, current_certificate, store_certificate};
use super::node::Registration;
use super::{Flags, containerd, log, read_yaml, report_running};
use crate::windows::machine::drive::{Drive, read_as_go};
use crate::windows::machine::state::Folder;

const VALUED_FLAGS: &str = "config kubeconfig bootstrap-kubeconfig cert-dir root-dir hostname-override node-ip \
    node-labels register-with-taints container-runtime-endpoint windows-priorityclass v cloud-provider \
    cloud-config provider-id image-credential-provider-bin-dir image-credential-provider-config resolv-conf";
const DEFAULT_LEASE_SECONDS: u32 = 40;

pub(super) async fn run(version: &str, arguments: &[String]) -> Result<()> {
    let flags = Flags::parse(arguments, VALUED_FLAGS, "windows-service")?;
    let config = read_yaml(flags.required("config")?)?;
    check(&flags, &config).context("invalid configuration")?;
    let settings = Folder::inside().settings()?;
    if let Some(address) = flags.get("node-ip") {
        ensure!(address == settings.address.to_string(), "node IP {address} is not on any interface");
    }
    let name = flags.get("hostname-override").unwrap_or(&settings.host_name).to_lowercase();
    let lease_seconds = serde_json::from_value(config["nodeLeaseDurationSeconds"].clone()).ok();
    let lease_seconds = lease_seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_LEASE_SECONDS);
    let options = KubeletOptions { address: settings.address.into(), ..KubeletOptions::named(&name) };
    let errands = KubeletErrands::new(options, lease_seconds);
    let (labels, taints) = (labels(&flags)?, taints(&flags, &config)?);
    let registration =
        Registration { name, version: version.to_owned(), settings, labels, taints, lease_seconds };

    report_running()?;
    ensure!(version != "broken", "this kubelet is broken");
    ensure!(containerd::is_serving()?, "cannot connect to the container runtime");
    let folder = flags.get("cert-dir").unwrap_or(r"C:\var\lib\kubelet\pki");
    let work = async {
        let client = credentials(&flags, folder, &errands).await?;
        let pods = async {
            errands.run_pods(&client).await;
            Ok(())
        };
        let serving = serving_certificate(&config, folder, &errands, &client);
        registration.register(&client).await;
        tokio::try_join!(registration.keep_up(&errands, &client), pods, serving).map(drop)
    };
    tokio::select! {
        biased;
        () = errands.report_failures(|failure| log(failure)) => Ok(()),
        ended = work => ended,
    }
}

fn check(flags: &Flags, config: &Value) -> Result<()> {
    let kind =
        config["kind"] == "KubeletConfiguration" && config["apiVersion"] == "kubelet.config.k8s.io/v1beta1";
    ensure!(kind, "the file is no KubeletConfiguration");
    ensure!(config["cgroupsPerQOS"] == false, "cgroupsPerQOS is not supported on Windows");
    let enforced = &config["enforceNodeAllocatable"];
    ensure!(*enforced == json!([]) || *enforced == json!(["none"]), "enforceNodeAllocatable needs cgroups");
    ensure!(config["resolvConf"] == "", "resolvConf must be empty on Windows");
    let endpoint = flags.get("container-runtime-endpoint").or(config["containerRuntimeEndpoint"].as_str());
    let pipe = endpoint.and_then(|endpoint| endpoint.strip_prefix("npipe:"));
    let pipe = pipe.is_some_and(|pipe| pipe.replace('\\', "/").ends_with("/./pipe/containerd-containerd"));
    ensure!(pipe, "the runtime endpoint {endpoint:?} is not containerd's named pipe");
    let authority =
        config["authentication"]["x509"]["clientCAFile"].as_str().context("clientCAFile is unset")?;
    ensure!(read_as_go(authority)?.contains("BEGIN CERTIFICATE"), "{authority} holds no certificate");
    for flag in ["cloud-config", "image-credential-provider-bin-dir", "image-credential-provider-config"] {
        flags.get(flag).map(|path| Drive::inside().existing(path)).transpose()?;
    }
    Ok(())
}

fn labels(flags: &Flags) -> Result<BTreeMap<String, String>> {
    let label = |label: &str| {
        let (key, value) = label.split_once('=').with_context(|| format!("{label:?} is no label"))?;
        ensure!(
            !key.starts_with("node-role.kubernetes.io/"),
            "a kubelet may not give itself the label {key}"
        );
        Ok((key.to_owned(), value.to_owned()))
    };
    flags.list("node-labels").map(label).collect()
}

fn taints(flags: &Flags, config: &Value) -> Result<Vec<Value>> {
    let mut taints = Vec::new();
    for taint in flags.list("register-with-taints") {
        let (pair, effect) = taint.rsplit_once(':').with_context(|| format!("{taint:?} is no taint"))?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        taints.push(json!({ "key": key, "value": value, "effect": effect }));
    }
    if taints.is_empty() {
        taints.extend(config["registerWithTaints"].as_array().into_iter().flatten().cloned());
    }
    match flags.get("cloud-provider") {
        None => {}
        Some("external") => taints.push(json!({
            "key": "node.cloudprovider.kubernetes.io/uninitialized",
            "value": "true",
            "effect": "NoSchedule",
        })),
        Some(other) => bail!("the cloud provider {other} is not built in"),
    }
    Ok(taints)
}

/// Like the real one, it writes its kubeconfig before it has the certificate that this names.
async fn credentials(flags: &Flags, folder: &str, errands: &KubeletErrands) -> Result<Client> {
    let (drive, path) = (Drive::inside(), flags.required("kubeconfig")?);
    if let Ok(access) = Access::read(path)
        && let Ok(client) = access.client().await
    {
        return Ok(client);
    }
    let bootstrap = Access::read(flags.required("bootstrap-kubeconfig")?);
    let bootstrap = bootstrap.context("cannot load the bootstrap kubeconfig")?;
    let (newcomer, pem) = (bootstrap.client().await?, current_certificate(folder, "kubelet-client"));
    let access = Access::with_certificate(bootstrap.cluster, &pem);
    fs::create_dir_all(drive.locate(folder)?)?;
    drive.write(path, serde_saphyr::to_string(&access.document())?)?;
    if drive.existing(&pem).is_err() {
        log("asking for a client certificate");
        store_certificate(&drive, folder, "kubelet-client", &errands.client_certificate(&newcomer).await?)?;
    }
    access.client().await
}

async fn serving_certificate(
    config: &Value,
    folder: &str,
    errands: &KubeletErrands,
    client: &Client,
) -> Result<()> {
    let drive = Drive::inside();
    if config["serverTLSBootstrap"] == true
        && drive.existing(&current_certificate(folder, "kubelet-server")).is_err()
    {
        match errands.serving_certificate(client).await {
            Ok(pem) => store_certificate(&drive, folder, "kubelet-server", &pem)?,
            Err(error) => log(format!("{error:#}")),
        }
    }
    Ok(())
}
