//! Carries out one action. Each write but a creation is refused unless its object is as it was planned from.

use boatswain_api::network::{HostSubnet, names};
use boatswain_runtime::{ApiError, ApiResultExt};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Node, apimachinery::pkg::apis::meta::v1::Time};
use kube::{
    Api, Client,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    core::TypeMeta,
};
use serde_json::{Map, Value, json};

use crate::plan::Action;

pub(super) struct Task {
    pub name: String,
    pub action: Action,
    /// The UID and version of the HostSubnet, if there is one.
    pub subnet: Option<Preconditions>,
    pub node_version: Option<String>,
}

pub(super) enum Done {
    Subnet(Box<HostSubnet>),
    Node(Box<Node>),
    Deleted,
    /// The cache is behind, so nothing was written.
    Nothing,
}

impl Task {
    pub(super) async fn run(&self, client: Client) -> Result<Done, ApiError> {
        self.attempt(client).await.during(|| self.action.describe(&self.name))
    }

    async fn attempt(&self, client: Client) -> Result<Done, kube::Error> {
        let (subnets, nodes) = (Api::<HostSubnet>::all(client.clone()), Api::<Node>::all(client));
        let name = &self.name;
        match &self.action {
            Action::Hold(_) | Action::Release if nodes.get_opt(name).await?.is_some() => Ok(Done::Nothing),
            Action::Publish { .. } | Action::DeclareRoute if self.node_version.is_none() => Ok(Done::Nothing),
            Action::Create { draft, .. } => {
                let new = HostSubnet { types: Some(TypeMeta::resource::<HostSubnet>()), ..*draft.clone() };
                // A request must not be deleted for a successor that a policy refuses. Its name is still taken.
                if self.subnet.is_some() {
                    match subnets.create(&PostParams { dry_run: true, ..PostParams::default() }, &new).await {
                        Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => {}
                        trial => drop(trial?),
                    }
                }
                self.delete(&subnets).await?;
                Ok(Done::Subnet(Box::new(subnets.create(&PostParams::default(), &new).await?)))
            }
            Action::Confirm => self.edit(&subnets, json!({ names::ASSIGN_ANNOTATION: null }), None).await,
            Action::Bind { uid, host_ip } => {
                let annotations = json!({ names::NODE_UID_ANNOTATION: uid, names::RELEASE_ANNOTATION: null });
                self.edit(&subnets, annotations, host_ip.map(|address| ("hostIP", json!(address)))).await
            }
            Action::Hold(end) => self.edit(&subnets, json!({ names::RELEASE_ANNOTATION: end }), None).await,
            Action::Release => self.delete(&subnets).await.map(|()| Done::Deleted),
            Action::Publish { subnet, as_pod_cidr, as_overlay } => {
                let subnet = subnet.to_string();
                let annotations =
                    if *as_overlay { json!({ names::OVERLAY_ANNOTATION: subnet }) } else { json!({}) };
                let spec = as_pod_cidr.then(|| ("spec", json!({ "podCIDR": subnet, "podCIDRs": [subnet] })));
                let patch = Patch::Merge(patch(self.node_version.as_ref(), annotations, spec));
                Ok(Done::Node(Box::new(nodes.patch(name, &PatchParams::default(), &patch).await?)))
            }
            Action::DeclareRoute => {
                let condition = json!({
                    "type": "NetworkUnavailable",
                    "status": "False",
                    "reason": "RouteCreated",
                    "message": "The Node has its HostSubnet.",
                    "lastTransitionTime": Time(Timestamp::now()),
                });
                let status = Some(("status", json!({ "conditions": [condition] })));
                let patch = Patch::Strategic(patch(self.node_version.as_ref(), json!({}), status));
                Ok(Done::Node(Box::new(nodes.patch_status(name, &PatchParams::default(), &patch).await?)))
            }
        }
    }

    async fn edit(
        &self,
        subnets: &Api<HostSubnet>,
        annotations: Value,
        field: Option<(&str, Value)>,
    ) -> Result<Done, kube::Error> {
        let Some(known) = &self.subnet else { return Ok(Done::Nothing) };
        let patch = Patch::Merge(patch(known.resource_version.as_ref(), annotations, field));
        Ok(Done::Subnet(Box::new(subnets.patch(&self.name, &PatchParams::default(), &patch).await?)))
    }

    /// Deletes the HostSubnet that was planned from, if there was one.
    async fn delete(&self, subnets: &Api<HostSubnet>) -> Result<(), kube::Error> {
        if self.subnet.is_none() {
            return Ok(());
        }
        let params = DeleteParams { preconditions: self.subnet.clone(), ..DeleteParams::default() };
        subnets.delete_opt(&self.name, &params).await.map(drop)
    }
}

fn patch(version: Option<&String>, annotations: Value, field: Option<(&str, Value)>) -> Value {
    let metadata = ("metadata", json!({ "resourceVersion": version, "annotations": annotations }));
    let fields = [metadata].into_iter().chain(field).map(|(name, value)| (name.to_owned(), value));
    Value::Object(Map::from_iter(fields))
}
