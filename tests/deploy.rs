//! The chart, the kustomize base and the monitoring files under `deploy/`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    process::Command,
};

use boatswain_manifests::{read_bytes, read_file, to_yaml};
use boatswain_testkit::require_tool;
use serde_json::{Value, json};

use crate::{
    objects::crd,
    world::{PROGRAM, Ran, World},
};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy");
const COMPONENTS: [&str; 8] =
    ["hosts", "approver", "machines", "nodes", "subnets", "releases", "operators", "balancer"];
const NOTICE: &str = "# `make docs` makes this from `boatswain install --print`.\n";

fn run(program: impl AsRef<Path>, arguments: &[&str]) -> String {
    Ran::of(Command::new(program.as_ref()).args(arguments).current_dir(DEPLOY).output().unwrap()).ok()
}

fn printed(flags: &[&str]) -> Vec<Value> {
    objects(&run(PROGRAM, &[&["install", "--print"], flags].concat()))
}

fn objects(yaml: &str) -> Vec<Value> {
    read_bytes("the output", yaml.as_bytes()).unwrap().into_iter().map(|document| document.value).collect()
}

/// The objects that every component brings, and those of each, with placeholders for the chart's values.
fn chart_parts() -> Vec<(&'static str, Vec<Value>)> {
    let mut parts = Vec::from(COMPONENTS.map(|component| {
        let mut objects = printed(&[
            &format!("--components={component}"),
            "--image=image-placeholder",
            "--machine-namespaces=machine-namespace-placeholder",
            "--balancer-namespace=balancer-namespace-placeholder",
        ]);
        for list in
            objects.iter_mut().filter_map(|it| it.pointer_mut("/spec/template/spec/containers/0/args/2"))
        {
            *list = json!("components-placeholder");
        }
        (component, objects)
    }));
    let mut common = parts[0].1.clone();
    common.retain(|object| parts.iter().all(|(_, objects)| objects.contains(object)));
    parts.iter_mut().for_each(|(_, objects)| objects.retain(|object| !common.contains(object)));
    parts.push(("common", common));
    parts
}

#[test]
fn the_generated_files_are_current() {
    let parts =
        chart_parts().into_iter().map(|(name, objects)| (format!("chart/parts/{name}.yaml"), objects));
    for (path, objects) in parts.chain([("kustomize/boatswain.yaml".into(), printed(&["--image=boatswain"]))])
    {
        let documents = Vec::from_iter(objects.iter().map(|object| to_yaml(object).unwrap()));
        let (path, text) = (format!("{DEPLOY}/{path}"), NOTICE.to_owned() + &documents.join("---\n"));
        if std::env::var_os("BOATSWAIN_WRITE_DOCS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == text, "{path} is out of date; run `make docs`");
    }
}

/// Helm writes `1.0` as `1`.
fn as_floats(value: &mut Value) {
    match value {
        Value::Number(number) => *value = json!(number.as_f64()),
        Value::Array(items) => items.iter_mut().for_each(as_floats),
        Value::Object(fields) => fields.values_mut().for_each(as_floats),
        _ => {}
    }
}

/// By name, with the rules of a role in one order, and without what only Helm reads.
fn comparable(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let named = |mut object: Value| {
        object["metadata"].as_object_mut().unwrap().remove("annotations");
        as_floats(&mut object);
        if let Some(rules) = object.get_mut("rules").and_then(Value::as_array_mut) {
            rules.sort_by_key(Value::to_string);
        }
        (
            format!(
                "{} {} {}",
                object["kind"],
                object["metadata"].get("namespace").unwrap_or(&Value::Null),
                object["metadata"]["name"]
            ),
            object,
        )
    };
    objects.into_iter().map(named).collect()
}

#[test]
fn helm_renders_what_install_prints() {
    let Some(helm) = require_tool("helm") else { return };
    run(&helm, &["lint", "--strict", "chart", "--set=image=r/b:1,monitoring=true"]);
    assert!(
        run(&helm, &["show", "chart", "chart"]).contains(concat!("appVersion: ", env!("CARGO_PKG_VERSION")))
    );
    let all = COMPONENTS.join(",");
    for (values, flags) in [
        (String::new(), vec![]),
        ("components={approver},replicas=3".to_owned(), vec!["--components=approver", "--replicas=3"]),
        ("components={all}".to_owned(), vec!["--components=all"]),
        (
            format!(
                "components={{{all}}},machineNamespaces={{default,pool,boatswain-system}},balancerNamespace=edge"
            ),
            vec![
                "--components=all",
                "--machine-namespaces=default,pool,boatswain-system",
                "--balancer-namespace=edge",
            ],
        ),
    ] {
        let rendered =
            run(&helm, &["template", "chart", "-n", "elsewhere", &format!("--set=image=r/b:1,{values}")]);
        let rendered = comparable(objects(
            &rendered
                .replace("- --components\n        - all\n", &format!("- --components\n        - {all}\n")),
        ));
        let wanted = comparable(printed(&[&["--image=r/b:1"], &flags[..]].concat()));
        assert_eq!(Vec::from_iter(rendered.keys()), Vec::from_iter(wanted.keys()), "{values}");
        wanted.iter().for_each(|(name, object)| assert_eq!(&rendered[name], object, "{values}"));
    }
}

fn expressions() -> Vec<String> {
    fn collect(value: &Value, found: &mut Vec<String>) {
        found.extend(value["expr"].as_str().map(str::to_owned));
        let children = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|it| it.values()));
        children.for_each(|child| collect(child, found));
    }
    let mut found = Vec::new();
    for file in ["alerts.yaml", "dashboard.json"] {
        collect(&read_file(format!("{DEPLOY}/chart/monitoring/{file}")).unwrap()[0].value, &mut found);
    }
    found
}

/// The metrics that the alerts and the dashboard read.
pub fn monitored_metrics() -> BTreeSet<String> {
    let prefixes = ["boatswain_", "mapi_", "cluster_", "csv_", "metallb_"];
    let text = expressions().join(" ");
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| prefixes.iter().any(|prefix| word.starts_with(prefix))).map(str::to_owned).collect()
}

#[test]
fn prometheus_reads_every_query_and_each_alert_fires_when_it_should() {
    let Some(promtool) = require_tool("promtool") else { return };
    let rules =
        Vec::from_iter(expressions().into_iter().map(|expr| json!({ "record": "query", "expr": expr })));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({ "groups": [{ "name": "queries", "rules": rules }] }).to_string()).unwrap();
    run(&promtool, &["check", "rules", file.path().to_str().unwrap()]);
    run(&promtool, &["test", "rules", "../tests/alerts.yaml"]);
}

mod extended {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn either_installs_and_is_removed_without_a_host_or_a_crd() {
        let Some(helm) = require_tool("helm") else { return };
        let (world, chart) = (World::simulated().await, format!("{DEPLOY}/chart"));
        world.boatswain(&["uninstall", "--delete-crds"]).await.ok();
        world
            .kubectl(&["wait", "--for=delete", "crd/hosts.boatswain.dev", "crd/hostprofiles.boatswain.dev"])
            .await
            .ok();
        let theirs = crd("machine.openshift.io", "Machine");
        let monitors = ["PodMonitor", "PrometheusRule"].map(|kind| crd("monitoring.coreos.com", kind));
        world.apply_all([theirs].into_iter().chain(monitors)).await;
        world.kubectl(&["wait", "--for=condition=Established", "crds", "--all"]).await.ok();

        for tag in [1, 2] {
            let values = format!("--set=image=r/b:{tag},components={{all}},monitoring=true");
            world.run(&helm, &["upgrade", "--install", "boatswain", &chart, &values]).await.ok();
        }
        let pods =
            ["-n", "boatswain-system", "wait", "deployment/boatswain", "--for=jsonpath={.status.replicas}"];
        world.kubectl(&pods).await.ok();
        world.kubectl(&["apply", "-f", &format!("{DEPLOY}/../examples/hosts.yaml")]).await.ok();
        let refused = world.boatswain(&["uninstall"]).await;
        assert!(refused.code == 2 && refused.stderr.contains("Helm"), "{refused:?}");
        world.run(&helm, &["uninstall", "boatswain"]).await.ok();
        let told = world.boatswain(&["uninstall"]).await.ok();
        assert!(told.contains("machines.machine.openshift.io left: someone else made it"), "{told}");
        assert!(told.contains("hosts.boatswain.dev left: a later install"), "{told}");
        assert_eq!(world.kubectl(&["get", "hosts", "-o", "name"]).await.ok().lines().count(), 2);

        world.kubectl(&["apply", "-k", &format!("{DEPLOY}/kustomize")]).await.ok();
        world.kubectl(&pods).await.ok();
        assert!(
            world
                .boatswain(&["uninstall"])
                .await
                .ok()
                .contains("Deployment/boatswain-system/boatswain deleted")
        );
    }
}
