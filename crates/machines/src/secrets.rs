//! The Secrets in the namespaces that have Machines. boatswain may read only those that `install` named.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use boatswain_api::{Blocker, ObjectRef, Reason, machines::names, text::error_chain};
use boatswain_runtime::{ApiResultExt, Cache, CacheState, Runtime, Scope, Subscription};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, api::ListParams};
use parking_lot::Mutex;
use tokio::time::Instant;

/// No watch announces a new permission, so whoever is refused asks again after this long.
pub(crate) const REFUSAL_LIFETIME: Duration = Duration::from_secs(5);

type Listener = Arc<dyn Fn(&str) + Send + Sync>;

enum Access {
    Watched { cache: Cache<Secret>, _subscription: Subscription },
    Refused { blocker: Blocker, until: Instant },
}

pub(crate) struct Secrets {
    runtime: Runtime,
    namespaces: tokio::sync::Mutex<HashMap<String, Access>>,
    listeners: Arc<Mutex<Vec<Listener>>>,
    asked_for: Arc<Mutex<HashSet<String>>>,
}

impl Secrets {
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self {
            runtime,
            namespaces: tokio::sync::Mutex::default(),
            listeners: Arc::default(),
            asked_for: Arc::default(),
        }
    }

    /// Calls `listener`, for the rest of the term, with the key of each Secret that changes after it was
    /// asked for. It must neither block nor hold the `Context`.
    pub(crate) fn on_change(&self, listener: impl Fn(&str) + Send + Sync + 'static) {
        self.listeners.lock().push(Arc::new(listener));
    }

    /// The Secret, if it exists. After a blocker, ask again in [`REFUSAL_LIFETIME`].
    pub(crate) async fn get(&self, namespace: &str, name: &str) -> Result<Option<Arc<Secret>>, Blocker> {
        let cache = self.cache(namespace).await?;
        cache.settled().await;
        let key = format!("{namespace}/{name}");
        self.asked_for.lock().insert(key.clone());
        match cache.failure().filter(|_| cache.state() != CacheState::Synced) {
            Some(failure) => Err(failure),
            None => Ok(cache.get(&key)),
        }
    }

    async fn cache(&self, namespace: &str) -> Result<Cache<Secret>, Blocker> {
        let mut namespaces = self.namespaces.lock().await;
        match namespaces.get(namespace) {
            Some(Access::Watched { cache, .. }) => return Ok(cache.clone()),
            Some(Access::Refused { blocker, until }) if Instant::now() < *until => {
                return Err(blocker.clone());
            }
            _ => {}
        }
        // A watch that is refused would make the whole process unready, for one misplaced Machine.
        if let Err(blocker) = self.may_read(namespace).await {
            let until = Instant::now() + REFUSAL_LIFETIME;
            namespaces.insert(namespace.to_owned(), Access::Refused { blocker: blocker.clone(), until });
            return Err(blocker);
        }
        // Caches last as long as the process, and there are only as many as Roles that allow them.
        let cache = self.runtime.scoped_cache(Scope::Namespace(namespace.to_owned().leak()));
        let (listeners, asked_for) = (self.listeners.clone(), self.asked_for.clone());
        let subscription = cache.subscribe(move |key, _, secret| {
            // Whoever still needs one that has gone is woken, and asks again.
            let was_asked_for =
                if secret.is_some() { asked_for.lock().contains(key) } else { asked_for.lock().remove(key) };
            if was_asked_for {
                let listeners = listeners.lock().clone();
                listeners.iter().for_each(|listener| listener(key));
            }
        });
        let access = Access::Watched { cache: cache.clone(), _subscription: subscription };
        namespaces.insert(namespace.to_owned(), access);
        Ok(cache)
    }

    async fn may_read(&self, namespace: &str) -> Result<(), Blocker> {
        let secrets = Api::<Secret>::namespaced(self.runtime.client(), namespace);
        let listed = secrets.list_metadata(&ListParams::default().limit(1)).await;
        listed.during(|| format!("list the Secrets in {namespace}")).map(drop).map_err(|error| {
            let remedy = if error.is_refusal() {
                format!(
                    "Run `boatswain install` again with {namespace} among its --machine-namespaces, or move this \
                     to {}.",
                    names::NAMESPACE
                )
            } else {
                "Check the API server. It is tried again.".to_owned()
            };
            let object = ObjectRef::cluster("Namespace", namespace);
            Blocker::new(Reason::ApiRefused, object, format!("boatswain {}.", error_chain(&error)), remedy)
        })
    }
}
