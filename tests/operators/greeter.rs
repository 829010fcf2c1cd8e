//! The example operator, pulled from a real registry onto a real host, and called by the real API server.

mod extended {
    use std::{cell::Cell, path::Path};

    use boatswain_sandbox::SandboxRegistry;
    use boatswain_testkit::{eventually, require_tool};
    use serde_json::{Value, json};

    use crate::{
        operators::rig::*,
        world::{PROGRAM, World, holds},
    };

    const OWN: &str = "greeter-system";

    /// One call of each sort. Returns the versions that admitted a greeting and that served the aggregated API.
    async fn call(world: &World) -> Result<[Value; 2], String> {
        let example = format!("{EXAMPLES}/operators/greeting.yaml");
        let stored = world
            .kubectl(&[
                "get",
                "greetings.v1.greeter.example/hello",
                "greetings.v1alpha1.greeter.example/hello",
                "-o",
                "jsonpath={.items[*].spec}",
            ])
            .await;
        holds(
            stored.stdout == r#"{"message":"Hello from an operator"} {"text":"Hello from an operator"}"#,
            stored,
        )?;
        let admitted =
            world.kubectl(&["replace", "--dry-run=server", "-o", "json", "-f", &example]).await.result()?;
        let build = world
            .kubectl(&["get", "--raw", "/apis/about.greeter.example/v1/builds/running"])
            .await
            .result()?;
        let [admitted, build] = [admitted, build].map(|text| serde_json::from_str::<Value>(&text).unwrap());
        Ok([admitted["metadata"]["labels"]["seen-by"].clone(), build["version"].clone()])
    }

    async fn await_served_by(world: &World, version: &str) {
        eventually(&format!("{version} to serve"), async || {
            call(world).await.and_then(|served| holds(served == [version; 2], served))
        })
        .await;
    }

    /// Plays `change`, and fails if any call meanwhile does.
    async fn while_calling(world: &World, change: impl Future<Output = ()>) {
        let is_done = Cell::new(false);
        let calling = async {
            while !is_done.get() {
                call(world).await.unwrap();
            }
        };
        tokio::join!(calling, async { (change.await, is_done.set(true)) });
    }

    async fn authorities(world: &World) -> Vec<Value> {
        let hook = |kind: &str| {
            format!(
                "get {kind}webhookconfigurations -o jsonpath={{.items[0].webhooks[0].clientConfig.caBundle}}"
            )
        };
        let crd =
            "get crd/greetings.greeter.example -o jsonpath={.spec.conversion.webhook.clientConfig.caBundle}"
                .to_owned();
        let mut all = vec![
            get_in(world, OWN, "secret/greeter-service-cert").await.unwrap()["data"]["olmCAKey"].clone(),
        ];
        for words in [
            hook("validating"),
            hook("mutating"),
            crd,
            "get apiservice/v1.about.greeter.example -o jsonpath={.spec.caBundle}".into(),
        ] {
            all.push(kubectl(world, &words).await.ok().into());
        }
        all
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn it_serves_through_install_restart_upgrade_rollback_rotation_removal_and_reinstallation() {
        let (Some(_), Some(world)) = (require_tool("docker-registry"), World::real().await) else { return };
        let world = &prepare(world).await;
        world.boatswain(&["install", "--no-deployment", "--components=hosts,approver,operators"]).await.ok();
        let (_running, host) =
            (world.controller(&["--components=hosts,approver,operators"]), world.boot().await);
        world.add(&host, &[]).await.ok();
        world.sandbox.route_to_pods().await.unwrap();
        let (registry, address) = (world.sandbox.start_registry().await.unwrap(), SandboxRegistry::ADDRESS);
        let example = |name: &str| format!("{EXAMPLES}/operators/{name}");
        let publish = async |folder: &str| {
            let (catalog, bundles) = (format!("{address}/catalog"), format!("{address}/bundles"));
            world
                .boatswain(&[
                    "operator",
                    "catalog",
                    "build",
                    "--push",
                    &catalog,
                    "--push-bundles",
                    &bundles,
                    &example(folder),
                ])
                .await
                .ok();
        };
        publish("greeter/1.0.0").await;
        let catalog = std::fs::read_to_string(example("catalog.yaml"))
            .unwrap()
            .replace("registry.example", address)
            .replace("10m", "1s");
        for file in
            [example("settings.yaml"), world.file("catalog.yaml", catalog), example("subscription.yaml")]
        {
            world.kubectl(&["apply", "-f", &file]).await.ok();
        }

        told(world, "sub/greeter", "registry.example/greeter-operator:1.0.0").await;
        assert_eq!(kubectl(world, "get validatingwebhookconfigurations -o name").await.ok(), "");
        registry
            .push_program(Path::new(PROGRAM), &["greeter-operator:1.0.0", "greeter-operator:1.1.0"])
            .await
            .unwrap();
        let installed =
            awaited(world, OWN, "csv/greeter.v1.0.0", |it| it["status"]["phase"] == "Succeeded").await;
        eventually("a greeting", async || {
            world.kubectl(&["apply", "-f", &example("greeting.yaml")]).await.result()
        })
        .await;
        await_served_by(world, "1.0.0").await;
        let mute = json!({ "apiVersion": "greeter.example/v1", "kind": "Greeting", "metadata": { "name": "mute" }, "spec": {} });
        assert!(
            world
                .kubectl(&["create", "-f", &world.file("mute.json", mute.to_string())])
                .await
                .stderr
                .contains("a greeting needs a message")
        );

        world.kubectl(&["-n", OWN, "delete", "pods", "--all"]).await.ok();
        await_served_by(world, "1.0.0").await;
        assert_eq!(history(&get_in(world, OWN, "csv/greeter.v1.0.0").await.unwrap()), history(&installed));

        while_calling(world, async {
            publish("greeter").await;
            awaited(world, OWN, "csv/greeter.v1.0.0", Value::is_null).await;
        })
        .await;
        await_served_by(world, "1.1.0").await;

        while_calling(world, async {
            drop(operator(world, &format!("rollback greeter -n {OWN}")).await.ok())
        })
        .await;
        await_served_by(world, "1.0.0").await;

        let old = authorities(world).await.remove(0);
        let length = |authority: &Value| authority.as_str().unwrap().len();
        while_calling(world, async {
            world
                .kubectl(&[
                    "-n",
                    OWN,
                    "annotate",
                    "csv/greeter.v1.0.0",
                    "boatswain.dev/rotate-certificates=1",
                ])
                .await
                .ok();
            eventually("the new CA alone to be trusted", async || {
                let all = authorities(world).await;
                holds(
                    all.iter().all(|it| *it == all[0] && *it != old && length(it) < length(&old) * 3 / 2),
                    all,
                )
            })
            .await;
        })
        .await;
        await_served_by(world, "1.0.0").await;
        assert!(!events(world, OWN).await.iter().any(|it| it.starts_with("Warning")));

        operator(world, &format!("remove greeter -n {OWN}")).await.ok();
        await_nothing_left(world).await;
        eventually("the greeting to be readable", async || {
            world.kubectl(&["get", "greetings.v1.greeter.example", "-o", "name"]).await.result()
        })
        .await;
        operator(world, &format!("install greeter -n {OWN}")).await.ok();
        await_served_by(world, "1.1.0").await;
        operator(world, &format!("remove greeter -n {OWN} --delete-crds")).await.ok();
        awaited(world, "", "crd/greetings.greeter.example", Value::is_null).await;
    }
}
