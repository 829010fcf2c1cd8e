//! Sound inputs for each target, most of them the examples and the fixtures of other tests.

use std::{fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};

/// The files with this ending under a folder of the repository.
pub(crate) fn files(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let (mut paths, mut found) =
        (vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder)], Vec::new());
    while let Some(path) = paths.pop() {
        paths.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
        found.extend(fs::read(&path).ok().filter(|_| path.to_string_lossy().ends_with(ending)));
    }
    found
}

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

pub(crate) fn listings() -> Vec<Vec<u8>> {
    let others = texts(&[
        "$ kubectl events -A\nNAMESPACE   LAST SEEN           TYPE      REASON    OBJECT   MESSAGE\na           5m (x3 over 9m)     Warning   BackOff   Pod/b    Back-off restarting failed container\n",
        "Name: b\nEvents:\n  Type     Reason  Age   From     Message\n  ----     ------  ----  ----     -------\n  Warning  Failed  2d3h  kubelet  Failed to pull image \"a\"\n",
        "LAST SEEN TYPE REASON OBJECT MESSAGE 9s Normal Started pod/a-1 Started container a 8s Warning Unhealthy pod/a-1 Readiness probe failed",
        r#"{"kind":"Event","involvedObject":{"kind":"Node","name":"a"},"reason":"NodeNotReady","type":"Warning","count":2,"lastTimestamp":"2029-01-01T00:00:00Z","message":"</script>"}"#,
    ]);
    [files("tests/explain/dumps", ".txt"), others].concat()
}

pub(crate) fn logs() -> Vec<Vec<u8>> {
    files("tests/explain/dumps", ".log")
}

pub(crate) fn dumps() -> Vec<Vec<u8>> {
    [files("tests/explain/dumps", ".yaml"), manifests()].concat()
}

pub(crate) fn manifests() -> Vec<Vec<u8>> {
    let odd = texts(&[
        "\u{feff}kind: List\r\nitems:\r\n- &a {kind: A, on: yes, n: 010}\r\n- *a\r\n",
        r#"[{"kind":"A","b":[1e3,null]}]"#,
    ]);
    [files("examples", ".yaml"), odd].concat()
}

pub(crate) fn entries() -> Vec<Vec<u8>> {
    texts(&[
        "192.0.2.1: username=capi|Win.Example.com.: username = DOMAIN\\user\r\n",
        "2001:db8::1: \u{feff}username=\"a b\"|a..b: x",
    ])
}

pub(crate) fn ranges() -> Vec<Vec<u8>> {
    texts(&[
        ">=1.2.3 <2.0.0 || 3.x\n1.5.0\n3.1.0-rc.1",
        "!=1.0.0-a.1+b, ~1.2\nv1.2\n1.0.0-a.1",
        "^0.3\n0.3.9",
        "1.*\n1.0.0",
    ])
}

pub(crate) fn catalogs() -> Vec<Vec<u8>> {
    texts(&[
        "schema: olm.package\nname: a\ndefaultChannel: s\n---\nschema: olm.channel\npackage: a\nname: s\nentries:\n- {name: a.v2, replaces: a.v1, skips: [a.v0], skipRange: '<2.0.0'}\n",
        r#"{"schema":"olm.bundle","package":"a","name":"a.v2","image":"r/a:2","properties":[{"type":"olm.package","value":{"packageName":"a","version":"2.0.0"}},{"type":"olm.package.required","value":{"packageName":"b","versionRange":">1.0.0"}},{"type":"olm.constraint","value":{"all":{"constraints":[{"cel":{"rule":"properties.exists(p, p.type == 'x')"}},{"gvk":{"group":"g","version":"v1","kind":"K"}}]}}}]}
{"schema":"olm.package","name":"a"}{"schema":"olm.channel","package":"a","name":"s","entries":[{"name":"a.v2"}]}"#,
    ])
}

pub(crate) fn requests() -> Vec<Vec<u8>> {
    let der = |pem: &Vec<u8>| {
        let text = String::from_utf8_lossy(pem);
        STANDARD.decode(text.lines().filter(|line| !line.starts_with('-')).collect::<String>()).unwrap()
    };
    let pems = files("crates/nodes/src/approver/fixtures", ".csr");
    [pems.iter().map(der).collect(), pems].concat()
}

pub(crate) fn packets() -> Vec<Vec<u8>> {
    let link = [2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2];
    let arp =
        [&link[..], &[8, 6, 0, 1, 8, 0, 6, 4, 0, 1], &link[6..], &[192, 0, 2, 2], &[0; 6], &[192, 0, 2, 1]]
            .concat();
    let mut samples = boatswain_balancer::speaker::fuzz::samples();
    samples.push(arp);
    samples
}
