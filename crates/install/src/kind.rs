//! The kinds that an installation consists of, and how to find and delete ours among them.

use boatswain_api::{ObjectRef, balancer::names::SPEAKER, names};
use boatswain_runtime::{ApiError, ApiResultExt};
use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, Deployment},
        core::v1::{ConfigMap, Endpoints, Namespace, Service, ServiceAccount},
        policy::v1::PodDisruptionBudget,
        rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Preconditions},
};

use crate::{Change, Outcome};

/// With the managed-by label, it tells the installation from what controllers create later.
pub(crate) const NAME_LABEL: &str = "app.kubernetes.io/name";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Crd,
    Namespace,
    ServiceAccount,
    ClusterRole,
    ClusterRoleBinding,
    Role,
    RoleBinding,
    Deployment,
    DisruptionBudget,
    ConfigMap,
    Service,
    Endpoints,
}

impl Kind {
    /// Bindings come first, so that none is ever left pointing at a name that another could take.
    pub(crate) const RBAC: [Self; 4] =
        [Self::ClusterRoleBinding, Self::RoleBinding, Self::ClusterRole, Self::Role];

    pub(crate) fn resource(self) -> ApiResource {
        match self {
            Self::Crd => ApiResource::erase::<CustomResourceDefinition>(&()),
            Self::Namespace => ApiResource::erase::<Namespace>(&()),
            Self::ServiceAccount => ApiResource::erase::<ServiceAccount>(&()),
            Self::ClusterRole => ApiResource::erase::<ClusterRole>(&()),
            Self::ClusterRoleBinding => ApiResource::erase::<ClusterRoleBinding>(&()),
            Self::Role => ApiResource::erase::<Role>(&()),
            Self::RoleBinding => ApiResource::erase::<RoleBinding>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::DisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::Endpoints => ApiResource::erase::<Endpoints>(&()),
        }
    }

    pub(crate) fn reference(self, namespace: Option<&str>, name: &str) -> ObjectRef {
        ObjectRef {
            kind: self.resource().kind,
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        }
    }

    pub(crate) fn reference_to(self, object: &DynamicObject) -> ObjectRef {
        self.reference(object.metadata.namespace.as_deref(), &object.name_any())
    }

    pub(crate) fn api(self, client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource()),
            None => Api::all_with(client.clone(), &self.resource()),
        }
    }

    pub(crate) async fn get(
        self,
        client: &Client,
        object: &ObjectRef,
    ) -> Result<Option<DynamicObject>, ApiError> {
        self.api(client, object.namespace.as_deref())
            .get_opt(&object.name)
            .await
            .during(|| format!("read {object}"))
    }

    /// The objects of this kind that an install made, in any namespace.
    pub(crate) async fn installed(self, client: &Client) -> Result<Vec<DynamicObject>, ApiError> {
        let labels = format!("{NAME_LABEL}={}", names::PROGRAM);
        let listed = self.api(client, None).list(&ListParams::default().labels(&labels)).await;
        Ok(listed
            .during(|| format!("list {}", self.resource().plural))?
            .into_iter()
            .filter(is_ours)
            .collect())
    }

    /// Deletes an object that the controller no longer needs, unless Windows Nodes or speakers still do.
    pub(crate) async fn retire(self, client: &Client, object: &DynamicObject) -> Result<Change, ApiError> {
        let has_subjects = object.data.pointer("/subjects/0").is_some();
        if self == Self::ClusterRoleBinding && object.name_any() == names::PROXIER_BINDING && has_subjects {
            return Ok(Change::left(self.reference_to(object), "kube-proxy on the Windows Nodes needs it"));
        }
        if object.name_any() == SPEAKER && speakers_exist(client).await? {
            return Ok(Change::left(
                self.reference_to(object),
                "the speakers need it until the MetalLB object is deleted",
            ));
        }
        self.delete(client, object).await
    }

    /// Deletes this very object, and no successor of its name.
    pub(crate) async fn delete(self, client: &Client, object: &DynamicObject) -> Result<Change, ApiError> {
        let reference = self.reference_to(object);
        let preconditions = Some(Preconditions { uid: object.uid(), resource_version: None });
        let params = DeleteParams { preconditions, ..DeleteParams::background() };
        let deleted =
            self.api(client, reference.namespace.as_deref()).delete_opt(&reference.name, &params).await;
        deleted.during(|| format!("delete {reference}"))?;
        Ok(Change::new(reference, Outcome::Deleted))
    }
}

async fn speakers_exist(client: &Client) -> Result<bool, ApiError> {
    let named = ListParams::default().fields(&format!("metadata.name={SPEAKER}"));
    let listed = Api::<DaemonSet>::all(client.clone()).list_metadata(&named).await;
    Ok(!listed.during(|| "look for the speakers".to_owned())?.items.is_empty())
}

/// Helm puts its own name in the managed-by label. What our chart has it leave behind is ours all the same.
pub(crate) fn is_ours(object: &DynamicObject) -> bool {
    let says = |label| object.labels().get(label).is_some_and(|value| value == names::PROGRAM);
    says(names::MANAGED_BY_LABEL)
        || says(NAME_LABEL) && object.annotations().contains_key("helm.sh/resource-policy")
}

/// Whether the CRD of this name is there, and an install made it.
pub(crate) async fn has_our_crd(client: &Client, name: &str) -> Result<bool, ApiError> {
    Ok(Kind::Crd.get(client, &Kind::Crd.reference(None, name)).await?.is_some_and(|crd| is_ours(&crd)))
}
