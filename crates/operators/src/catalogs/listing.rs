//! Keeps a PackageManifest for each package of each catalog.
//!
//! They are cluster-scoped, so that one write serves every namespace. Where catalogs share a package's name, the
//! preferred one has it, and the others add their own.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    operators::{
        CatalogSource, PackageManifest,
        names::{GLOBAL_NAMESPACES, MANAGER, PACKAGES_GROUP},
    },
    releases::names::STAMP_ANNOTATION,
    text::error_chain,
};
use boatswain_catalog::{Channel, Package};
use boatswain_manifests::{
    json::{self, Lookup},
    live::{Change, Selection, Watcher},
};
use boatswain_runtime::{ApiError, ApiResultExt, Next, Queue, delete_exactly, key_of};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{
    context::Context,
    naming::{as_name, digest, short},
};

/// Half of what the client keeps in flight, so that a large catalog holds up no install.
const AT_ONCE: usize = 8;

#[derive(Default)]
struct Stored {
    /// By name, the stamp and the UID.
    stamps: HashMap<String, (String, String)>,
    is_listed: bool,
    failure: Option<String>,
}

pub(crate) struct Listing {
    stored: Arc<Mutex<Stored>>,
    _watch: JoinSet<()>,
}

impl Listing {
    pub(crate) fn watch(watcher: &Watcher, queue: &Queue) -> Self {
        let (stored, mut task) = (Arc::<Mutex<Stored>>::default(), JoinSet::new());
        let (shared, queue) = (stored.clone(), queue.clone());
        let selection = Selection::all(&format!("{PACKAGES_GROUP}/v1"), "PackageManifest");
        let watch = watcher.clone().follow(selection, move |change| {
            let mut stored = shared.lock();
            match change {
                Change::Listing => *stored = Stored::default(),
                Change::Listed => stored.is_listed = true,
                Change::NotServed => stored.failure = Some("the cluster does not serve them".to_owned()),
                Change::Failing(cause) => stored.failure = cause,
                Change::Gone(object) => drop(stored.stamps.remove(object.text("/metadata/name"))),
                Change::Put(object) => {
                    let Some(stamp) = object.annotation(STAMP_ANNOTATION) else { return };
                    let held = (stamp.to_owned(), object.text("/metadata/uid").to_owned());
                    if stored.stamps.insert(object.text("/metadata/name").to_owned(), held.clone())
                        == Some(held)
                    {
                        return;
                    }
                }
            }
            queue.add("");
        });
        task.spawn(async { match watch.await {} });
        Self { stored, _watch: task }
    }
}

pub(crate) async fn reconcile(context: Arc<Context>, _: String) -> Result<Next, ApiError> {
    let outcome = write(&context).await;
    let refusal = outcome.as_ref().err().filter(|error| error.is_refusal() || error.code() == Some(405));
    let cause =
        refusal.map(|error| error_chain(error)).or_else(|| context.listing.stored.lock().failure.clone());
    let crd = ObjectRef::cluster("CustomResourceDefinition", &format!("packagemanifests.{PACKAGES_GROUP}"));
    let remedy = format!(
        "Run `boatswain install` with `operators` among its `--components`. If the APIService v1.{PACKAGES_GROUP} leads to a packageserver, delete both."
    );
    let blocker = cause.map(|it| {
        Blocker::new(Reason::CrdMissing, crd.clone(), format!("Packages cannot be listed: {it}."), remedy)
    });
    context.runtime.report_on_lease(&crd, blocker);
    outcome.map(|()| Next::OnChange)
}

async fn write(context: &Context) -> Result<(), ApiError> {
    let mut sources = context.sources.list();
    let stored = {
        let stored = context.listing.stored.lock();
        (stored.is_listed && stored.failure.is_none()).then(|| stored.stamps.clone())
    };
    let Some(mut stored) = stored.filter(|_| !context.runtime.dry_run()) else { return Ok(()) };
    let is_local =
        |source: &CatalogSource| !GLOBAL_NAMESPACES.contains(&&*source.namespace().unwrap_or_default());
    sources.sort_by_key(|source| {
        (is_local(source), Reverse(source.spec.priority.unwrap_or(0)), source.name_any())
    });
    let (mut wanted, mut outdated) = (BTreeMap::new(), Vec::new());
    for source in &sources {
        // Names depend on the catalogs before, so the rest wait for this one.
        if context.shelf.is_awaited(&key_of(&**source)) {
            stored.clear();
            break;
        }
        let Some(served) = context.shelf.served(&key_of(&**source)) else { continue };
        for (package, content) in
            served.index.packages.iter().filter(|(_, content)| !content.channels.is_empty())
        {
            let long = as_name(&format!(
                "{package}.{}.{}",
                source.name_any(),
                source.namespace().unwrap_or_default()
            ));
            let name = Some(as_name(package))
                .filter(|name| !name.is_empty() && !wanted.contains_key(name))
                .unwrap_or(long);
            let manifest = manifest(&name, source, package, content);
            let stamp = manifest.annotation(STAMP_ANNOTATION).unwrap_or_default().to_owned();
            if stored.remove(&name).is_none_or(|(held, _)| held != stamp) {
                outdated.push((name.clone(), manifest.to_string()));
            }
            wanted.insert(name, stamp);
        }
    }
    let (api, wanted) = (&Api::<PackageManifest>::all(context.runtime.client()), &wanted);
    let put = |(name, text): (String, String)| async move {
        let patch = Patch::Apply(serde_json::from_str::<Value>(&text).unwrap_or_default());
        let written = api.patch_metadata(&name, &PatchParams::apply(MANAGER).force(), &patch).await;
        let uid = written.during(|| format!("write PackageManifest/{name}"))?.uid().unwrap_or_default();
        context
            .listing
            .stored
            .lock()
            .stamps
            .extend(wanted.get(&name).map(|stamp| (name.clone(), (stamp.clone(), uid))));
        Ok::<(), ApiError>(())
    };
    stream::iter(outdated).map(Ok).try_for_each_concurrent(AT_ONCE, put).await?;
    for (name, (_, uid)) in stored {
        delete_exactly(api, &name, &uid).await?;
        context.listing.stored.lock().stamps.remove(&name);
    }
    Ok(())
}

fn manifest(name: &str, source: &CatalogSource, package_name: &str, package: &Package) -> Value {
    let (catalog, namespace) = (source.name_any(), source.namespace().unwrap_or_default());
    let head = package.channels_by_preference().find_map(|(_, channel)| package.head(channel));
    let provider = head.map_or("", |offer| &offer.blurb.provider);
    let shown = if source.spec.display_name.is_empty() { &catalog } else { &source.spec.display_name };
    let mut status = json!({
        "packageName": package_name, "defaultChannel": package.default_channel, "provider": { "name": provider },
        "catalogSource": catalog, "catalogSourceNamespace": namespace,
        "catalogSourceDisplayName": shown, "catalogSourcePublisher": source.spec.publisher,
        "channels": Vec::from_iter(package.channels.iter().filter_map(|(name, it)| channel(package, name, it))),
    });
    deprecate(&mut status, package.deprecation.as_ref());
    let labels = json!({ "catalog": short(&catalog), "catalog-namespace": namespace });
    let annotations = json!({ STAMP_ANNOTATION: digest(&[&status.to_string()], 32) });
    json!({
        "apiVersion": format!("{PACKAGES_GROUP}/v1"), "kind": "PackageManifest",
        "metadata": { "name": name, "labels": labels, "annotations": annotations }, "spec": {}, "status": status,
    })
}

fn channel(package: &Package, name: &str, channel: &Channel) -> Option<Value> {
    let head = package.head(channel)?;
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    let modes = modes.map(|mode| json!({ "type": mode, "supported": head.blurb.modes.contains(mode) }));
    let entries = channel.entries.iter().filter_map(|entry| package.offers.get(&entry.name)).map(|offer| {
        let mut entry = json!({ "name": offer.name, "version": offer.version.to_string() });
        deprecate(&mut entry, offer.deprecation.as_ref());
        entry
    });
    let described = json!({
        "displayName": head.blurb.display_name, "version": head.version.to_string(), "installModes": modes,
        "provider": { "name": head.blurb.provider }, "annotations": { "description": head.blurb.summary },
    });
    let mut told = json!({ "name": name, "currentCSV": head.name, "currentCSVDesc": described, "entries": Vec::from_iter(entries) });
    deprecate(&mut told, channel.deprecation.as_ref());
    Some(told)
}

fn deprecate(object: &mut Value, message: Option<&String>) {
    message
        .into_iter()
        .for_each(|message| json::put(object, &["deprecation", "message"], message.as_str().into()));
}
