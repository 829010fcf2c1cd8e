//! What Services need on real hosts: kube-proxy, routes between the hosts' pods, and for BGP an FRR and a router.

use std::fmt::Write;
use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result};
use boatswain_registry::Files;
use k8s_openapi::api::core::v1::Node;

use crate::tools::Tools;
use crate::{Sandbox, SandboxHost, SandboxRegistry, host, network, process, util};

const UNIT: &str = "[Unit]
After=network.target
[Service]
ExecStart=/bin/sh -e /etc/kube-proxy/start.sh
Restart=always
[Install]
WantedBy=multi-user.target
";

impl Sandbox {
    /// Starts kube-proxy on hosts that have joined, and lets their pods reach each other. Both outlast a reboot.
    pub async fn start_kube_proxy(&self, hosts: &[&SandboxHost]) -> Result<()> {
        let (program, nodes) = (Tools::find().await?.proxy, kube::Api::<Node>::all(self.client().await?));
        let mut subnets = Vec::new();
        for host in hosts {
            let node =
                nodes.get(host.name()).await.with_context(|| format!("{} has no Node", host.name()))?;
            subnets.extend(
                node.spec
                    .and_then(|spec| spec.pod_cidrs)
                    .into_iter()
                    .flatten()
                    .map(|subnet| (host.address(), subnet)),
            );
        }
        let kubeconfig = util::read(&self.dir().join("pki/kube-proxy.conf"))?;
        let kubeconfig = kubeconfig.replace("127.0.0.1", &network::CONTROL_PLANE.to_string());
        for host in hosts {
            let mut script = format!(
                "echo 1 >/proc/sys/net/ipv6/conf/all/forwarding\nip address replace {}/64 dev eth0 nodad\n\
                 ip route replace {} dev eth0\nip route replace {} dev eth0\n",
                network::address_v6(host.address()),
                network::SERVICE_SUBNET,
                network::SERVICE_SUBNET_V6
            );
            for (via, subnet) in subnets.iter().filter(|(via, _)| *via != host.address()) {
                let via = if subnet.contains(':') { network::address_v6(*via) } else { via.to_string() };
                writeln!(script, "ip route replace {subnet} via {via}")?;
            }
            let flags = "--proxy-mode=nftables --conntrack-max-per-core=0 --oom-score-adj=0 --kubeconfig=/etc/kube-proxy/kubeconfig";
            writeln!(
                script,
                "exec /etc/kube-proxy/kube-proxy {flags} --cluster-cidr={},{}",
                network::POD_SUBNET,
                network::POD_SUBNET_V6
            )?;
            let mut install = host.command()?;
            let steps = r#"mkdir -p /etc/kube-proxy; cd /etc/kube-proxy; cat >kube-proxy; chmod +x kube-proxy
                echo "$0" >start.sh; echo "$1" >kubeconfig; echo "$2" >/etc/systemd/system/kube-proxy.service
                systemctl enable --now kube-proxy"#;
            install.args(["sh", "-ec", steps, &script, &kubeconfig, UNIT]);
            install.stdin(Stdio::from(
                File::open(&program).with_context(|| format!("cannot read {}", program.display()))?,
            ));
            process::output("starting kube-proxy", install).await?;
        }
        Ok(())
    }
}

/// Returns the folder with `gobgpd` and `gobgp`, first building it if need be.
pub async fn router_programs() -> Result<PathBuf> {
    Ok(routing().await?.join("bin"))
}

async fn routing() -> Result<PathBuf> {
    host::image::build("routing", include_str!("routing.sh"), "FRR and a router").await
}

impl SandboxRegistry {
    /// Pushes an image of Debian's FRR under `repository:tag`.
    pub async fn push_frr(&self, name: &str) -> Result<()> {
        let root = routing().await?.join("frr");
        let (mut paths, mut files) = (vec![root.clone()], Files::new());
        while let Some(path) = paths.pop() {
            match path.read_dir() {
                Ok(entries) => paths.extend(entries.flatten().map(|entry| entry.path())),
                Err(_) => {
                    drop(files.insert(
                        path.strip_prefix(&root)?.to_string_lossy().into_owned(),
                        std::fs::read(&path)?,
                    ))
                }
            }
        }
        self.push(&files, &[name])
    }
}
