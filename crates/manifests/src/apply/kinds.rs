//! Where the API server serves each kind, and requests to it for objects of any kind.

use std::{collections::HashMap, sync::Arc};

use boatswain_runtime::{ApiError, ApiResultExt};
use http::{Method, header::CONTENT_TYPE};
use kube::{Client, core::ApiResource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{ObjectId, json::Lookup};

/// A kind that is served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    /// Its names.
    pub resource: ApiResource,
    /// Whether its objects are in namespaces.
    pub is_namespaced: bool,
    /// Whether they can be listed and deleted, as stored objects can.
    pub(super) is_stored: bool,
}

impl Kind {
    /// The path of its objects in `namespace`, or of all of them.
    pub(super) fn collection(&self, namespace: &str) -> String {
        let place = if self.is_namespaced && !namespace.is_empty() {
            format!("/namespaces/{namespace}")
        } else {
            String::new()
        };
        format!("{}{place}/{}", root(&self.resource.api_version), self.resource.plural)
    }

    pub(super) fn path(&self, id: &ObjectId) -> String {
        format!("{}/{}", self.collection(&id.namespace), escaped(&id.name))
    }
}

type Served = Arc<OnceCell<Vec<Kind>>>;

/// Discovery, one API version at a time, and each asked for once.
#[derive(Clone)]
pub struct Kinds {
    client: Client,
    known: Arc<Mutex<HashMap<String, Served>>>,
}

impl Kinds {
    /// Asks nothing yet.
    pub fn new(client: Client) -> Self {
        Self { client, known: Arc::default() }
    }

    /// The client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The kind, if it was served when its API version was last asked about.
    pub async fn find(&self, api_version: &str, kind: &str) -> Result<Option<Kind>, ApiError> {
        let served = self.known.lock().entry(api_version.to_owned()).or_default().clone();
        let kinds = served.get_or_try_init(|| self.discover(api_version)).await?;
        Ok(kinds.iter().find(|served| served.resource.kind == kind).cloned())
    }

    /// The kind as it is served now, in `api_version` or else in any other version of its group.
    pub(super) async fn find_in_any_version(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Kind>, ApiError> {
        if let Some(found) = self.find(api_version, kind).await? {
            return Ok(Some(found));
        }
        let Some((group, _)) = api_version.split_once('/') else { return Ok(None) };
        for version in self.get(&format!("/apis/{group}")).await?.unwrap_or_default().items("/versions") {
            let served = self.discover(version.text("/groupVersion")).await?;
            if let Some(found) = served.into_iter().find(|served| served.resource.kind == kind) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Has the next question about this API version go to the server.
    pub fn forget(&self, api_version: &str) {
        self.known.lock().remove(api_version);
    }

    /// Every kind that is served, in one version each. Fails if any group does not answer.
    pub(super) async fn all(&self) -> Result<Vec<Kind>, ApiError> {
        let groups = self.get("/apis").await?.unwrap_or_default();
        let versions = groups.items("/groups").iter().flat_map(|group| group.items("/versions"));
        let mut all = self.discover("v1").await?;
        for version in versions {
            for kind in self.discover(version.text("/groupVersion")).await? {
                let is_same = |known: &Kind| {
                    known.resource.group == kind.resource.group && known.resource.kind == kind.resource.kind
                };
                if !all.iter().any(is_same) {
                    all.push(kind);
                }
            }
        }
        Ok(all)
    }

    async fn discover(&self, api_version: &str) -> Result<Vec<Kind>, ApiError> {
        let listed = self.get(&root(api_version)).await?.unwrap_or_default();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kinds =
            listed.items("/resources").iter().filter(|resource| !resource.text("/name").contains('/'));
        let kind = |served: &Value| Kind {
            resource: ApiResource {
                group: group.to_owned(),
                version: version.to_owned(),
                api_version: api_version.to_owned(),
                kind: served.text("/kind").to_owned(),
                plural: served.text("/name").to_owned(),
            },
            is_namespaced: served.get("namespaced") == Some(&Value::Bool(true)),
            is_stored: ["list", "delete"]
                .iter()
                .all(|verb| served.items("/verbs").iter().any(|held| held == verb)),
        };
        Ok(kinds.map(kind).collect())
    }

    /// What stands at `path`, if anything does.
    pub(super) async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        self.get_as(path).await
    }

    pub(super) async fn get_as<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ApiError> {
        match self.request(Method::GET, path, None).await.during(|| format!("read {path}")) {
            Err(error) if error.code() == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// `body` is a media type and the content.
    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<T, kube::Error> {
        let request = http::Request::builder().method(method).uri(path);
        let request = match body {
            Some((media_type, body)) => {
                request.header(CONTENT_TYPE, media_type).body(body.to_string().into_bytes())
            }
            None => request.body(Vec::new()),
        };
        self.client.request(request.map_err(kube::Error::HttpError)?).await
    }
}

pub(super) fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

/// Roles' names may hold nearly anything.
fn escaped(name: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._:".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    name.bytes().map(escape).collect()
}
