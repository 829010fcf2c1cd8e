//! Two real hosts with boatswain's pods on them. They have no name server, and reach a registry and AWS's
//! stand-in only through a proxy with a private CA.

use std::{net::Ipv4Addr, path::Path};

use boatswain_api::{Component, names::NAMESPACE};
use boatswain_sandbox::{SandboxHost, SandboxRegistry};
use boatswain_testkit::{WebProxy, eventually, require_tool};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::{
    machines::aws::rig::Rig,
    world::{PROGRAM, Ran, World, holds},
};

const IMAGE_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/image.sh");
/// What the controller calls the sandbox's registry.
pub const REGISTRY: &str = "registry.test";
const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);
/// As a network plugin would, for pods that call a machine which is no Node.
const MASQUERADE: &str = "nft add table ip pods
    nft 'add chain ip pods out { type nat hook postrouting priority 100; }'
    nft add rule ip pods out ip saddr 10.128.0.0/10 ip daddr 10.77.0.0/24 masquerade";

pub struct Site {
    pub proxy: WebProxy,
    pub hosts: [SandboxHost; 2],
    _registry: SandboxRegistry,
    pub rig: Rig,
}

impl Site {
    /// The first two hosts are joined by a controller outside, which is then stopped.
    pub async fn start() -> Option<Self> {
        let world = World::real().await?;
        let (skopeo, _) = require_tool("skopeo").zip(require_tool("docker-registry"))?;
        let rig = Rig::start_in(world, World::with_machines).await?;
        let world = &rig.world;
        let (mut outside, registry) = (world.controller(&[]), world.sandbox.start_registry().await.unwrap());
        let join = async || {
            let host = world.boot().await;
            world.add(&host, &[]).await.ok();
            host
        };
        let (one, other, ()) = tokio::join!(join(), join(), push_image(world, &skopeo));
        assert!(outside.terminate().await.success());
        let port = |url: &str| url.rsplit(':').next().unwrap().parse().unwrap();
        let ports = [(REGISTRY, port(SandboxRegistry::ADDRESS)), ("aws.test", port(rig.aws.url()))];
        let proxy = world.sandbox.within(|| WebProxy::start(GATEWAY, &ports)).unwrap();
        let site = Self { proxy, hosts: [one, other], _registry: registry, rig };
        site.connect_pods(&site.hosts.each_ref()).await;
        site.move_kit_to_the_registry().await;
        let (proxy, authority) = (&site.proxy.url, site.world().file("ca.crt", &site.proxy.authority));
        for words in [
            format!(
                "secret generic environment --from-literal=HTTPS_PROXY={proxy} --from-literal=AWS_ENDPOINT_URL=https://aws.test"
            ),
            format!("configmap trusted-ca --from-file={authority}"),
        ] {
            site.kubectl(&format!("create {words}")).await.ok();
        }
        Some(site)
    }

    pub fn world(&self) -> &World {
        &self.rig.world
    }

    /// `kubectl`, with these words, in boatswain's namespace.
    pub async fn kubectl(&self, words: &str) -> Ran {
        self.world().kubectl(&Vec::from_iter(["-n", NAMESPACE].into_iter().chain(words.split(' ')))).await
    }

    async fn connect_pods(&self, hosts: &[&SandboxHost]) {
        self.world().sandbox.start_kube_proxy(hosts).await.unwrap();
        for host in hosts {
            host.run(MASQUERADE).await.unwrap();
        }
        self.world().sandbox.route_to_pods().await.unwrap();
    }

    async fn move_kit_to_the_registry(&self) {
        let (world, mut kit) = (self.world(), self.world().sandbox.profile().kit);
        let mut words =
            vec![format!("--to=oci://{}/kit:1", SandboxRegistry::ADDRESS), "--kubernetes=v1.34.0".into()];
        words.push(format!("--arch={}", kit.artifacts[0].arch));
        for artifact in &mut kit.artifacts {
            let file = std::mem::replace(&mut artifact.url, format!("oci://{REGISTRY}/kit"));
            let flag = match artifact.component {
                Component::Images => "image-archive".to_owned(),
                component => json!(component).as_str().unwrap().to_owned(),
            };
            words.push(format!("--{flag}={}", file.trim_start_matches("file://")));
        }
        world
            .boatswain(&Vec::from_iter(["kit", "build"].into_iter().chain(words.iter().map(String::as_str))))
            .await
            .ok();
        world.patch("hostprofile/default", json!({ "spec": { "kit": kit } })).await;
    }

    /// Installs every component, and waits until just two pods run that tag.
    pub async fn install(&self, tag: &str) {
        let image = format!("registry.example/boatswain:{tag}");
        self.world().boatswain(&["install", "--components=all", "--image", &image]).await.ok();
        eventually(&format!("two ready pods of {tag}"), async || {
            let columns = "custom-columns=I:.spec.containers[0].image,R:.status.containerStatuses[0].ready";
            let listed = self.kubectl(&format!("get pods --no-headers -o {columns}")).await.ok();
            let is_up = listed.split_whitespace().eq([&image, "true"].repeat(2));
            if is_up { Ok(()) } else { Err(listed + &self.world().boatswain(&["why"]).await.stdout) }
        })
        .await;
    }

    pub async fn leader(&self) -> Pod {
        let client = &self.world().client;
        eventually("a pod to lead", async || {
            let lease = Api::<Lease>::namespaced(client.clone(), NAMESPACE).get("boatswain").await.unwrap();
            let holder = lease.spec.unwrap().holder_identity.ok_or("nobody does")?;
            let pod = Api::<Pod>::namespaced(client.clone(), NAMESPACE).get_opt(&holder).await.unwrap();
            pod.filter(|pod| pod.metadata.deletion_timestamp.is_none()).ok_or(format!("{holder} is gone"))
        })
        .await
    }

    /// It is frozen first, so that it neither hands the Lease back nor restarts under its name.
    pub async fn kill(&self, leader: &Pod, hosts: &[&SandboxHost]) {
        let (name, node) = (leader.name_any(), leader.spec.as_ref().unwrap().node_name.as_deref());
        let host = hosts.iter().find(|host| Some(host.name()) == node).unwrap();
        let freeze = format!(
            "for pid in $(pgrep -f '^/usr/bin/boatswain run'); do
                if grep -qzx POD_NAME={name} /proc/$pid/environ; then kill -STOP $pid; echo frozen; fi
            done"
        );
        assert_eq!(host.run(&freeze).await.unwrap().trim(), "frozen");
        self.kubectl(&format!("delete pod {name} --grace-period=1 --wait=false")).await.ok();
        eventually("another pod to lead", async || holds(self.leader().await.name_any() != name, &name))
            .await;
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let mut logs = self.world().sandbox.command("kubectl");
            logs.args([
                "-n",
                NAMESPACE,
                "logs",
                "-l",
                "app.kubernetes.io/name=boatswain",
                "--prefix",
                "--tail=60",
            ]);
            let logs = logs.output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
            eprintln!("---- the pods' logs ----\n{}", logs.unwrap_or_default());
        }
    }
}

/// The archive of `make image`, which `make test-all` names.
pub fn shipped_image() -> Option<String> {
    std::env::var("BOATSWAIN_IMAGE").ok()
}

/// As the manual says to, under two tags. The example operator is a part of the sandbox, which the shipped image lacks.
async fn push_image(world: &World, skopeo: &Path) {
    let built = world.path("boatswain.tar").display().to_string();
    world.run(Path::new(IMAGE_SCRIPT), &[PROGRAM, &built]).await.ok();
    let shipped = shipped_image().unwrap_or(built.clone());
    for (name, archive) in
        [("boatswain:1", &shipped), ("boatswain:2", &shipped), ("greeter-operator:1.0.0", &built)]
    {
        let (from, to) =
            (format!("oci-archive:{archive}"), format!("docker://{}/{name}", SandboxRegistry::ADDRESS));
        world.run(skopeo, &["--insecure-policy", "copy", "--dest-tls-verify=false", &from, &to]).await.ok();
    }
}
