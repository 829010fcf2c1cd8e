//! What must hold before a CRD that exists is changed: no stored object becomes unreadable or invalid.

use boatswain_api::{Blocker, Reason, releases::names::APPLIER_LABEL, text::error_chain};
use boatswain_catalog::parse_version;
use boatswain_manifests::{
    Manifest,
    json::{self, Lookup},
};
use boatswain_runtime::{ApiError, ApiResultExt};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use serde_json::Value;

use super::{Done, Owner, schema::Validator};
use crate::{context::Context, layout::ORIGIN_ANNOTATION};

/// The versions that a CRD has only because a later version of its operator stored objects in them.
const RETAINED_ANNOTATION: &str = "boatswain.dev/retained-versions";
const PAGE_SIZE: u32 = 200;

/// Whether `one` comes from a later version of the same package than `other`.
fn is_later(one: &Value, other: &Value) -> bool {
    let origin = |crd: &Value| {
        let (package, version) = crd.annotation(ORIGIN_ANNOTATION)?.split_once(' ')?;
        Some((package.to_owned(), parse_version(version)?))
    };
    origin(one).zip(origin(other)).is_some_and(|(one, other)| one.0 == other.0 && one.1 > other.1)
}

pub(super) fn is_newer(manifest: &Manifest, live: &Value) -> bool {
    is_later(&manifest.value(), live)
}

fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    crd.items("/spec/versions").iter().find(|version| version.text("/name") == name)
}

fn served<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    version(crd, name).filter(|version| version.get("served") == Some(&Value::Bool(true)))
}

fn served_names(crd: &Value) -> impl Iterator<Item = &str> {
    crd.items("/spec/versions").iter().map(|it| it.text("/name")).filter(|name| served(crd, name).is_some())
}

/// The versions that `live` serves, and `manifest` does not.
pub(super) fn withdrawn<'a>(manifest: &Manifest, live: &'a Value) -> Vec<&'a str> {
    let wanted = manifest.value();
    served_names(live).filter(|name| served(&wanted, name).is_none()).collect()
}

pub(super) fn serves(live: &Value, versions: &[String]) -> bool {
    versions.iter().all(|name| served(live, name).is_some())
}

fn dropped<'a>(wanted: &Value, live: &'a Value) -> Vec<&'a str> {
    let stored = live.items("/status/storedVersions").iter().filter_map(Value::as_str);
    stored.filter(|name| version(wanted, name).is_none()).collect()
}

fn retained_in(crd: &Value) -> impl Iterator<Item = &str> {
    crd.annotation(RETAINED_ANNOTATION).into_iter().flat_map(|names| names.split(','))
}

fn storage(crd: &Value) -> &str {
    let mut versions = crd.items("/spec/versions").iter();
    versions
        .find(|version| version.get("storage") == Some(&Value::Bool(true)))
        .map_or("", |version| version.text("/name"))
}

/// Whether `live` is what an earlier installation of the same package left.
pub(super) fn is_of_same_package(manifest: &Manifest, live: &Value) -> bool {
    let package = |crd: &Value| Some(crd.annotation(ORIGIN_ANNOTATION)?.split_once(' ')?.0.to_owned());
    package(live).is_some_and(|held| Some(held) == package(&manifest.value()))
}

/// `manifest` until the new pods serve, if that is another. What works today must not come to depend on them: objects
/// are still stored in the version that they were, and converted by the Service that did.
pub(super) fn interim(manifest: &Manifest, live: &Value) -> Option<Manifest> {
    let (mut wanted, stored) = (manifest.value(), storage(live));
    let service = |crd: &Value, field: &str| {
        crd.pointer(&format!("/spec/conversion/webhook/clientConfig/service/{field}")).cloned()
    };
    let differs = |field: &str| service(live, field) != service(&wanted, field);
    let is_moved = !differs("namespace") && (differs("name") || differs("port"));
    // With one version nothing was converted, and the new pods must not see unconverted objects.
    let is_introduced = service(live, "name").is_none() && differs("name") && served_names(live).count() > 1;
    let is_stored_anew = storage(&wanted) != stored && version(&wanted, stored).is_some();
    if (is_moved || is_introduced) && Owner::named_by(live).is_some() {
        json::put(&mut wanted, &["spec", "conversion"], live.pointer("/spec/conversion")?.clone());
    } else if !is_stored_anew {
        return None;
    }
    for version in wanted.pointer_mut("/spec/versions")?.as_array_mut()?.iter_mut().filter(|_| is_stored_anew)
    {
        json::put(version, &["storage"], (version.text("/name") == stored).into());
    }
    Manifest::new(&manifest.origin, wanted).ok()
}

/// `manifest` as it is to be applied over `live`. Unless the bundle brings the CRD, it holds only our additions.
pub(super) fn fitted(manifest: &Manifest, is_brought: bool, live: &Value) -> Manifest {
    let mut wanted = manifest.value();
    if !is_brought {
        let (conversion, mut spec) =
            (json::take(&mut wanted, "/spec", "conversion"), live.get("spec").cloned().unwrap_or_default());
        conversion.into_iter().for_each(|conversion| json::put(&mut spec, &["conversion"], conversion));
        json::put(&mut wanted, &["spec"], spec);
        for field in ["labels", "annotations"] {
            let held =
                live.pointer(&format!("/metadata/{field}")).and_then(Value::as_object).into_iter().flatten();
            for (key, value) in held.filter(|(key, _)| *key != APPLIER_LABEL) {
                if wanted.pointer(&format!("/metadata/{field}")).and_then(|own| own.get(key)).is_none() {
                    json::put(&mut wanted, &["metadata", field, key], value.clone());
                }
            }
        }
    }
    let (is_going_back, mut retained) = (is_later(live, &wanted), dropped(&wanted, live));
    retained.retain(|name| is_going_back || retained_in(live).any(|it| it == *name));
    if !retained.is_empty() {
        json::put(&mut wanted, &["metadata", "annotations", RETAINED_ANNOTATION], retained.join(",").into());
        for mut kept in retained.iter().filter_map(|name| version(live, name)).cloned() {
            ["served", "storage"].iter().for_each(|field| json::put(&mut kept, &[field], false.into()));
            wanted
                .pointer_mut("/spec/versions")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|it| it.push(kept.clone()));
        }
    }
    Manifest::new(&manifest.origin, wanted).unwrap_or_else(|_| manifest.clone())
}

/// Passes with a warning where a webhook converts the objects, and may thus make them fit.
pub(super) async fn check(
    context: &Context,
    manifest: &Manifest,
    live: &Value,
) -> Result<Option<String>, Done> {
    let (wanted, id) = (manifest.value(), &manifest.id);
    let refuse = |message: String, remedy: String| {
        Done::Blocked(Blocker::new(Reason::CrdChangeUnsafe, id.reference(), message, remedy), None)
    };
    if let Some(name) = dropped(&wanted, live).first() {
        return Err(refuse(
            format!("{id} would lose its version {name}, in which objects may still be stored."),
            format!(
                "Write each object once, with `kubectl get {} -A -o json | kubectl replace -f -`, and then take {name} out of the CRD's status.storedVersions.",
                id.name
            ),
        ));
    }
    let unlisted = |error: &ApiError| {
        let message = format!("The objects of {id} cannot be checked: {}.", error_chain(error));
        let blocker = Blocker::new(
            Reason::ApplyFailed,
            id.reference(),
            message,
            "Check the API server. It is tried again.",
        );
        Done::Blocked(blocker, Some(std::time::Duration::ZERO))
    };
    // An earlier version's webhook, or none, cannot convert what a later one has stored.
    if let Some(name) = retained_in(&wanted).find(|name| served(live, name).is_some())
        && live.text("/spec/conversion/strategy") == "Webhook"
    {
        let listed = objects(context, live, name).list_metadata(&ListParams::default().limit(1)).await;
        if !listed.during(|| format!("list {}", id.name)).map_err(|error| unlisted(&error))?.items.is_empty()
        {
            let message = format!(
                "Objects of {id} may be stored as {name}, which this earlier version cannot convert."
            );
            return Err(refuse(
                message,
                "Save and delete those objects, or go on to a later version instead.".to_owned(),
            ));
        }
    }
    let is_converted = wanted.text("/spec/conversion/strategy") == "Webhook";
    for new in wanted.items("/spec/versions") {
        let (name, pointer) = (new.text("/name"), "/schema/openAPIV3Schema");
        let schemas = served(live, name)
            .and_then(|old| old.pointer(pointer).zip(served(&wanted, name)?.pointer(pointer)));
        let Some((old, new)) = schemas.filter(|(old, new)| old != new) else { continue };
        let message = match first_misfit(context, live, name, (old, new)).await {
            Ok(None) => continue,
            Ok(Some(misfit)) => format!("The new schema of {id} would refuse {misfit}."),
            // A version whose webhook is broken must not keep out the one that mends it.
            Err(error) if is_converted && error_chain(&error).contains("conversion webhook") => {
                format!("The objects of {id} cannot be checked: {}.", error_chain(&error))
            }
            Err(error) => return Err(unlisted(&error)),
        };
        let remedy = "Correct or delete that object. It is checked again.";
        return if is_converted { Ok(Some(message)) } else { Err(refuse(message, remedy.to_owned())) };
    }
    Ok(None)
}

fn objects(context: &Context, crd: &Value, version: &str) -> Api<DynamicObject> {
    let kind = GroupVersionKind::gvk(crd.text("/spec/group"), version, crd.text("/spec/names/kind"));
    Api::all_with(
        context.runtime.client(),
        &ApiResource::from_gvk_with_plural(&kind, crd.text("/spec/names/plural")),
    )
}

/// What the old schema refuses too is no doing of the new one.
async fn first_misfit(
    context: &Context,
    crd: &Value,
    version: &str,
    (old, new): (&Value, &Value),
) -> Result<Option<String>, ApiError> {
    let api = objects(context, crd, version);
    let (mut params, mut validator) = (ListParams::default().limit(PAGE_SIZE), Validator::default());
    loop {
        let page = api.list(&params).await.during(|| format!("list {}", crd.text("/metadata/name")))?;
        for object in &page.items {
            let whole = serde_json::json!(object);
            let known = validator.flaws(old, &whole);
            if let Some(flaw) = validator.flaws(new, &whole).into_iter().find(|flaw| !known.contains(flaw)) {
                let place = object.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
                return Ok(Some(format!(
                    "{}/{place}{}, whose {flaw}",
                    crd.text("/spec/names/kind"),
                    object.name_any()
                )));
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(origin: &str, versions: &[&str]) -> Value {
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": { "name": "a", "annotations": { ORIGIN_ANNOTATION: origin } },
            "spec": { "versions": Vec::from_iter(versions.iter().map(|name| json!({ "name": name, "served": true }))) },
            "status": { "storedVersions": versions },
        })
    }

    #[test]
    fn only_going_back_keeps_the_stored_versions_that_a_crd_lacks() {
        let over = |origin, live: &Value| {
            fitted(&Manifest::new("a", crd(origin, &["v1"])).unwrap(), true, live).value()
        };
        let live = crd("a 2.0.0", &["v1", "v2"]);
        assert_eq!(dropped(&over("a 3.0.0", &live), &live), ["v2"]);
        let mut back = over("a 1.0.0", &live);
        assert_eq!(back["spec"]["versions"][1], json!({ "name": "v2", "served": false, "storage": false }));
        let expected = back.clone();
        back["status"] = live["status"].clone();
        assert_eq!(over("a 1.0.0", &back), expected);
    }
}
