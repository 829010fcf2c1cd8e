//! Steps that the scenarios with real hosts share.

use boatswain_api::{Host, HostPhase, HostStatus};
use boatswain_sandbox::{BUSYBOX_IMAGE, HostOptions, SandboxHost};
use boatswain_testkit::eventually;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use serde_json::{Value, json};

use crate::world::{Ran, World, holds};

/// Every name, mode and digest where a join could leave something, and how the services stand.
const INVENTORY: &str = "
    find /etc /opt /usr/local /usr/libexec /var/lib /var/log/pods /var/log/containers /run/boatswain* -xdev \
        -path /var/lib/systemd -prune -o -path /var/lib/dpkg -prune -o -path '/var/lib/containerd/*' -prune \
        -o -type f -exec sha256sum {} + -printf '%m %p\n' -o -printf '%m %p %l\n' 2>/dev/null | sort
    systemctl is-enabled kubelet containerd 2>/dev/null || true
    systemctl is-active kubelet containerd || true
    ps -eo comm= | grep -E 'kubelet|containerd|sleep' | sort || true
    grep -E 'kubelet|containerd/|netns/' /proc/mounts || true
    ls /sys/class/net";

pub async fn inventory(host: &SandboxHost) -> Vec<String> {
    host.run(INVENTORY).await.unwrap().lines().map(str::to_owned).collect()
}

/// The lines that only one of two inventories has.
pub fn differences(before: &[String], after: &[String]) -> Vec<String> {
    let lost = before.iter().filter(|line| !after.contains(line)).map(|line| format!("- {line}"));
    lost.chain(after.iter().filter(|line| !before.contains(line)).map(|line| format!("+ {line}"))).collect()
}

impl World {
    pub async fn boot(&self) -> SandboxHost {
        self.sandbox.add_host(HostOptions::default()).await.unwrap()
    }

    pub fn key(&self) -> &str {
        self.sandbox.ssh_key().to_str().unwrap()
    }

    /// `host add`, with the Host named as its machine is.
    pub async fn add(&self, host: &SandboxHost, flags: &[&str]) -> Ran {
        self.add_at(&format!("core@{}", host.address()), host.name(), flags).await
    }

    pub async fn add_at(&self, login: &str, name: &str, flags: &[&str]) -> Ran {
        let key = if flags.contains(&"--key") { vec![] } else { vec!["--key", self.key()] };
        self.boatswain(&[&["host", "add", login, "--name", name, "--timeout=180"], flags, &key].concat())
            .await
    }

    pub async fn remove(&self, name: &str) -> Ran {
        self.boatswain(&["host", "remove", name, "--timeout=180"]).await
    }

    pub async fn status(&self, name: &str) -> HostStatus {
        Api::<Host>::all(self.client.clone()).get(name).await.unwrap().status.unwrap_or_default()
    }

    pub async fn node(&self, name: &str) -> Option<Node> {
        Api::<Node>::all(self.client.clone()).get_opt(name).await.unwrap()
    }

    /// Waits until the Host is joined, Ready, and has nothing under way or in its way.
    pub async fn settled(&self, name: &str) -> HostStatus {
        eventually(&format!("Host {name} to settle"), async || {
            let status = self.status(name).await;
            holds(is_settled(&status), &status).map(|()| status)
        })
        .await
    }

    pub async fn gone(&self, name: &str) {
        eventually(&format!("Host {name} to go"), async || {
            let host = Api::<Host>::all(self.client.clone()).get_opt(name).await.unwrap();
            holds(host.is_none(), host.map(|host| host.status))
        })
        .await;
    }

    /// Has the machine probed now, and not at the next interval.
    pub async fn poke(&self, name: &str) {
        let now = jiff::Timestamp::now();
        self.patch(
            &format!("host/{name}"),
            json!({"metadata": {"annotations": {"boatswain.dev/retry": now}}}),
        )
        .await;
    }

    /// Runs a pod labelled `app: NAME` on a Node, and waits for its logs, which need the serving certificate.
    pub async fn run_pod(&self, name: &str, node: &str) {
        let command = ["sh", "-c", "echo alive; trap exit TERM; sleep 86400 & wait"];
        self.apply(json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}},
            "spec": {"nodeName": node, "containers": [{"name": "main", "image": BUSYBOX_IMAGE, "command": command}]},
        }))
        .await;
        self.pod_answers(name).await;
    }

    pub async fn pod_answers(&self, name: &str) {
        eventually(&format!("pod {name} to answer"), async || {
            self.kubectl(&["exec", name, "--", "true"]).await.result()?;
            let logs = self.kubectl(&["logs", name]).await.result()?;
            holds(logs == "alive\n", logs)
        })
        .await;
    }

    pub async fn has_pod(&self, name: &str) -> bool {
        Api::<Pod>::namespaced(self.client.clone(), "default").get_opt(name).await.unwrap().is_some()
    }

    /// Forbids the eviction of the pod, with a PodDisruptionBudget named `keep-NAME`.
    pub async fn protect_pod(&self, name: &str) {
        self.apply(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": format!("keep-{name}")},
            "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}},
        }))
        .await;
    }

    pub async fn bootstrap_tokens(&self) -> String {
        let selector = "--selector=app.kubernetes.io/managed-by=boatswain";
        self.kubectl(&["-n", "kube-system", "get", "secrets", selector, "-o", "name"]).await.ok()
    }

    /// Waits for an event with this reason about an object of this name, and returns its message.
    pub async fn event(&self, name: &str, reason: &str) -> String {
        let selector = format!("--field-selector=involvedObject.name={name},reason={reason}");
        eventually(&format!("the event {reason}"), async || {
            let message =
                self.kubectl(&["get", "events", &selector, "-o", "jsonpath={.items[*].message}"]).await.ok();
            if message.is_empty() { Err("there is none") } else { Ok(message) }
        })
        .await
    }

    pub async fn budget_claims(&self) -> Value {
        let get = ["-n", "boatswain-system", "get", "configmap", "disruption-budget", "--ignore-not-found"];
        let claims = self.kubectl(&[&get[..], &["-o", "jsonpath={.data.claims}"]].concat()).await.ok();
        serde_json::from_str::<Value>(&claims).map_or(json!([]), |stored| stored["claims"].clone())
    }
}

pub fn is_settled(status: &HostStatus) -> bool {
    let ready =
        status.conditions.iter().any(|condition| condition.type_ == "Ready" && condition.status == "True");
    ready
        && status.phase == Some(HostPhase::Joined)
        && status.blockers.is_empty()
        && status.activity.is_none()
}
