//! Fetching, caching and freeing.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;

use boatswain_api::Component::{CniPlugins, Containerd, Images, Kubelet, Runc};

use super::server::response;
use super::*;

fn fetch_in_background(
    store: &Store,
    artifact: &Artifact,
) -> tokio::task::JoinHandle<Result<Vec<KitFile>, Error>> {
    let (store, kit) = (store.clone(), kit(std::slice::from_ref(artifact)));
    tokio::spawn(async move { store.fetch(&kit, Os::Linux, Arch::Amd64, None).await })
}

#[tokio::test]
async fn each_component_gives_its_files_read_only() {
    let rig = Rig::new().await;
    let plugins = archive(&[program("./bridge"), entry("./LICENSE", 0o644, b"text", |_| {})]);
    let artifacts = [
        rig.offer(Images, &gzip(b"image")),
        rig.offer(Images, b"image"),
        rig.offer(Images, b"other image"),
        rig.offer(CniPlugins, &plugins),
        rig.offer(Containerd, &containerd_archive()),
        rig.offer(Runc, b"same bytes"),
        rig.offer(Kubelet, b"same bytes"),
        Artifact { arch: Arch::Arm64, ..rig.offer(Kubelet, b"arm") },
    ];
    let files = rig.fetch(&artifacts).await.unwrap();

    let images =
        BTreeSet::from([&b"image"[..], b"other image"].map(|bytes| format!("{}.tar", sha256(bytes))));
    assert_eq!(names(&files)[..6], ALL_PROGRAMS);
    assert_eq!(names(&files)[6..], Vec::from_iter(&images));
    for file in files {
        let bytes = fs::read(&file.path).unwrap();
        assert_eq!((sha256(&bytes), bytes.len() as u64), (file.sha256, file.size));
        assert!(file.path.metadata().unwrap().permissions().readonly());
    }
}

#[tokio::test]
async fn a_kit_needs_exactly_one_kubelet_for_the_platform() {
    let rig = Rig::new().await;
    let kubelet = rig.offer(Kubelet, b"kubelet");
    let for_arm = Artifact { arch: Arch::Arm64, ..kubelet.clone() };
    assert_eq!(rig.refusal(&[for_arm]).await, "cannot use the kit for linux/amd64: it has no kubelet");
    assert!(rig.refusal(&[kubelet.clone(), kubelet]).await.ends_with("it lists kubelet more than once"));
    assert!(!Path::new(&rig.path("cache")).exists());
}

#[tokio::test]
async fn a_checksum_may_be_upper_case_but_not_a_path() {
    let rig = Rig::new().await;
    let kubelet = rig.offer(Kubelet, b"kubelet");
    let upper = Artifact { sha256: kubelet.sha256.to_uppercase(), ..kubelet.clone() };
    assert_eq!(rig.fetch(&[upper]).await.unwrap()[0].sha256, kubelet.sha256);
    assert!(
        rig.refusal(&[Artifact { sha256: "../x".into(), ..kubelet }]).await.contains("not 64 hexadecimal")
    );
}

#[tokio::test]
async fn wrong_content_leaves_nothing_and_is_tried_again() {
    let rig = Rig::new().await;
    let kubelet = [artifact(Kubelet, rig.server.put("/kubelet", b"wrong"), b"right")];
    assert!(rig.refusal(&kubelet).await.contains(&format!("its SHA-256 is {}", sha256(b"wrong"))));
    assert_eq!(entry_count(rig.path("cache")), 0);
    rig.server.put("/kubelet", b"right");
    assert_eq!(names(&rig.fetch(&kubelet).await.unwrap()), ["kubelet"]);
}

#[tokio::test]
async fn a_download_that_is_cut_short_or_too_large_is_refused() {
    let rig = Rig::new().await;
    for (length, message) in [(100, "the connection failed"), (2u64 << 30, "limit of 1024 MiB")] {
        let reply = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\nshort");
        let url = rig.server.handle("/kubelet", move |_| reply.clone().into());
        let refusal = rig.refusal(&[artifact(Kubelet, url, b"short")]).await;
        assert!(refusal.contains(message), "{refusal}");
    }
}

#[tokio::test]
async fn errors_name_the_artifact_and_hide_credentials() {
    let rig = Rig::new().await;
    rig.server.handle("/loop", |_| response("302 Found\r\nLocation: /loop?signature=hunter2", b""));
    for path in ["/missing", "/loop"] {
        let url = format!("{}{path}?token=hunter2", rig.server.url.replace("//", "//me:hunter2@"));
        let error = rig.fetch(&[artifact(Kubelet, url, b"")]).await.unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("cannot fetch kubelet for linux/amd64 from {}{path}", rig.server.url)
        );
        assert!(!format!("{} {error:?} {}", error_chain(&error), error.remedy()).contains("hunter2"));
    }
}

#[tokio::test]
async fn a_password_in_the_url_is_used() {
    let rig = Rig::new().await;
    let reply =
        |head: &str| response(if head.contains("Basic bWU6cHc=") { "200 OK" } else { "401 No" }, b"kubelet");
    let url = rig.server.handle("/kubelet", reply).replace("//", "//me:pw@");
    assert_eq!(names(&rig.fetch(&[artifact(Kubelet, url, b"kubelet")]).await.unwrap()), ["kubelet"]);
}

#[tokio::test]
async fn concurrent_fetches_download_once_even_from_two_stores() {
    let rig = Rig::new().await;
    let kubelet = rig.offer(Kubelet, b"kubelet");
    let gate = rig.server.hold(&kubelet.url);
    let stores = [rig.store.clone(), Store::new(rig.path("cache").into(), None)];
    let fetches: Vec<_> =
        stores.iter().cycle().take(20).map(|store| fetch_in_background(store, &kubelet)).collect();
    rig.server.await_request().await;
    drop(gate);
    for fetch in fetches {
        assert_eq!(names(&fetch.await.unwrap().unwrap()), ["kubelet"]);
    }
    assert_eq!(rig.server.request_count(), 1);
}

#[tokio::test]
async fn a_slow_artifact_delays_no_other_and_outlives_its_caller_and_a_sweep() {
    let rig = Rig::new().await;
    let slow = rig.offer(Kubelet, b"slow");
    let gate = rig.server.hold(&slow.url);
    let abandoned = fetch_in_background(&rig.store, &slow);
    rig.server.await_request().await;
    rig.fetch(&[rig.offer(Kubelet, b"quick")]).await.unwrap();

    abandoned.abort();
    rig.store.retain(&BTreeSet::new()).unwrap();
    drop(gate);
    assert_eq!(rig.fetch(&[slow]).await.unwrap()[0].sha256, sha256(b"slow"));
    assert_eq!(rig.server.request_count(), 2);
}

#[tokio::test]
async fn a_restart_needs_no_download() {
    let rig = Rig::new().await;
    let kubelet = rig.offer(Kubelet, b"kubelet");
    let first = rig.fetch(std::slice::from_ref(&kubelet)).await.unwrap();
    let restarted = Store::new(rig.path("cache").into(), None);
    assert_eq!(fetch_in_background(&restarted, &kubelet).await.unwrap().unwrap(), first);
    assert_eq!(rig.server.request_count(), 1);
}

#[tokio::test]
async fn a_damaged_cache_heals() {
    let rig = Rig::new().await;
    let kubelet = [rig.offer(Kubelet, b"kubelet")];
    let files = rig.fetch(&kubelet).await.unwrap();
    let (file, slot) = (&files[0].path, Path::new(&rig.path("cache")).join(&kubelet[0].sha256));
    let damages: [&dyn Fn() -> std::io::Result<()>; 5] = [
        &|| fs::remove_file(file),
        &|| fs::remove_file(file).and_then(|()| fs::write(file, "kube")),
        &|| fs::write(slot.join("kubelet/index.json"), "{"),
        &|| fs::rename(slot.join("kubelet"), slot.join("work")),
        &|| fs::remove_dir_all(rig.path("cache")),
    ];
    for damage in damages {
        damage().unwrap();
        assert_eq!(rig.fetch(&kubelet).await.unwrap(), files);
        assert_eq!(fs::read(file).unwrap(), b"kubelet");
        assert_eq!(entry_count(&slot), 1);
    }
}

#[tokio::test]
async fn retain_frees_only_unwanted_artifacts() {
    let rig = Rig::new().await;
    rig.store.retain(&BTreeSet::new()).unwrap();
    let files = rig.fetch(&[rig.offer(Kubelet, b"kept"), rig.offer(Runc, b"freed")]).await.unwrap();
    let foreign = rig.write("cache/notes", b"");
    rig.store.retain(&BTreeSet::from([sha256(b"kept").to_uppercase()])).unwrap();
    assert!(files[0].path.exists() && Path::new(&foreign).exists());
    assert_eq!(entry_count(rig.path("cache")), 2);
}

#[tokio::test]
async fn local_files_must_really_lie_under_the_local_root() {
    let rig = Rig::new().await;
    let local = |name: &str| artifact(Kubelet, format!("file://{}", rig.path(name)), b"kubelet");
    rig.write("local/my kubelet", b"kubelet");
    symlink(rig.write("local-sibling", b"kubelet"), rig.path("local/link")).unwrap();
    assert!(rig.refusal(&[local("local/missing")]).await.contains("cannot read the file"));
    assert!(rig.refusal(&[local("local")]).await.contains("not a regular file"));
    assert_eq!(names(&rig.fetch(&[local("local/my%20kubelet")]).await.unwrap()), ["kubelet"]);

    // Refused although the content is cached by now.
    for name in
        ["local-sibling", "local/link", "local/../local-sibling", "local/..%2flocal-sibling", "missing"]
    {
        assert!(rig.refusal(&[local(name)]).await.contains("is outside"), "{name}");
    }
    let rootless = Store::new(rig.path("cache").into(), None);
    let error = fetch_in_background(&rootless, &local("local/my%20kubelet")).await.unwrap().unwrap_err();
    assert!(error.remedy().contains("--local-root"));
}
