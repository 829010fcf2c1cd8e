//! Whether the program that a component replaces is running, so that two controllers never fight.

use std::sync::Arc;

use boatswain_api::{Blocker, ObjectRef, Reason};
use k8s_openapi::api::apps::v1::Deployment;

use crate::{Cache, CacheState, Runtime, Scope, Subscription};

/// A watch on another program's Deployment. It needs `list` and `watch` on that Deployment.
#[derive(Clone)]
pub struct Upstream {
    runtime: Runtime,
    namespace: &'static str,
    name: &'static str,
    deployments: Cache<Deployment>,
}

impl Upstream {
    /// Starts the watch, or shares the one that this process has.
    pub fn watch(runtime: &Runtime, namespace: &'static str, deployment: &'static str) -> Self {
        let deployments = runtime.scoped_cache(Scope::Object(namespace, deployment));
        Self { runtime: runtime.clone(), namespace, name: deployment, deployments }
    }

    /// Waits until it is known whether the program runs, or that this cannot be checked.
    pub async fn settled(&self) {
        self.deployments.settled().await;
    }

    /// Why the component must stand aside, if it must.
    pub fn blocker(&self) -> Option<Blocker> {
        self.runtime.yield_to(self.sign())
    }

    fn sign(&self) -> Option<Blocker> {
        let Self { namespace, name, deployments, .. } = self;
        let reference = ObjectRef::namespaced("Deployment", namespace, name);
        let unknown = |cause: &str, remedy: &str| {
            let message = format!("{name} may be running, so boatswain stands aside. {cause}");
            Some(Blocker::new(Reason::UpstreamRunning, reference.clone(), message, remedy))
        };
        let key = format!("{namespace}/{name}");
        if let Some(failure) = deployments.failure() {
            return unknown(&failure.message, &failure.remedy);
        }
        if deployments.state() == CacheState::Filling {
            return unknown("Its Deployment has not been read yet.", "Wait.");
        }
        if deployments.malformed(&key).is_some() {
            return unknown("Its Deployment does not parse.", "Delete that Deployment.");
        }
        deployments.get(&key).as_deref().and_then(Self::running)
    }

    /// Calls `listener` whenever [`blocker`](Self::blocker) may have changed. It must not block.
    pub fn subscribe(&self, listener: impl Fn() + Send + Sync + 'static) -> Subscription {
        let on_object = Arc::new(listener);
        let on_state = on_object.clone();
        Subscription::holding((
            self.deployments.subscribe(move |_, _, _| on_object()),
            self.deployments.subscribe_to_state(move || on_state()),
        ))
    }

    /// The blocker for such a Deployment, if it has or wants replicas.
    pub fn running(deployment: &Deployment) -> Option<Blocker> {
        let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
        let present =
            deployment.status.iter().flat_map(|status| [status.replicas, status.terminating_replicas]);
        if wanted == 0 && present.flatten().all(|count| count == 0) {
            return None;
        }
        let reference = ObjectRef::of(deployment);
        let (namespace, name) = (reference.namespace.as_deref().unwrap_or_default(), &reference.name);
        Some(Blocker::new(
            Reason::UpstreamRunning,
            reference.clone(),
            format!("{name} is running, so boatswain stands aside."),
            format!(
                "Run `kubectl -n {namespace} scale deployment {name} --replicas=0`. If the Operator Lifecycle \
             Manager installed it, that scales it up again: delete its Subscription and its \
             ClusterServiceVersion instead, and keep the namespace."
            ),
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_runs_while_it_has_or_wants_replicas() {
        for (wanted, status, runs) in [
            (json!(1), json!({}), true),
            (json!(null), json!({}), true),
            (json!(0), json!({"replicas": 1}), true),
            (json!(0), json!({"terminatingReplicas": 1}), true),
            (json!(0), json!({"replicas": 0}), false),
            (json!(0), json!(null), false),
        ] {
            let spec = json!({"replicas": wanted, "selector": {}, "template": {}});
            let deployment = json!({"metadata": {"name": "a"}, "spec": spec, "status": status});
            let deployment: Deployment = serde_json::from_value(deployment).unwrap();
            assert_eq!(Upstream::running(&deployment).is_some(), runs, "{wanted} {status}");
        }
    }
}
