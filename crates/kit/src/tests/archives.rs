//! Archives that are malformed, oversized or out to escape.

use tar::EntryType;

use super::*;

async fn unpack(rig: &Rig, component: Component, bytes: &[u8]) -> Result<Vec<KitFile>, String> {
    let artifacts = [rig.offer(Component::Kubelet, b"kubelet"), rig.offer(component, bytes)];
    rig.fetch(&artifacts).await.map_err(|error| error_chain(&error))
}

#[tokio::test]
async fn links_and_absolute_paths_write_nothing_outside_the_store() {
    let rig = Rig::new().await;
    let link = |name, kind| {
        entry(name, 0o777, b"", |header| {
            header.set_entry_type(kind);
            header.set_link_name(rig.path("local")).unwrap();
        })
    };
    let entries = [
        link("soft", EntryType::Symlink),
        link("hard", EntryType::Link),
        program("soft/through"),
        program(&rig.path("local/absolute")),
    ];
    let files = unpack(&rig, Component::CniPlugins, &archive(&entries)).await.unwrap();
    assert_eq!(names(&files), ["kubelet", "absolute", "through"]);
    assert_eq!(entry_count(rig.path("local")), 0);
}

#[tokio::test]
async fn bad_archives_are_refused_with_their_fault() {
    let rig = Rig::new().await;
    let huge = entry("huge", 0o644, b"", |header| header.set_size(2 << 30));
    let long_name =
        entry("name", 0, &[b'a'; 1 << 20], |header| header.set_entry_type(EntryType::GNULongName));
    let truncated = entry("bridge", 0o755, b"", |header| header.set_size(4096));
    for (bytes, fault) in [
        (archive(&[program("../bridge")]), "leaves its folder"),
        (archive(&[program("a;b")]), "name is not letters"),
        (archive(&[program("a/bridge"), program("b/bridge")]), "two files named bridge"),
        (archive(&[]), "no executable files"),
        (archive(&[huge]), "limit of 1024 MiB"),
        (archive(&vec![entry("empty", 0o644, b"", |_| {}); 1025]), "limit of 1024 entries"),
        (archive(&[long_name, program("bridge")]), "header is too large"),
        (gzip(&truncated), "cannot unpack it"),
        (b"<html>sign in</html>".to_vec(), "cannot unpack it"),
    ] {
        let message = unpack(&rig, Component::CniPlugins, &bytes).await.unwrap_err();
        assert!(message.contains(fault), "expected `{fault}` in: {message}");
        assert!(!Path::new(&rig.path("cache")).join(sha256(&bytes)).exists());
    }
}

#[tokio::test]
async fn containerd_needs_all_three_programs() {
    let rig = Rig::new().await;
    let bytes = archive(&["bin/containerd", "bin/ctr"].map(program));
    let message = unpack(&rig, Component::Containerd, &bytes).await.unwrap_err();
    assert!(message.ends_with("has no regular file named containerd-shim-runc-v2"), "{message}");
}
