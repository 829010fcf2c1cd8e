//! The demo's last part: a Service gets an address, and keeps answering there when its Node loses power.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Demo, IMAGE, heading};
use crate::{HostOptions, Neighbour, SandboxHost, host, util};

const SETTINGS: &str = include_str!("../../../manifests/balancer/layer2.yaml");
const WEB: &str = include_str!("../../../manifests/balancer/web.yaml");
const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 224);
const LIMIT: Duration = Duration::from_secs(120);

impl Demo {
    /// `joined` is the host that is a Node, if there are hosts and they can pull this program.
    pub(super) async fn balance_a_service(&self, joined: Option<&SandboxHost>) -> Result<()> {
        heading("Giving a Service a load-balancer address, from a pool");
        // The Machines' hosts have no kube-proxy.
        let web = WEB.replace(
            "      terminationGrace",
            "      nodeSelector: {edge: \"true\"}\n      terminationGrace",
        );
        let settings = SETTINGS.replacen("---", "spec:\n  nodeSelector: {edge: \"true\"}\n---", 1);
        for (file, text) in [("layer2.yaml", settings), ("web.yaml", web)] {
            util::write(&self.sandbox.dir().join(file), text)?;
            self.kubectl(&["apply", "-f", &self.sandbox.dir().join(file).to_string_lossy()]).await?;
        }
        self.kubectl(&[
            "wait",
            "--for=jsonpath={.status.loadBalancer.ingress}",
            "service/web",
            "--timeout=2m",
        ])
        .await?;
        self.kubectl(&["get", "service", "web"]).await?;
        let Some(first) = joined else {
            println!("Announcing it needs real hosts, and docker-registry.");
            return Ok(());
        };

        heading("Joining one more host, and running kube-proxy and a speaker on both");
        let second = self.sandbox.add_host(HostOptions::default()).await?;
        let login = format!("{}@{}", host::USER, second.address());
        self.boatswain(&["host", "add", "--key", &self.sandbox.ssh_key().to_string_lossy(), &login]).await?;

        self.sandbox.start_kube_proxy(&[first, &second]).await?;
        self.kubectl(&["label", "node", first.name(), second.name(), "edge=true"]).await?;
        self.kubectl(&[
            "-n",
            "metallb-system",
            "annotate",
            "metallb",
            "metallb",
            &format!("boatswain.dev/speaker-image=registry.example/{IMAGE}"),
        ])
        .await?;
        self.kubectl(&[
            "-n",
            "metallb-system",
            "wait",
            "--for=condition=Available",
            "metallb/metallb",
            "--timeout=5m",
        ])
        .await?;
        self.kubectl(&["rollout", "status", "daemonset/web", "--timeout=2m"]).await?;

        heading("A client on the hosts' network asks for that address");
        let client = self.sandbox.add_neighbour(240).await?;
        let (node, _) = answer(&client).await?;
        println!("http://{ADDRESS}/ is answered from {node}. Pulling that host's plug.");
        let announcing =
            [first, &second].into_iter().find(|host| host.name() == node).context("no host has that name")?;
        announcing.power_off().await?;
        let (node, took) = answer(&client).await?;
        println!("http://{ADDRESS}/ is answered from {node}, after {} ms.", took.as_millis());
        Ok(())
    }
}

async fn answer(client: &Neighbour) -> Result<(String, Duration)> {
    let began = Instant::now();
    loop {
        match tokio::task::block_in_place(|| {
            client.fetch(SocketAddr::from((ADDRESS, 80)), Duration::from_millis(50))
        }) {
            Ok(node) => return Ok((node, began.elapsed())),
            Err(error) => ensure!(began.elapsed() < LIMIT, "nobody answers at {ADDRESS}: {error}"),
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
