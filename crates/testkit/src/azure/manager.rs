//! What the resource manager does for every type: access, versions, pages and long-running operations.

use http::HeaderMap;
use serde_json::{Value, json};

use super::route::{Kind, Subject, group_id};
use super::store::{Operation, Resource, Store};
use super::wire::{Answer, Call, Outcome, refusal, require, same, text};
use super::{machines, network, schema, sizes};
use crate::form::encode;

/// A call, with what else its answer depends on.
pub(super) struct Ask<'a> {
    /// The stand-in's own.
    pub url: &'a str,
    pub call: &'a Call,
    pub headers: &'a HeaderMap,
    /// The code with which its operation is to fail.
    pub failure: Option<&'static str>,
}

impl Ask<'_> {
    /// Empty if it is absent.
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    fn expect_version(&self, version: &str) -> Outcome<()> {
        let given = self.call.get("api-version");
        require(
            !given.is_empty(),
            400,
            "MissingApiVersionParameter",
            "The api-version parameter is required.",
        )?;
        require(
            given == version,
            400,
            "InvalidApiVersionParameter",
            format!("The api-version must be {version}."),
        )
    }

    /// The body, once it has been checked against a definition.
    fn body(&self, definition: &str) -> Outcome<Value> {
        let is_json = self.header("content-type").starts_with("application/json");
        require(is_json, 415, "UnsupportedMediaType", "The content type must be application/json.")?;
        schema::read(definition, &self.call.body)
    }
}

/// `role` is the subscription in which the caller has one.
pub(super) fn answer(
    store: &mut Store,
    ask: &Ask,
    role: Option<&str>,
    subscription: &str,
    subject: Subject,
) -> Outcome {
    let prefix = format!("/subscriptions/{subscription}/");
    let exists = store.groups.iter().any(|group| group.starts_with(&prefix));
    require(exists, 404, "SubscriptionNotFound", format!("There is no subscription '{subscription}'."))?;
    let message =
        format!("The client may not perform {} over the scope '{}'.", ask.call.action, ask.call.path);
    require(role == Some(subscription), 403, "AuthorizationFailed", message)?;
    match subject {
        Subject::Sizes => {
            ask.expect_version("2021-07-01")?;
            let skus = sizes::list(ask.call.get("$filter"))?.into_iter().enumerate();
            // Azure has thousands, on few pages.
            Ok(page(ask, 8, skus.map(|(serial, sku)| (format!("{serial:04}"), sku))))
        }
        Subject::Operation { id, is_status } => {
            let operation =
                store.operations.get(&id).filter(|operation| operation.target.starts_with(&prefix));
            let operation =
                operation.ok_or_else(|| refusal(404, "NotFound", "There is no such operation."))?;
            ask.expect_version(operation.kind.api_version())?;
            Ok(progress(store, ask, &id, operation, is_status))
        }
        Subject::All(kind) => {
            ask.expect_version(kind.api_version())?;
            list(store, ask, kind, subscription)
        }
        Subject::One { kind, group, name, verb } => {
            ask.expect_version(kind.api_version())?;
            let exists = store.groups.contains(&group_id(subscription, &group).to_ascii_lowercase());
            require(exists, 404, "ResourceGroupNotFound", format!("There is no resource group '{group}'."))?;
            let id = kind.id(subscription, &group, &name);
            match verb {
                "Get" => get(store, ask, kind, &id),
                "Delete" => delete(store, ask, kind, &id),
                "Update" => update(store, ask, &id),
                _ => create_or_update(store, ask, kind, &id),
            }
        }
    }
}

fn find<'a>(store: &'a Store, kind: Kind, id: &str) -> Outcome<&'a Resource> {
    // The manager answers for resources that it tracks, and their provider for what lies within them.
    let code = if kind == Kind::Subnet { "NotFound" } else { "ResourceNotFound" };
    let resource = store.get(kind, id).filter(|_| !(kind == Kind::Vm && store.hides_vms));
    resource.ok_or_else(|| refusal(404, code, format!("The resource '{id}' was not found.")))
}

fn get(store: &Store, ask: &Ask, kind: Kind, id: &str) -> Outcome {
    let resource = find(store, kind, id)?;
    let mut body = resource.body.clone();
    match (kind, ask.call.get("$expand")) {
        (_, "") => {}
        (Kind::Vm, "instanceView") => body["properties"]["instanceView"] = machines::instance_view(resource),
        (_, other) => return Err(refusal(400, "NotPlayed", format!("$expand={other} is not played."))),
    }
    Ok(Answer::new(200, body))
}

fn list(store: &Store, ask: &Ask, kind: Kind, subscription: &str) -> Outcome {
    let is_plain = ask.call.get("$expand").is_empty() && ask.call.get("$filter").is_empty();
    require(is_plain, 400, "BadRequest", "Only the members of a scale set can be filtered or expanded.")?;
    let is_broken = kind == Kind::Vm && store.later_pages_fail && !ask.call.get("$skiptoken").is_empty();
    require(!is_broken, 500, "InternalServerError", "The stand-in fails this page.")?;
    let is_hidden = kind == Kind::Vm && (store.lists_no_vms || store.hides_vms);
    let entries = store.all(kind, subscription).filter(|_| !is_hidden).map(|resource| {
        let mut body = match ask.call.get("statusOnly") {
            "true" if kind == Kind::Vm => machines::status(resource),
            _ => resource.body.clone(),
        };
        if kind == Kind::Vm {
            body["id"] = with_group_in_capitals(text(&body["id"])).into();
        }
        (text(&body["id"]).to_ascii_lowercase(), body)
    });
    Ok(page(ask, store.page_size, entries))
}

pub(super) fn with_group_in_capitals(id: &str) -> String {
    let mut segments: Vec<String> = id.split('/').map(str::to_owned).collect();
    segments[4].make_ascii_uppercase();
    segments.join("/")
}

/// `entries` are in the order of their keys.
fn page(ask: &Ask, size: usize, entries: impl Iterator<Item = (String, Value)>) -> Answer {
    let mut entries = entries.filter(|(key, _)| key.as_str() > ask.call.get("$skiptoken"));
    let (mut keys, values): (Vec<_>, Vec<_>) = entries.by_ref().take(size).unzip();
    let mut body = json!({ "value": values });
    if let (Some(last), Some(_)) = (keys.pop(), entries.next()) {
        let mut parameters = ask.call.parameters.clone();
        parameters.insert("$skiptoken".into(), last);
        body["nextLink"] = format!("{}{}?{}", ask.url, ask.call.path, encode(&parameters)).into();
    }
    Answer::new(200, body)
}

fn check_writable(ask: &Ask, old: Option<&Resource>) -> Outcome<()> {
    let (absent, expected) = (ask.header("if-none-match"), ask.header("if-match"));
    require(matches!(absent, "" | "*"), 400, "BadRequest", "If-None-Match can only be '*'.")?;
    // Only VMs are specified to take these headers, so nothing else may count on them.
    if ask.call.action.starts_with("VirtualMachines") {
        require(absent.is_empty() || old.is_none(), 412, "PreconditionFailed", "The resource exists.")?;
        let is_current = old.is_some_and(|old| expected == "*" || old.body["etag"] == expected);
        require(expected.is_empty() || is_current, 412, "PreconditionFailed", "The ETag does not match.")?;
    }
    let is_leaving = old.is_some_and(|old| old.state() == "Deleting");
    require(!is_leaving, 409, "OperationNotAllowed", "The resource is marked for deletion.")
}

fn create_or_update(store: &mut Store, ask: &Ask, kind: Kind, id: &str) -> Outcome {
    let definition = match kind {
        Kind::Vm => "VirtualMachine",
        Kind::Nic => "NetworkInterface",
        Kind::PublicIp => "PublicIPAddress",
        _ => "AvailabilitySet",
    };
    let (mut body, old) = (ask.body(definition)?, store.get(kind, id));
    check_writable(ask, old)?;
    check_name(kind, id.rsplit('/').next().unwrap_or_default())?;
    body["location"] = sizes::region(text(&body["location"]))?.into();
    let has_moved = old.is_some_and(|old| !same(&old.body["location"], &body["location"]));
    require(!has_moved, 409, "InvalidResourceLocation", "The resource exists in another location.")?;
    let is_new = old.is_none();
    match kind {
        Kind::Vm => machines::put(store, id, body)?,
        Kind::Nic => network::put_interface(store, id, body)?,
        Kind::PublicIp => network::put_address(store, id, body)?,
        _ => return machines::put_availability_set(store, id, body),
    }
    let state = if is_new && kind == Kind::Vm { "Creating" } else { "Updating" };
    Ok(accept(store, ask, id, state, if is_new { 201 } else { 200 }))
}

fn check_name(kind: Kind, name: &str) -> Outcome<()> {
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let is_valid = name.len() <= if kind == Kind::Vm { 64 } else { 80 }
        && name.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && name.ends_with(is_word)
        && name.chars().all(|letter| is_word(letter) || ".-".contains(letter));
    require(is_valid, 400, "InvalidResourceName", format!("The name '{name}' is not valid."))
}

/// The tags that are sent replace all that the VM had.
fn update(store: &mut Store, ask: &Ask, id: &str) -> Outcome {
    let (change, old) = (ask.body("VirtualMachineUpdate")?, find(store, Kind::Vm, id)?);
    check_writable(ask, Some(old))?;
    let is_busy = old.state() == "Creating";
    require(!is_busy, 409, "OperationNotAllowed", "The VM is still being created.")?;
    let mut body = old.body.clone();
    if let Some(tags) = change.get("tags") {
        body["tags"] = tags.clone();
    }
    store.put(Kind::Vm, id, body);
    Ok(accept(store, ask, id, "Updating", 200))
}

fn delete(store: &mut Store, ask: &Ask, kind: Kind, id: &str) -> Outcome {
    let Ok(resource) = find(store, kind, id) else { return Ok(Answer::new(204, Value::Null)) };
    let (body, properties) = (&resource.body, &resource.body["properties"]);
    let (user, status, code) = match kind {
        Kind::Nic => (&properties["virtualMachine"]["id"], 400, "NicInUse"),
        Kind::PublicIp => (&properties["ipConfiguration"]["id"], 400, "PublicIPAddressCannotBeDeleted"),
        _ => (&body["managedBy"], 409, "OperationNotAllowed"),
    };
    require(user.is_null(), status, code, format!("{id} is in use by {}.", text(user)))?;
    Ok(accept(store, ask, id, "Deleting", 202))
}

/// Starts an operation, and says where to follow it.
fn accept(store: &mut Store, ask: &Ask, id: &str, state: &str, status: u16) -> Answer {
    // A deletion that is repeated joins the one under way.
    let is_same = |each: &Operation| {
        state == "Deleting"
            && each.status == "InProgress"
            && each.action == ask.call.action
            && each.target.eq_ignore_ascii_case(id)
    };
    let running = store.operations.iter().find(|(_, each)| is_same(each)).map(|(name, _)| name.clone());
    let name = running.unwrap_or_else(|| store.begin(id, state, &ask.call.action, ask.failure));
    let operation = &store.operations[&name];
    let body = &store.resources[&operation.target].body;
    let subscription = operation.target.split('/').nth(2).unwrap_or_default();
    let (space, _) = operation.kind.path().split_once('/').unwrap_or_default();
    let (region, version) = (text(&body["location"]), operation.kind.api_version());
    let link = |form| {
        let base = format!("{}/subscriptions/{subscription}/providers/{space}/locations/{region}", ask.url);
        format!("{base}/{form}/{name}?api-version={version}")
    };
    let answer = match status {
        202 => Answer::new(status, Value::Null).with("location", link("operationResults")),
        _ => Answer::new(status, body.clone()),
    };
    answer.with("azure-asyncoperation", link("operations")).with("retry-after", pause(store, operation))
}

/// In seconds.
fn pause(store: &Store, operation: &Operation) -> u8 {
    u8::from(!store.operation_time(operation).is_zero())
}

fn progress(store: &Store, ask: &Ask, name: &str, operation: &Operation, is_status: bool) -> Answer {
    let mut body = json!({ "name": name, "status": operation.status });
    match (operation.status, operation.failure) {
        ("InProgress", _) if is_status => Answer::new(200, body).with("retry-after", pause(store, operation)),
        ("InProgress", _) => Answer::new(202, Value::Null)
            .with("location", format!("{}{}?{}", ask.url, ask.call.path, encode(&ask.call.parameters)))
            .with("retry-after", pause(store, operation)),
        (_, Some(code)) => {
            body["error"] = json!({ "code": code, "message": "The stand-in fails this operation." });
            Answer::new(if is_status { 200 } else { 409 }, body)
        }
        _ => Answer::new(200, if is_status { body } else { Value::Null }),
    }
}
