//! What the balancer's scenarios and its benchmark share.

use std::{
    net::{IpAddr, SocketAddr},
    path::Path,
    time::Duration,
};

use boatswain_sandbox::{Neighbour, SandboxHost, SandboxRegistry};
use boatswain_testkit::{eventually, require_tool};
use serde_json::{Value, json};

use crate::{
    controller::Controller,
    world::{PROGRAM, Ran, World, holds},
};

pub const NAMESPACE: &str = "metallb-system";
pub const COMPONENTS: &str = "--components=balancer,hosts,approver";
pub const FOUR: &str = "10.77.0.224";
pub const SIX: &str = "fd77::1:0";

pub fn example(name: &str) -> String {
    format!("{}/../../examples/balancer/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub async fn installed(world: World) -> World {
    world.boatswain(&["install", "--no-deployment", COMPONENTS]).await.ok();
    world
}

pub fn controller(world: &World) -> Controller {
    world.controller(&[COMPONENTS, "--speaker-image=registry.example/boatswain:test"])
}

pub fn setting(kind: &str, name: &str, spec: Value) -> Value {
    let version = if kind == "BGPPeer" { "metallb.io/v1beta2" } else { "metallb.io/v1beta1" };
    json!({ "apiVersion": version, "kind": kind, "metadata": { "name": name, "namespace": NAMESPACE }, "spec": spec })
}

pub fn pool(name: &str, ranges: &[&str]) -> Value {
    setting("IPAddressPool", name, json!({ "addresses": ranges }))
}

pub fn service(name: &str, annotations: Value, port: u16) -> Value {
    let spec = json!({ "type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "selector": { "app": "web" }, "ports": [{ "port": port }] });
    json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": name, "namespace": "default", "annotations": annotations }, "spec": spec })
}

/// kubectl, in the configuration's namespace.
pub async fn there(world: &World, arguments: &[&str]) -> Ran {
    world.kubectl(&[&["-n", NAMESPACE], arguments].concat()).await
}

/// Waits until `kubectl get OBJECT -o jsonpath=PATH` there prints `expected`.
pub async fn shows(world: &World, object: &str, path: &str, expected: &str) {
    eventually(&format!("{object} to show {expected}"), async || {
        let shown = there(world, &["get", object, &format!("-o=jsonpath={path}")]).await.result()?;
        holds(shown == expected, shown)
    })
    .await;
}

pub async fn addresses(world: &World, name: &str) -> String {
    world.kubectl(&["get", "service", name, "-o=jsonpath={.status.loadBalancer.ingress[*].ip}"]).await.ok()
}

pub async fn gets(world: &World, name: &str, expected: &str) {
    eventually(&format!("{name} to have {expected}"), async || {
        let held = addresses(world, name).await;
        holds(held == expected, held)
    })
    .await;
}

pub async fn speaker_metrics(host: &SandboxHost) -> Result<String, String> {
    let script = format!(
        r"exec 3<>/dev/tcp/{}/7476; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3",
        host.address()
    );
    host.run(&script).await.map_err(|error| error.to_string())
}

/// Two real hosts with kube-proxy, speakers and the example's web servers, and a client beside them.
pub struct Site {
    pub client: Neighbour,
    pub hosts: [SandboxHost; 2],
    pub registry: SandboxRegistry,
    pub controller: Controller,
    pub world: World,
}

impl Site {
    pub async fn start() -> Option<Self> {
        let world = installed(World::real_dual_stack().await?).await;
        require_tool("docker-registry")?;
        let (controller, registry) = (controller(&world), world.sandbox.start_registry().await.unwrap());
        let (one, other) = tokio::join!(world.boot(), world.boot());
        let (first, second) = tokio::join!(world.add(&one, &[]), world.add(&other, &[]));
        first.ok();
        second.ok();
        registry.push_program(Path::new(PROGRAM), &["boatswain:test"]).await.unwrap();
        world.sandbox.start_kube_proxy(&[&one, &other]).await.unwrap();
        world.kubectl(&["apply", "-f", &example("layer2.yaml"), "-f", &example("web.yaml")]).await.ok();
        let site = Self {
            client: world.sandbox.add_neighbour(240).await.unwrap(),
            hosts: [one, other],
            registry,
            controller,
            world,
        };
        site.world.kubectl(&["rollout", "status", "daemonset/web"]).await.ok();
        site.all_heard().await;
        Some(site)
    }

    pub fn host(&self, name: &str) -> &SandboxHost {
        self.hosts.iter().find(|host| host.name() == name).unwrap()
    }

    pub fn other(&self, name: &str) -> &SandboxHost {
        self.hosts.iter().find(|host| host.name() != name).unwrap()
    }

    /// The Node that answers at `address`.
    pub fn fetch(&self, address: &str, patience: Duration) -> std::io::Result<String> {
        tokio::task::block_in_place(|| {
            self.client.fetch(SocketAddr::new(address.parse::<IpAddr>().unwrap(), 80), patience)
        })
    }

    /// Waits until `node` answers at both addresses.
    pub async fn answered_by(&self, node: &str) {
        for address in [FOUR, SIX] {
            eventually(&format!("{node} to answer at {address}"), async || {
                let answer =
                    self.fetch(address, Duration::from_millis(500)).map_err(|error| error.to_string())?;
                holds(answer == node, answer)
            })
            .await;
        }
    }

    /// Waits until each speaker hears the other.
    pub async fn all_heard(&self) {
        for host in &self.hosts {
            eventually(&format!("the speaker on {} to hear the other", host.name()), async || {
                match speaker_metrics(host).await {
                    Ok(metrics) if metrics.contains("boatswain_speakers_heard 1") => Ok(()),
                    seen => Err(format!("{seen:?}\n{}", self.world.boatswain(&["why"]).await.stdout)),
                }
            })
            .await;
        }
    }

    /// The Node that MetalLB would elect for the example's Service.
    pub fn elected(&self) -> &str {
        use sha2::Digest;
        self.hosts
            .iter()
            .map(SandboxHost::name)
            .min_by_key(|name| sha2::Sha256::digest(format!("{name}#{FOUR}")))
            .unwrap()
    }
}
