//! From a package's name to a stored Subscription, with the namespace and the group that it needs.

use boatswain_api::{
    ObjectRef,
    operators::{
        OperatorGroup, PackageManifestStatus, Subscription, SubscriptionSpec, names::RANGE_ANNOTATION,
    },
};
use boatswain_catalog::Range;
use boatswain_manifests::json::Lookup;
use boatswain_runtime::{ApiResultExt, RequestError};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams, TypeMeta},
};
use serde_json::{Value, json};

use super::lookup::{all, find, head, offered};
use crate::Targets;

/// What a person says of a Subscription. What they leave out stays as it is stored, or is the package's default.
#[derive(Debug)]
pub struct Wish {
    /// The package.
    pub package: String,
    /// Its namespace. Without one, it goes where it is already, or into one of its own name.
    pub namespace: Option<String>,
    /// The channel to follow.
    pub channel: Option<String>,
    /// The versions to pin it to. `x` lifts a pin.
    pub version: Option<Range>,
    /// The CatalogSource, as `NAME` or `NAMESPACE/NAME`.
    pub catalog: Option<String>,
    /// The namespaces to serve.
    pub targets: Vec<String>,
}

/// A Subscription that is yet to be stored.
pub struct Draft {
    /// As it would be, with a UID if it exists.
    pub subscription: Subscription,
    /// Those of its group, if one has to be made.
    pub targets: Targets,
    names_targets: bool,
}

impl Wish {
    /// Only reads.
    pub async fn draft(&self, client: &Client) -> Result<Draft, RequestError> {
        let stored = find(client, self.namespace.as_deref(), &self.package).await?;
        let mut subscription = stored.as_deref().cloned().unwrap_or_else(|| self.blank());
        let namespace = subscription.namespace().unwrap_or_default();
        let present = stored.as_ref().map(|it| format!("{}/{}", it.spec.source_namespace, it.spec.source));
        let wanted = self.catalog.clone().or(present);
        let is_meant = |it: &PackageManifestStatus| {
            let names =
                [it.catalog_source.clone(), format!("{}/{}", it.catalog_source_namespace, it.catalog_source)];
            it.package_name == self.package && wanted.as_ref().is_none_or(|wanted| names.contains(wanted))
        };
        let listed = offered(client, Some(&namespace)).await?.into_iter().find(is_meant);
        let source = listed.as_ref().map(|it| (&*it.catalog_source_namespace, &*it.catalog_source));
        // A catalog that is named in full may not have been read yet.
        let (home, name) = source.or_else(|| wanted.as_ref()?.split_once('/')).ok_or_else(|| {
            format!(
                "no catalog that serves {namespace} lists {}; `boatswain operator search` shows what they do",
                self.package
            )
        })?;
        let spec = &mut subscription.spec;
        (spec.source_namespace, spec.source) = (home.to_owned(), name.to_owned());
        let usual = listed.as_ref().filter(|_| stored.is_none()).map(|it| it.default_channel.clone());
        if let Some(channel) = self.channel.as_deref().map(|it| it.trim().to_owned()).or(usual) {
            spec.channel = channel;
        }
        let targets =
            self.targets_for(&listed.map(|it| head(&it, &spec.channel)).unwrap_or_default(), &namespace);
        let annotations = subscription.annotations_mut();
        match self.version.as_ref().map(Range::to_string) {
            Some(range) if ["x", "*"].contains(&&*range) => drop(annotations.remove(RANGE_ANNOTATION)),
            range => annotations.extend(range.map(|range| (RANGE_ANNOTATION.to_owned(), range))),
        }
        Ok(Draft { subscription, targets, names_targets: !self.targets.is_empty() })
    }

    fn blank(&self) -> Subscription {
        let own_name = self.package.to_lowercase().replace(['.', '_'], "-");
        let spec = SubscriptionSpec { name: self.package.clone(), ..Default::default() };
        let mut subscription = Subscription::new(&own_name, spec);
        subscription.metadata.namespace = Some(self.namespace.clone().unwrap_or(own_name));
        subscription
    }

    /// Unless some are named: all, or its own if the `head` of its channel cannot serve all.
    fn targets_for(&self, head: &Value, own: &str) -> Targets {
        let supports = |mode: &str| {
            let is_it =
                |it: &Value| it.text("/type") == mode && it.get("supported") == Some(&Value::Bool(true));
            head.items("/installModes").iter().any(is_it)
        };
        let keeps_to_itself =
            self.targets.is_empty() && !supports("AllNamespaces") && supports("OwnNamespace");
        Targets::of(self.targets.iter().map(String::as_str).chain(keeps_to_itself.then_some(own)))
    }
}

impl Draft {
    /// Stores it, and calls `tell` with a sentence for each thing that had to be made first.
    pub async fn store(&self, client: &Client, tell: impl Fn(String)) -> Result<Subscription, RequestError> {
        let subscription = &self.subscription;
        let (namespace, subject) =
            (subscription.namespace().unwrap_or_default(), ObjectRef::of(subscription));
        let targets_of =
            |group: &OperatorGroup| Targets::of(group.spec.target_namespaces.iter().map(String::as_str));
        match all::<OperatorGroup>(client, Some(&namespace)).await?.first() {
            None => self.make_room(client, &namespace, tell).await?,
            Some(group) if self.names_targets && targets_of(group) != self.targets => {
                return Err(RequestError::Refused(format!(
                    "{} sets other targets for all of {namespace}; edit it, or give another -n",
                    ObjectRef::of(&**group)
                )));
            }
            Some(_) => {}
        }
        let api = Api::<Subscription>::namespaced(client.clone(), &namespace);
        let stored = match subscription.uid() {
            None => api.create(&PostParams::default(), subscription).await,
            Some(uid) => {
                let pin = json!({ RANGE_ANNOTATION: subscription.annotations().get(RANGE_ANNOTATION) });
                let spec = SubscriptionSpec { config: None, ..subscription.spec.clone() };
                let patch = json!({ "metadata": { "uid": uid, "annotations": pin }, "spec": spec });
                api.patch(&subject.name, &PatchParams::default(), &Patch::Merge(patch)).await
            }
        };
        Ok(stored.during(|| format!("store {subject}"))?)
    }

    /// Makes the namespace if it is missing, and its group.
    async fn make_room(
        &self,
        client: &Client,
        namespace: &str,
        tell: impl Fn(String),
    ) -> Result<(), RequestError> {
        let namespaces = Api::<Namespace>::all(client.clone());
        let metadata = ObjectMeta { name: Some(namespace.to_owned()), ..ObjectMeta::default() };
        if namespaces.get_metadata_opt(namespace).await.is_ok_and(|found| found.is_none()) {
            let new = Namespace { metadata: metadata.clone(), ..Namespace::default() };
            let created = namespaces.create(&PostParams::default(), &new).await;
            created.during(|| format!("create the namespace {namespace}"))?;
            tell(format!("Created the namespace {namespace}."));
        }
        let types = Some(TypeMeta {
            api_version: OperatorGroup::api_version(&()).into_owned(),
            kind: "OperatorGroup".to_owned(),
        });
        let mut group = OperatorGroup { types, metadata, ..OperatorGroup::default() };
        let names = self.targets.names();
        group.spec.target_namespaces = names.iter().filter(|name| !name.is_empty()).cloned().collect();
        let created = Api::namespaced(client.clone(), namespace).create(&PostParams::default(), &group).await;
        created.during(|| format!("create {namespace}'s OperatorGroup"))?;
        let served =
            if self.targets == Targets::All { "all namespaces".to_owned() } else { names.join(", ") };
        tell(format!("Created an OperatorGroup for {served}."));
        Ok(())
    }
}
