//! Reads a live cluster, with the user's own rights. A kind that cannot be listed is noted, and stops no other.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use boatswain_api::{ObjectRef, operators::names::COPIED_LABEL, text::error_chain};
use boatswain_runtime::{ApiError, ApiResultExt};
use futures::{StreamExt, future::join_all, stream};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{ListParams, LogParams},
    client::Body,
    core::Request,
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Coverage, Intake, Parsed};
use crate::{
    Target,
    kinds::{CSR, CSV, KINDS},
    logs::{Digest, LogId},
    snapshot::{Access, NAMED},
};

const PAGE_SIZE: u32 = 500;
/// What is being explained may be a webhook or an aggregated API that hangs.
const PATIENCE: Duration = Duration::from_secs(60);
const LOG_PATIENCE: Duration = Duration::from_secs(5);
const MAX_LOGS: usize = 24;
const LOG_LINES: i64 = 400;
const LOG_BYTES: i64 = 16 << 20;

/// One list.
#[derive(Clone, Default)]
pub(crate) struct Listed {
    pub(crate) kind: String,
    pub(crate) api_version: String,
    pub(crate) plural: String,
    pub(crate) is_namespaced: bool,
    pub(crate) namespace: String,
    pub(crate) name: String,
    fields: &'static str,
}

/// Which events are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Events {
    All,
    /// Warnings, and whatever concerns a Node.
    Telling,
}

/// The lists that an explanation rests on.
pub(crate) fn lists(events: Events) -> Vec<Listed> {
    let mut lists = Vec::new();
    for kind in KINDS.iter().filter(|kind| kind.is_read) {
        let (api_version, plural, is_namespaced) =
            (kind.api_version.to_owned(), kind.plural(), kind.is_namespaced);
        let whole =
            Listed { kind: kind.name.to_owned(), api_version, plural, is_namespaced, ..Listed::default() };
        let named = NAMED.iter().filter(|(name, ..)| *name == kind.name);
        lists.extend(named.map(|(_, namespace, name)| Listed {
            namespace: (*namespace).into(),
            name: (*name).into(),
            ..whole.clone()
        }));
        match kind.name {
            "ConfigMap" | "Lease" => {}
            "Event" if events == Events::Telling => {
                let telling = ["type=Warning", "type=Normal,involvedObject.kind=Node"];
                lists.extend(telling.map(|fields| Listed { fields, ..whole.clone() }));
            }
            _ => lists.push(whole),
        }
    }
    lists
}

/// The API server's clock, since a laptop's may be off by more than a Lease lasts.
pub(crate) async fn cluster_time(client: &Client) -> Result<Timestamp, ApiError> {
    let mut request = http::Request::new(Body::empty());
    *request.uri_mut() = http::Uri::from_static("/version");
    let response = client.send(request).await.during(|| "reach the API server".to_owned())?;
    let date = response.headers().get(http::header::DATE);
    Ok(date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()).unwrap_or_else(Timestamp::now))
}

pub(super) async fn read(client: &Client, target: Option<&Target>) -> Result<Intake, ApiError> {
    // The time comes first, so that a slow read cannot make anything look overdue.
    let (now, mut lists) = (cluster_time(client).await?, lists(Events::Telling));
    if let Some(Target::Other(object)) = target.filter(|target| !target.is_always_read()) {
        lists.extend(discover(client, object).await);
    }
    let intake = Mutex::new(Intake { now: Some(now), ..Intake::default() });
    let take = |list: &Listed, json: &str| intake.lock().add(Parsed::of(&list.kind, json, now));
    let (coverage, problems) = read_all(client, &lists, &take).await?;
    Ok(Intake { coverage, problems, ..intake.into_inner() })
}

/// All events, or those of one namespace.
pub(crate) async fn events(client: &Client, namespace: Option<&str>) -> Result<Intake, ApiError> {
    let now = cluster_time(client).await?;
    let intake = Mutex::new(Intake::default());
    let take = |_: &Listed, json: &str| intake.lock().add(Parsed::of("Event", json, now));
    let within = |namespace: &str| Listed {
        api_version: "v1".into(),
        plural: "events".into(),
        namespace: namespace.into(),
        ..Listed::default()
    };
    match pages(client, &within(namespace.unwrap_or_default()), &take).await {
        Err(error) if error.code() == Some(403) && namespace.is_none() => {
            pages(client, &within(client.default_namespace()), &take).await?;
            intake.lock().problems.push(format!(
                "You may list only the events of the namespace {}.",
                client.default_namespace()
            ));
        }
        outcome => outcome?,
    }
    Ok(intake.into_inner())
}

/// What is told of each object of a list.
pub(crate) type Sink<'a> = &'a (dyn Fn(&Listed, &str) + Sync);

/// Returns how far each list could be read, and what failed for another cause than a lack of rights.
pub(crate) async fn read_all(
    client: &Client,
    lists: &[Listed],
    sink: Sink<'_>,
) -> Result<(Coverage, Vec<String>), ApiError> {
    let (mut coverage, mut problems) = (Coverage::default(), Vec::new());
    let one = async |list: &Listed| {
        let outcome = pages(client, list, sink).await;
        let own = Listed { namespace: client.default_namespace().to_owned(), ..list.clone() };
        let is_hidden = list.is_namespaced
            && list.namespace.is_empty()
            && outcome.as_ref().is_err_and(|it| it.code() == Some(403));
        let has_own = is_hidden && pages(client, &own, sink).await.is_ok();
        (outcome, has_own)
    };
    // CSRs come before Hosts and Machines, so that whichever vouches for one is never missed.
    let (first, others): (Vec<&Listed>, _) = lists.iter().partition(|list| list.kind == CSR);
    for wave in [first, others] {
        for (list, (outcome, has_own)) in wave.iter().zip(join_all(wave.iter().map(|list| one(list))).await) {
            let access = match outcome {
                Ok(()) => Access::Listed,
                Err(error) if error.code() == Some(401) => return Err(error),
                Err(error) if error.code() == Some(404) => Access::NotServed,
                Err(error) => {
                    problems.extend((error.code() != Some(403)).then(|| format!("{}.", error_chain(&error))));
                    Access::Unread
                }
            };
            coverage.set(&list.kind, &list.namespace, &list.name, access);
            if has_own {
                coverage.set(&list.kind, client.default_namespace(), &list.name, Access::Listed);
            }
        }
    }
    problems.dedup();
    Ok((coverage, problems))
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Option<Place>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Place {
    #[serde(rename = "continue")]
    next: Option<String>,
}

async fn pages(client: &Client, list: &Listed, sink: Sink<'_>) -> Result<(), ApiError> {
    let root = if list.api_version.contains('/') { "apis" } else { "api" };
    let place =
        if list.namespace.is_empty() { String::new() } else { format!("namespaces/{}/", list.namespace) };
    let request = Request::new(format!("/{root}/{}/{place}{}", list.api_version, list.plural));
    let fields =
        if list.name.is_empty() { list.fields.to_owned() } else { format!("metadata.name={}", list.name) };
    let mut params = ListParams::default().limit(PAGE_SIZE).fields(&fields);
    params.label_selector = (list.kind == CSV).then(|| format!("!{COPIED_LABEL}"));
    let all = async {
        loop {
            let text = client.request_text(request.list(&params).map_err(kube::Error::BuildRequest)?);
            let text = tokio::time::timeout(PATIENCE, text)
                .await
                .map_err(|late| kube::Error::Service(late.into()))??;
            let page: Page<'_> = serde_json::from_str(&text).map_err(kube::Error::SerdeError)?;
            page.items.into_iter().flatten().for_each(|item| sink(list, item.get()));
            params.continue_token =
                page.metadata.and_then(|place| place.next).filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok::<(), kube::Error>(());
            }
        }
    };
    all.await.during(|| format!("list {}", list.plural))
}

/// The list that holds `object`, whose kind is as a person typed it. A group that does not answer is passed over.
async fn discover(client: &Client, object: &ObjectRef) -> Option<Listed> {
    let typed = object.kind.to_lowercase();
    let (word, group) = typed.split_once('.').unwrap_or((&typed, ""));
    let groups =
        client.list_api_groups().await.ok()?.groups.into_iter().filter(|it| it.name.starts_with(group));
    let versions = groups.filter_map(|group| Some(group.preferred_version?.group_version));
    let others = join_all(versions.map(async |it| {
        tokio::time::timeout(LOG_PATIENCE, client.list_api_group_resources(&it)).await.ok()?.ok()
    }));
    let core = client.list_core_api_resources("v1").await.ok().filter(|_| group.is_empty());
    core.into_iter().chain(others.await.into_iter().flatten()).find_map(|served| {
        let kind = served.resources.into_iter().filter(|it| !it.name.contains('/')).find(|it| {
            it.kind.eq_ignore_ascii_case(word)
                || it.name == word
                || it.short_names.iter().flatten().any(|it| it == word)
        })?;
        let (api_version, name) = (served.group_version, object.name.clone());
        Some(Listed {
            kind: kind.kind,
            api_version,
            plural: kind.name,
            is_namespaced: kind.namespaced,
            name,
            ..Listed::default()
        })
    })
}

/// The last lines of a container, or of the one before it.
pub(crate) async fn log(
    client: &Client,
    pod: &ObjectRef,
    container: &str,
    lines: i64,
    previous: bool,
) -> Result<Vec<u8>, String> {
    let container = Some(container.to_owned()).filter(|name| !name.is_empty());
    let params = LogParams {
        container,
        previous,
        tail_lines: Some(lines),
        limit_bytes: Some(LOG_BYTES),
        timestamps: true,
        ..LogParams::default()
    };
    let api = Api::<Pod>::namespaced(client.clone(), pod.namespace.as_deref().unwrap_or_default());
    let read = async {
        let mut bytes = Vec::new();
        let mut stream =
            Box::pin(api.log_stream(&pod.name, &params).await.map_err(|error| error_chain(&error))?);
        futures::AsyncReadExt::read_to_end(&mut stream, &mut bytes)
            .await
            .map_err(|error| error.to_string())?;
        Ok(bytes)
    };
    let patience = LOG_PATIENCE * if lines > LOG_LINES { 6 } else { 1 };
    tokio::time::timeout(patience, read).await.map_err(|_| "its kubelet does not answer".to_owned())?
}

pub(super) async fn logs(client: &Client, wanted: BTreeSet<LogId>) -> BTreeMap<LogId, Digest> {
    let one = async |id: LogId| {
        let read = |previous| log(client, &id.0, &id.1, LOG_LINES, previous);
        let ((earlier, present), mut digest) = (tokio::join!(read(true), read(false)), Digest::default());
        // A kubelet answers with these words, and no error, when the runtime has let go of the container.
        let texts =
            [earlier, present].into_iter().flatten().filter(|text| !text.starts_with(b"unable to retrieve"));
        texts.for_each(|text| digest.read(&mut text.as_slice()));
        (id, digest)
    };
    let pods = wanted.into_iter().filter(|(object, _)| object.kind == "Pod").take(MAX_LOGS);
    stream::iter(pods).map(one).buffer_unordered(MAX_LOGS).collect().await
}
