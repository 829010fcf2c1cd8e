//! From a providerSpec to a connected cloud, shared by all that use the same credentials and region.

use std::{collections::HashMap, sync::Arc, time::Duration};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::{Json, ProviderSpec, names},
    text::one_line,
};
use boatswain_cloud::{Cloud, CloudError, CloudScope, Credentials, ErrorClass, Needs, Provider, Providers};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::secrets::Secrets;

/// A failed connection is the answer to all that ask within this time, so a fleet asks only once.
const FAILURE_LIFETIME: Duration = Duration::from_secs(5);

/// The provider's kind, the region, and the key of the credentials Secret.
type ConnectionKey = (&'static str, String, Option<String>);

struct Connection {
    credentials: Credentials,
    outcome: Result<Arc<dyn Cloud>, CloudError>,
    made: Instant,
    last_asked: Instant,
}

/// A providerSpec whose provider this program has.
pub(crate) struct Spec {
    pub provider: Arc<dyn Provider>,
    pub value: Value,
}

pub(crate) struct Clouds {
    providers: Providers,
    secrets: Arc<Secrets>,
    connections: Mutex<HashMap<ConnectionKey, Arc<tokio::sync::Mutex<Option<Connection>>>>>,
}

impl Clouds {
    pub(crate) fn new(providers: Providers, secrets: Arc<Secrets>) -> Self {
        Self { providers, secrets, connections: Mutex::default() }
    }

    /// The spec of `object` with its provider. With a blocker, the object is not ours to act on.
    pub(crate) fn spec(&self, object: &ObjectRef, spec: &ProviderSpec) -> Result<Spec, Blocker> {
        let Some(value) = spec.value.as_ref().map(Json::value) else {
            let remedy = "Give providerSpec.value, with a `kind` that names the provider.";
            return Err(Blocker::new(Reason::InvalidSpec, object.clone(), "It has no providerSpec.", remedy));
        };
        let kind = value.get("kind").and_then(Value::as_str).unwrap_or_default().trim();
        match self.providers.of_kind(kind) {
            Some(provider) => Ok(Spec { provider: provider.clone(), value }),
            None => Err(Blocker::new(
                Reason::ProviderUnsupported,
                object.clone(),
                format!(
                    "boatswain has no provider for the providerSpec kind \"{}\", so it leaves this alone.",
                    one_line(kind, 80)
                ),
                format!(
                    "Leave it to its own controller, or use one of these kinds: {}.",
                    self.providers.kinds().join(", ")
                ),
            )),
        }
    }

    /// The cloud that `object` reaches with its credentials as they are now. After a blocker, ask again in
    /// some seconds, or when a Secret changes.
    pub(crate) async fn connect(
        &self,
        object: &ObjectRef,
        spec: &Spec,
        needs: &Needs,
    ) -> Result<Arc<dyn Cloud>, Blocker> {
        let namespace = credentials_namespace(object, needs)?;
        let secret = needs.credentials_secret.as_deref();
        let subject = secret.map_or(object.clone(), |name| ObjectRef::namespaced("Secret", namespace, name));
        let credentials = match secret {
            None => Credentials::new(),
            Some(name) => {
                let found = self.secrets.get(namespace, name).await?;
                entries(found.as_deref().ok_or_else(|| missing(&subject))?)
            }
        };
        let key =
            (spec.provider.kind(), needs.region.clone(), secret.map(|name| format!("{namespace}/{name}")));
        let slot = self.connections.lock().entry(key).or_default().clone();
        let mut slot = slot.lock().await;
        let serves = |held: &Connection| {
            held.credentials == credentials
                && (held.outcome.is_ok() || held.made.elapsed() < FAILURE_LIFETIME)
        };
        let connection = match slot.take().filter(serves) {
            Some(held) => Connection { last_asked: Instant::now(), ..held },
            None => {
                let outcome = spec.provider.connect(&needs.region, &credentials).await;
                Connection { credentials, outcome, made: Instant::now(), last_asked: Instant::now() }
            }
        };
        slot.insert(connection).outcome.clone().map_err(|error| cloud_blocker(&subject, &error))
    }

    /// Forgets the credentials that nobody has asked for in so long, but for those that reach a needed account.
    /// The polls of an account end with its last connection.
    pub(crate) fn close_idle(&self, idle: Duration, is_needed: impl Fn(&CloudScope) -> bool) {
        self.connections.lock().retain(|(_, region, secret), slot| {
            let is_asked_for = Arc::strong_count(slot) > 1;
            let is_of_use = |held: &Connection| {
                held.last_asked.elapsed() < idle
                    || held.outcome.as_ref().is_ok_and(|cloud| is_needed(cloud.scope()))
            };
            let stays =
                is_asked_for || slot.try_lock().is_ok_and(|held| held.as_ref().is_some_and(is_of_use));
            if !stays {
                tracing::info!(region, secret, "closing a cloud connection that no Machine or set uses");
            }
            stays
        });
    }
}

/// The blocker for a cloud's error about `object`.
pub(crate) fn cloud_blocker(object: &ObjectRef, error: &CloudError) -> Blocker {
    let (reason, remedy) = match error.class {
        ErrorClass::Invalid => (Reason::InvalidSpec, "Correct the providerSpec."),
        ErrorClass::Capacity => (
            Reason::CloudCapacity,
            "It is tried again. To go on sooner, make room or raise the quota, or change the providerSpec.",
        ),
        ErrorClass::Throttled => {
            (Reason::CloudThrottled, "It is tried again. If this lasts, find what else calls this account.")
        }
        ErrorClass::Credentials => {
            (Reason::CloudCredentials, "Correct the credentials Secret, or what its identity is allowed.")
        }
        ErrorClass::Transient => {
            (Reason::CloudUnavailable, "It is tried again. If this lasts, check the way to the cloud's API.")
        }
    };
    Blocker::new(reason, object.clone(), error.sentence(), remedy)
}

/// Whoever may write Machines in one namespace must not come by the credentials of all.
fn credentials_namespace<'a>(object: &'a ObjectRef, needs: &'a Needs) -> Result<&'a str, Blocker> {
    let own = object.namespace.as_deref().unwrap_or_default();
    match needs.credentials_namespace.as_deref().unwrap_or(own) {
        named if named == own || own == names::NAMESPACE => Ok(named),
        _ => Err(Blocker::new(
            Reason::CloudCredentials,
            object.clone(),
            format!(
                "Its credentialsSecret is in another namespace, which only {} may ask for.",
                names::NAMESPACE
            ),
            format!("Copy the Secret to {own}, and remove credentialsSecret.namespace."),
        )),
    }
}

fn entries(secret: &Secret) -> Credentials {
    secret.data.iter().flatten().map(|(key, value)| (key.clone(), value.0.clone())).collect()
}

fn missing(secret: &ObjectRef) -> Blocker {
    Blocker::new(
        Reason::CloudCredentials,
        secret.clone(),
        format!("{secret} does not exist."),
        "Create it with the cloud's credentials, or name another in the providerSpec's credentialsSecret.",
    )
}
