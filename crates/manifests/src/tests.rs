//! Whole files in; objects or messages out.

use boatswain_api::HostProfile;
use k8s_openapi::api::core::v1::Secret;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

fn values(text: impl AsRef<[u8]>) -> Vec<Value> {
    read_bytes("in.yaml", text.as_ref()).unwrap().into_iter().map(|document| document.value).collect()
}

fn refusal(text: impl AsRef<[u8]>) -> String {
    read_bytes("in.yaml", text.as_ref()).unwrap_err().to_string()
}

fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    read_bytes("in.yaml", text.as_bytes()).unwrap()[0].parse().map_err(|error| error.to_string())
}

#[test]
fn every_encoding_gives_the_same_text() {
    for mark in ["", "\u{feff}"] {
        let text = format!("{mark}a: é🚢\r\n");
        let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(decode_text(&bytes).unwrap(), "a: é🚢\n");
        }
    }
}

#[test]
fn what_is_not_text_is_refused() {
    for bytes in [&b"a: \xe9"[..], b"\xff\xfea", b"\xff\xfe\x00\xd8", b"\xff\xfe\0\0a\0\0\0", b"\x7fELF\0"] {
        assert_eq!(refusal(bytes), "in.yaml: not UTF-8 or UTF-16 text; save it as UTF-8");
    }
}

#[test]
fn files_are_named_in_errors() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hosts.yaml");
    assert!(read_file(&path).unwrap_err().to_string().ends_with("hosts.yaml: cannot read the file"));
    std::fs::write(&path, "kind: Host\nmetadata: {name: a}").unwrap();
    assert!(read_file(&path).unwrap()[0].to_string().ends_with("hosts.yaml, document 1 (Host a)"));
}

#[test]
fn an_endless_file_stops_at_the_size_limit() {
    assert!(read_text("/dev/zero").unwrap_err().to_string().contains("larger than 16 MiB"));
}

#[test]
fn empty_documents_and_inner_marks_are_dropped() {
    assert!(values("").is_empty());
    let text = "---\n# note\n---\na: 1  \n...\n---\nnull\n\u{feff}---\nb: 2\n---\n";
    assert_eq!(values(text), [json!({"a": 1}), json!({"b": 2})]);
}

#[test]
fn json_may_have_tabs_escapes_and_several_objects() {
    let text = "{\n\t\"a\": \"\\ud83d\\udea2\"\n}\n{\"b\": 2}\n[{\"c\": 3}]";
    assert_eq!(values(text), [json!({"a": "🚢"}), json!({"b": 2}), json!({"c": 3})]);
    assert_eq!(values("{a: 1}\n---\n{\"b\": 2}"), [json!({"a": 1}), json!({"b": 2})]);
}

#[test]
fn lists_give_their_items() {
    let text = "kind: List\nitems:\n- {kind: A}\n- {apiVersion: v1, kind: NodeList, items: [{}]}\n- {kind: List, items: null}";
    assert_eq!(values(text), [json!({"kind": "A"}), json!({"apiVersion": "v1", "kind": "Node"})]);
    assert_eq!(values("kind: AllowList\nspec: {}").len(), 1);
}

#[test]
fn scalars_and_merges_follow_yaml_1_1() {
    let text =
        "base: &b {mode: 0644}\nfile: {<<: *b, a: yes, b: Off, c: '0644', d: 0x10, e: 1.2.3, f: 2026-01-02}";
    let expected =
        json!({"mode": 420, "a": true, "b": false, "c": "0644", "d": 16, "e": "1.2.3", "f": "2026-01-02"});
    assert_eq!(values(text)[0]["file"], expected);
}

#[test]
fn bad_syntax_gives_its_line_and_no_value() {
    for text in [
        "a: 1\nb: \"hunter2",
        "a: 1\nb: *hunter2",
        "a: 1\nb: hunter2: x",
        "b: 1\nb: hunter2",
        "a: 1\nb: !!int hunter2",
    ] {
        let message = refusal(text);
        assert!(message.starts_with("in.yaml, line 2, column ") && !message.contains("hunter2"), "{message}");
    }
    assert!(refusal("a: 1\n---\nhunter2").starts_with("in.yaml, document 2: not an object"));
}

#[test]
fn nesting_aliases_and_documents_are_limited() {
    let nested = |depth| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    assert_eq!(values(nested(64)).len(), 1);
    assert_eq!(values(format!("# YAML\n{}", nested(64))).len(), 1);
    for text in [nested(65), nested(100_000), "[".repeat(100_000), "- ".repeat(100_000)] {
        assert!(refusal(&text).contains("more than 64 levels"), "{}", refusal(&text));
    }
    let layer = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (0..12).map(layer).collect::<String>());
    assert!(refusal(&bomb).contains("aliases"), "{}", refusal(&bomb));
    assert!(refusal("{}".repeat(10_001)).contains("more than 10000 documents"));
    assert!(refusal("---\n".repeat(10_001)).contains("more than 10000 documents"));
}

#[test]
fn a_wrong_field_is_named_with_its_fix() {
    let profile = |spec| {
        format!("apiVersion: boatswain.dev/v1alpha1\nkind: HostProfile\nmetadata: {{name: p}}\nspec: {spec}")
    };
    assert!(parse::<HostProfile>(&profile("{kit: {artifacts: []}, kubelet: {anything: 1}}")).is_ok());
    for (spec, message) in [
        ("{}", "spec: `kit` is missing; add it"),
        ("{kti: {}}", "spec.kti: unknown field; check its spelling and indentation, or remove it"),
        (
            "{labels: {gpu: yes}}",
            "spec.labels.gpu: found true or false where a string belongs; put quotes around it",
        ),
        ("{kit: []}", "spec.kit: found a list where an object belongs; change it"),
        (
            "{taints: [{effect: x}]}",
            "spec.taints[0].effect: not an allowed value; use one of `NoSchedule`, `PreferNoSchedule`, `NoExecute`",
        ),
    ] {
        let expected = format!("in.yaml, document 1 (HostProfile p), field {message}");
        assert_eq!(parse::<HostProfile>(&profile(spec)).unwrap_err(), expected);
    }
}

#[test]
fn no_message_quotes_a_secret() {
    for body in [
        "data: hunter2",
        "data: 'a, expected hunter2'",
        "data: {key: 'hunter2!'}",
        "stringData: {key: 2222222}",
        "immutable: 'x\", expected hunter2'",
        "metadata: {creationTimestamp: hunter2}",
    ] {
        let message = parse::<Secret>(body).unwrap_err();
        assert!(
            message.contains("field ") && !message.contains("hunter2") && !message.contains("222"),
            "{message}"
        );
    }
    assert!(!format!("{:?}", read_bytes("in.yaml", b"data: hunter2")).contains("hunter2"));
}

#[test]
fn field_names_cannot_carry_terminal_codes() {
    assert!(!parse::<Secret>("\"\\e[2J\": 1").unwrap_err().contains('\x1b'));
}

#[test]
fn strings_that_yaml_1_1_would_misread_are_quoted() {
    for text in [
        "yes",
        "N",
        "on",
        "Off",
        "~",
        "null",
        "",
        "0644",
        "1_000",
        "0b1",
        "1e3",
        "12:30",
        ".inf",
        "<<",
        "=",
        "2026-01-02",
    ] {
        let written = to_yaml(&json!({ text: text })).unwrap();
        assert_eq!(written.matches(['"', '\'']).count(), 4, "{written}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn written_yaml_reads_back_unchanged(key in "[ -~]{0,6}", text in "[ -~\n\r\té]{0,12}|[0-9a-fxo_.:+ \n-]{0,6}|[a-z \n]{70,200}") {
        let value = json!({ "outer": [{ key: text }] });
        prop_assert_eq!(values(to_yaml(&value).unwrap()), [value]);
    }
}
