//! Settles the configuration, and stores it for the speakers before any address is given from it.

use std::{collections::HashSet, sync::Arc};

use boatswain_api::{
    ObjectRef, Reason,
    balancer::names::{EXCLUSIONS_CONFIG_MAP, SPEAKER},
    names::{MANAGED_BY_LABEL, PROGRAM},
};
use boatswain_manifests::json::Lookup;
use boatswain_runtime::{ApiError, ApiResultExt, Next};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, api::ObjectMeta};

use super::{
    Context, STANDING, upstream,
    write::{Held, refusal},
};
use crate::{
    config::{Config, Entry, settle},
    published::Orders,
};

const KINDS: [&str; 6] =
    ["IPAddressPool", "L2Advertisement", "BGPAdvertisement", "BGPPeer", "BFDProfile", "Community"];

impl Context {
    /// The objects of the configuration, the oldest first.
    pub(super) fn settings(&self) -> Vec<(&'static str, Held)> {
        macro_rules! held {
            ($($cache:ident),*) => { [$(Vec::from_iter(self.$cache.list().iter().map(|object| Held::of(&**object)))),*] };
        }
        let by_kind = KINDS.into_iter().zip(held!(pools, layer2, bgp, peers, bfd, communities));
        let mut all =
            Vec::from_iter(by_kind.flat_map(|(kind, all)| all.into_iter().map(move |held| (kind, held))));
        all.sort_by(|(_, a), (_, b)| {
            a.object.metadata.creation_timestamp.cmp(&b.object.metadata.creation_timestamp)
        });
        all
    }

    fn own_key(&self, name: &str) -> String {
        format!("{}/{name}", self.options.namespace)
    }

    fn password(&self, name: &str) -> Result<String, String> {
        let secret = self
            .secrets
            .get(&self.own_key(name))
            .ok_or_else(|| format!("its passwordSecret {name} does not exist"))?;
        let entry = secret
            .data
            .as_ref()
            .and_then(|data| data.get("password"))
            .filter(|_| secret.type_.as_deref() == Some("kubernetes.io/basic-auth"));
        let entry = entry.ok_or_else(|| {
            format!("its passwordSecret {name} is not of the type kubernetes.io/basic-auth, with a password")
        })?;
        Ok(String::from_utf8_lossy(&entry.0).trim_end_matches(['\r', '\n']).to_owned())
    }

    fn excluded_interfaces(&self) -> Result<Option<Vec<String>>, String> {
        let map = self.maps.get(&self.own_key(EXCLUSIONS_CONFIG_MAP));
        let Some(text) = map.as_ref().and_then(|map| map.data.as_ref()?.values().next()) else {
            return Ok(None);
        };
        let documents = boatswain_manifests::read_bytes(EXCLUSIONS_CONFIG_MAP, text.as_bytes())
            .map_err(|_| "it is not YAML")?;
        let patterns = documents
            .iter()
            .flat_map(|document| document.value.items("/announcedInterfacesToExclude"))
            .filter_map(|it| it.as_str());
        let checked = |pattern: &str| {
            regex::Regex::new(pattern)
                .map(|_| pattern.to_owned())
                .map_err(|_| format!("\"{pattern}\" is no regular expression"))
        };
        patterns.map(checked).collect::<Result<_, _>>().map(Some)
    }
}

pub(super) async fn reconcile(context: &Context) -> Result<Next, ApiError> {
    let stored = context.secrets.get(&context.own_key(SPEAKER));
    let stored_orders = stored.as_deref().and_then(Orders::of);
    let last = stored_orders.clone().or_else(|| context.orders().as_deref().cloned());
    let last_config = last.as_ref().map(|last| last.config.clone()).unwrap_or_default();
    // Deleting the MetalLB object stops the speakers, and must not turn the allocator upon another class.
    let class = context
        .installation()
        .map_or(last_config.class.clone(), |it| it.spec.text("/loadBalancerClass").to_owned());
    let rival = context.runtime.yield_to(upstream::blocker(context, &class));
    context
        .runtime
        .report_on_lease(&ObjectRef::cluster("Namespace", context.options.namespace), rival.clone());
    if rival.is_some() {
        context.state.lock().orders = None;
        // Two sets of speakers would answer for the same addresses.
        return super::deploy::remove(context).await.map(|()| Next::OnChange);
    }

    let read = |(kind, held): (&'static str, Held)| {
        ((kind, held.name().to_owned()), Entry::read(kind, &held.object, &|name| context.password(name)))
    };
    let (settled, mut faults) = settle(&last_config, context.settings().into_iter().map(read).collect());
    let excluded_interfaces = context.excluded_interfaces().unwrap_or_else(|fault| {
        faults.insert(("ConfigMap", EXCLUSIONS_CONFIG_MAP.to_owned()), (Reason::InvalidSpec, fault));
        last_config.excluded_interfaces.clone()
    });
    let mut config = Config { class, excluded_interfaces, ..settled };
    if !config.retired.is_empty() {
        let state = context.state.lock();
        let named = HashSet::<&str>::from_iter(
            state.book.services().filter_map(|service| state.book.recorded_pool(&service.key())),
        );
        config.retired.retain(|name, _| named.contains(name.as_str()));
    }
    let orders =
        Orders { key: last.map_or_else(|| rand::random::<[u8; 32]>().to_vec(), |last| last.key), config };
    let is_due = stored_orders.as_ref() != Some(&orders) && !context.runtime.dry_run();
    let (outcome, secret) = (
        if is_due { store(context, stored.as_deref(), &orders).await } else { Ok(()) },
        ObjectRef::namespaced("Secret", context.options.namespace, SPEAKER),
    );
    context
        .runtime
        .report_on_lease(&secret, outcome.as_ref().err().and_then(|error| refusal(secret.clone(), error)));
    outcome?;

    let mut state = context.state.lock();
    state.faults = faults;
    if state.orders.as_deref() != Some(&orders) {
        state.orders = Some(Arc::new(orders));
        context.queue_oldest_first(state.book.services());
    }
    context.queue.add(STANDING);
    Ok(Next::OnChange)
}

async fn store(context: &Context, stored: Option<&Secret>, orders: &Orders) -> Result<(), ApiError> {
    let api = Api::<Secret>::namespaced(context.runtime.client(), context.options.namespace);
    let labels = Some([(MANAGED_BY_LABEL.to_owned(), PROGRAM.to_owned())].into());
    let metadata = stored
        .map_or(ObjectMeta { name: Some(SPEAKER.to_owned()), labels, ..ObjectMeta::default() }, |stored| {
            stored.metadata.clone()
        });
    let secret = Secret { metadata, data: Some(orders.entries()), ..Secret::default() };
    let written = if stored.is_some() {
        api.replace(SPEAKER, &Default::default(), &secret).await
    } else {
        api.create(&Default::default(), &secret).await
    };
    context.secrets.wrote(written.during(|| format!("store the Secret {SPEAKER}"))?);
    Ok(())
}
