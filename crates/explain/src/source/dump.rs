//! Reads a dump: the output of `kubectl get`, of `kubectl cluster-info dump`, a must-gather, or our own archive.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    path::PathBuf,
};

use boatswain_api::ObjectRef;
use boatswain_manifests::bulk::{Item, decode_pasted, read_bulk};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Coverage, Intake, Parsed,
    files::{Found, Walk},
    intake::Head,
};
use crate::{
    Target, WhyError,
    kinds::Kind,
    logs::{Digest, LogId},
    snapshot::Access,
    wording::counted,
};

/// A file of objects is held in memory whole.
const MAX_FILE_BYTES: u64 = 2 << 30;
pub(crate) const CONTENTS_FILE: &str = "boatswain-gather.json";
pub(crate) const CONTENTS_VERSION: u32 = 1;

/// What our own archive says of itself.
#[derive(Serialize, Deserialize)]
pub(crate) struct Contents {
    pub(crate) version: u32,
    pub(crate) time: Timestamp,
    pub(crate) coverage: Coverage,
    pub(crate) problems: Vec<String>,
}

/// All of `content` as text, however it was saved.
pub fn read_text(content: &mut dyn Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if content.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than {} GiB; split it, by namespace for one",
            MAX_FILE_BYTES >> 30
        )));
    }
    Ok(decode_pasted(bytes))
}

/// The pod's container or the Host's service whose log this is, going by the layouts of such folders.
fn log_id(path: &str) -> Option<LogId> {
    let parts: Vec<&str> = path.rsplit('/').take(8).collect();
    let pod = |namespace, name| ObjectRef::namespaced("Pod", namespace, name);
    match parts.as_slice() {
        ["current.log" | "previous.log", "logs", container, _, name, "pods", namespace, ..] => {
            Some((pod(namespace, name), (*container).into()))
        }
        ["logs.txt", name, namespace, ..] => Some((pod(namespace, name), String::new())),
        [file, name, "hosts", ..] => {
            Some((ObjectRef::cluster("Host", name), file.strip_suffix(".log")?.into()))
        }
        _ => None,
    }
}

fn walk(
    paths: &[PathBuf],
    each: &mut dyn FnMut(Found<'_>) -> io::Result<()>,
) -> Result<Vec<String>, WhyError> {
    let mut walk = Walk::new(each);
    for path in paths {
        walk.start(path).map_err(|source| WhyError::File { path: path.clone(), source })?;
    }
    Ok(walk.problems)
}

pub(crate) fn read(paths: &[PathBuf], target: Option<&Target>) -> Result<Intake, WhyError> {
    let (mut intake, mut contents, mut objects) = (Intake { is_dump: true, ..Intake::default() }, None, 0);
    let problems = walk(paths, &mut |Found { path, is_named, content }| {
        let file = path.rsplit('/').next().unwrap_or(path);
        let extension = file.rsplit_once('.').map_or("", |(_, extension)| extension).to_lowercase();
        // A must-gather has much else, in folders of their own.
        let is_beside = is_named
            || !["/namespaces/", "_logs/", "/nodes/", "static-pods/", "etcd_info/", "monitoring/"]
                .iter()
                .any(|it| path.contains(it));
        if file == CONTENTS_FILE {
            let read: Option<Contents> = serde_json::from_str(&read_text(content)?).ok();
            contents = Some(
                read.filter(|it| it.version <= CONTENTS_VERSION)
                    .ok_or_else(|| io::Error::other("a later boatswain wrote it"))?,
            );
        } else if log_id(path).is_some() && !is_named {
            return Ok(());
        } else if ["yaml", "yml", "json"].contains(&&*extension)
            && !path.contains("/customresourcedefinitions/")
        {
            objects += add(&mut intake, path, &read_text(content)?, is_named, target);
        } else if is_beside && extension == "log" {
            intake.loose_logs.push((file.to_owned(), digest(content)));
        } else if is_named || is_beside && extension == "txt" {
            let text = read_text(content)?;
            let has_objects = text.contains("apiVersion") && text.contains("metadata");
            match has_objects {
                true => objects += add(&mut intake, path, &text, is_named, target),
                false => intake.loose_logs.push((file.to_owned(), digest(&mut text.as_bytes()))),
            }
        }
        Ok(())
    })?;
    intake.problems.extend(problems);
    if objects == 0 && intake.loose_logs.iter().all(|(_, log)| log.panic.is_none() && log.lines.is_empty()) {
        return Err(WhyError::EmptyDump);
    }
    if let Some(Contents { time, coverage, problems, .. }) = contents {
        (intake.now, intake.coverage) = (Some(time), coverage);
        intake.problems.extend(problems);
    }
    Ok(intake)
}

fn digest(log: &mut dyn Read) -> Digest {
    let mut digest = Digest::default();
    digest.read(log);
    digest
}

/// Returns how many objects `text` holds.
fn add(intake: &mut Intake, path: &str, text: &str, is_named: bool, target: Option<&Target>) -> usize {
    let now = Timestamp::now();
    let parse = |Item { json, list }: Item<'_>| {
        let head: Head = serde_json::from_str(json).ok()?;
        let name = head.kind.clone().or_else(|| Some(list?.kind.clone())).filter(|kind| !kind.is_empty())?;
        let api_version =
            head.api_version.as_deref().or(list.map(|list| &*list.api_version)).unwrap_or_default();
        if Kind::of(&name, api_version).is_some_and(|kind| kind.is_read) {
            return Some((Some(Parsed::of(&name, json, now)), list.is_some()));
        }
        let is_stranger = Kind::named(&name).is_none_or(|kind| !kind.is_read);
        let is_meant =
            head.object(&name).is_some_and(|object| target.is_some_and(|target| target.may_mean(&object)));
        Some(((is_stranger && is_meant).then(|| Parsed::of(&name, json, now)), false))
    };
    let bulk = read_bulk(text, parse);
    let (count, mut places) = (bulk.items.len(), BTreeSet::new());
    // In a must-gather, each object without a namespace has a file of its own.
    let is_gathered = !is_named && path.contains("cluster-scoped-resources/");
    for (parsed, is_listed) in bulk.items {
        let Some(parsed) = parsed else { continue };
        let place = parsed.place().filter(|_| is_listed || is_gathered);
        places.extend(place.map(|(kind, namespace)| (kind.to_owned(), namespace.to_owned())));
        intake.add(parsed);
    }
    places.iter().for_each(|(kind, namespace)| intake.coverage.set(kind, namespace, "", Access::Listed));
    let mut broken =
        bulk.strays.iter().filter(|(_, stray)| stray.trim().contains('\n') || stray.starts_with(['{', '-']));
    if let Some((offset, _)) = broken.next().filter(|_| is_named || count > 0) {
        let line = 1 + text.get(..*offset).unwrap_or_default().matches('\n').count();
        intake.problems.push(format!(
            "{path} has {} that cannot be read, from line {line} on.",
            counted(1 + broken.count(), "object")
        ));
    }
    count + bulk.lists.len()
}

/// Goes through the dump once more, for these alone.
pub(super) fn logs(paths: &[PathBuf], wanted: &BTreeSet<LogId>) -> Result<BTreeMap<LogId, Digest>, WhyError> {
    let mut read = BTreeMap::<LogId, Digest>::new();
    // A pipe can be read only once.
    let paths = Vec::from_iter(
        paths.iter().filter(|path| path.is_dir() || path.is_file() && !is_text(path)).cloned(),
    );
    walk(&paths, &mut |Found { path, content, .. }| {
        let Some((object, part)) = log_id(path) else { return Ok(()) };
        let mut its =
            wanted.range((object.clone(), String::new())..).take_while(|(other, _)| *other == object);
        if let Some(id) = its.find(|(_, wanted)| *wanted == part || wanted.is_empty() || part.is_empty()) {
            read.entry(id.clone()).or_default().read(content);
        }
        Ok(())
    })?;
    Ok(read)
}

fn is_text(path: &std::path::Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["yaml", "yml", "json", "txt", "log"].iter().any(|it| extension == *it))
}
