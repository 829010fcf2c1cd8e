//! What must hold of each parser, whatever it is given.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_balancer::speaker::fuzz as speaker;
use boatswain_catalog::{Range, parse_version};
use boatswain_explain::{Question, Source, Timeline, why};
use boatswain_manifests::bulk::{decode_pasted, read_bulk};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());

fn assert_harmless_to_a_terminal(text: &str) {
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
}

/// `why --from`, on one file of this name.
pub(crate) fn explain(name: &str, content: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    let source = Source::Dump(vec![folder.path().join(name)]);
    if let Ok(report) = RUNTIME.block_on(why(&source, &Question::default())) {
        assert_harmless_to_a_terminal(&report.render(false));
    }
}

pub(crate) fn listing(input: &[u8]) {
    let now = "2030-01-01T00:00:00Z".parse().unwrap();
    let (timeline, mut text) = (Timeline::of_text(&decode_pasted(input.to_vec()), now), Vec::new());
    timeline.write_text(&mut text, true, false).unwrap();
    assert_harmless_to_a_terminal(str::from_utf8(&text).unwrap());
    let scripts = |timeline: &Timeline| timeline.html().to_ascii_lowercase().matches("</script").count();
    assert_eq!(scripts(&timeline), scripts(&Timeline::of_text("", jiff::Timestamp::UNIX_EPOCH)));
}

pub(crate) fn log(input: &[u8]) {
    explain("operator.log", input);
}

pub(crate) fn dump(input: &[u8]) {
    explain("objects.yaml", input);
}

pub(crate) fn manifests(input: &[u8]) {
    for document in boatswain_manifests::read_bytes("input", input).unwrap_or_default() {
        let written = boatswain_manifests::to_yaml(&document.value).unwrap();
        boatswain_manifests::read_bytes("output", written.as_bytes()).unwrap();
    }
    read_bulk(&decode_pasted(input.to_vec()), |item| serde_json::from_str::<Value>(item.json).ok());
}

/// Entries are set apart by `|`, and a key from its value by the first `:` and space.
pub(crate) fn entries(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let pairs = text.split('|').filter_map(|entry| entry.split_once(": "));
    let data = Some(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect());
    for blocker in boatswain_instances::fuzz::entries(&ConfigMap { data, ..ConfigMap::default() }) {
        assert_harmless_to_a_terminal(&(blocker.message + &blocker.remedy));
    }
}

/// A range, and on further lines versions to try.
pub(crate) fn range(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Some(Ok(range)) = text.lines().next().map(str::parse::<Range>) else { return };
    let (again, pin) = (range.to_string().parse::<Range>().unwrap(), range.clone().into_pin());
    for version in text.lines().filter_map(parse_version) {
        assert_eq!(range.contains(&version), again.contains(&version), "{range} and {version}");
        pin.contains(&version);
    }
}

pub(crate) fn catalog(input: &[u8]) {
    drop(boatswain_catalog::fuzz::index(input));
}

/// The input is tried as PEM, and as the DER within, which a mutation of PEM seldom leaves whole.
pub(crate) fn request(input: &[u8]) {
    let pem = format!(
        "-----BEGIN CERTIFICATE REQUEST-----\n{}\n-----END CERTIFICATE REQUEST-----\n",
        STANDARD.encode(input)
    );
    for pem in [input, pem.as_bytes()] {
        let (is_sound, node) = boatswain_nodes::approver::fuzz::request(pem);
        assert!(!is_sound || node.is_some(), "a request passes that names no node");
    }
}

pub(crate) fn packet(input: &[u8]) {
    assert!(!speaker::is_believed(input));
    if let Some(answer) = speaker::answer(input) {
        assert_eq!(speaker::answer(&answer), None, "two speakers would answer each other for ever");
    }
}
