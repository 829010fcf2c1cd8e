//! boatswain as its users run it: two pods of its image, under the shipped RBAC and Pod Security.

mod rig;

mod extended {
    use std::{net::SocketAddr, time::Duration};

    use boatswain_api::machines::MachinePhase;
    use boatswain_sandbox::{SandboxRegistry, SimulatedKubelet};
    use boatswain_testkit::eventually;
    use kube::ResourceExt;
    use serde_json::json;

    use super::rig::{REGISTRY, Site, shipped_image};
    use crate::{
        balancer::rig as balancer,
        hosts::{differences, inventory, upgraded},
        operators::rig::awaited,
        releases::{registries, rig as releases, rig::EXAMPLES},
        world::holds,
    };

    #[tokio::test(flavor = "multi_thread")]
    async fn each_component_works_from_a_pod_through_kills_updates_and_an_uninstall() {
        let Some(site) = Site::start().await else { return };
        site.install("1").await;
        let nodes = site.kubectl("get pods -o jsonpath={.items[*].spec.nodeName}").await.ok();
        assert!(site.hosts.iter().all(|host| nodes.contains(host.name())), "the pods share a Node: {nodes}");
        let help = site.kubectl("exec deployment/boatswain -- boatswain --help").await.ok();
        assert_eq!(help.contains("sandbox"), shipped_image().is_none(), "{help}");

        a_host_joins_and_leaves_while_the_leader_dies_and_is_updated(&site).await;
        the_pods_are_given_another_user(&site).await;
        the_hosts_under_the_pods_are_upgraded(&site).await;
        a_release_is_rolled_back(&site).await;
        an_operator_serves(&site).await;
        a_service_is_reached(&site).await;
        let _kubelet = a_machine_joins_and_gets_a_subnet(&site).await;
        assert_eq!(site.proxy.served(), ["aws.test", REGISTRY]);
        every_metric_that_is_monitored_is_served(&site).await;
        an_uninstall_harms_nothing(&site).await;
    }

    async fn a_host_joins_and_leaves_while_the_leader_dies_and_is_updated(site: &Site) {
        let (world, host) = (site.world(), site.world().boot().await);
        let (name, before, leader) = (host.name(), inventory(&host).await, site.leader().await);
        world.add(&host, &["--no-wait"]).await.ok();
        eventually("the join to begin", async || {
            let status = world.status(name).await;
            holds(status.identity.is_some(), status)
        })
        .await;
        site.kill(&leader, &site.hosts.each_ref()).await;
        world.settled(name).await;
        assert_eq!(world.bootstrap_tokens().await, "");

        world.run_pod("held", name).await;
        world.protect_pod("held").await;
        world.boatswain(&["host", "remove", name, "--no-wait"]).await.ok();
        world.blocked(&format!("host/{name}"), "PodDisruptionBudget").await;
        site.install("2").await;
        site.kill(&site.leader().await, &site.hosts.each_ref()).await;
        assert!(world.has_pod("held").await && world.budget_claims().await[0]["node"] == name);
        world.kubectl(&["delete", "poddisruptionbudget", "keep-held"]).await.ok();
        world.gone(name).await;
        assert_eq!(differences(&before, &inventory(&host).await), [""; 0]);
        assert!(world.node(name).await.is_none() && world.budget_claims().await == json!([]));
    }

    /// As on OpenShift, it is one that the image does not know. The steps that follow run under it.
    async fn the_pods_are_given_another_user(site: &Site) {
        const USER: u32 = 1_000_680_000;
        let pod = json!({ "spec": { "securityContext": { "runAsUser": USER, "runAsGroup": 0 } } });
        let patch = json!({ "spec": { "template": pod } });
        site.kubectl(&format!("patch deployment boatswain -p {patch}")).await.ok();
        eventually("two ready pods of that user", async || {
            let columns =
                "custom-columns=U:.spec.securityContext.runAsUser,R:.status.containerStatuses[0].ready";
            let listed = site.kubectl(&format!("get pods --no-headers -o {columns}")).await.ok();
            holds(listed.split_whitespace().eq([&USER.to_string(), "true"].repeat(2)), &listed)
        })
        .await;
    }

    /// The leader drains its own Node, and another finishes.
    async fn the_hosts_under_the_pods_are_upgraded(site: &Site) {
        let (world, [one, other]) = (site.world(), &site.hosts);
        let before = [world.settled(one.name()).await, world.settled(other.name()).await];
        let leader = site.leader().await.name_any();
        world.patch("hostprofile/default", json!({ "spec": { "kubelet": { "maxPods": 99 } } })).await;
        for (host, before) in site.hosts.iter().zip(&before) {
            assert_eq!(upgraded(world, host.name(), before).await.node_uid, before.node_uid);
        }
        assert_ne!(site.leader().await.name_any(), leader);
    }

    async fn a_release_is_rolled_back(site: &Site) {
        let (world, address) = (site.world(), SandboxRegistry::ADDRESS);
        for version in ["1.0.0", "1.0.1"] {
            let objects =
                [("10_a", releases::namespace(releases::APP)), ("20_a", releases::config_map("a", version))];
            let image = registries::push(world, address, version, &objects, &[]).await;
            releases::apply(world, &image.replace(address, REGISTRY)).await.ok();
            assert_eq!(releases::value_of(world, "a").await.unwrap(), version);
        }
        world.boatswain(&["release", "rollback", "--force", "--timeout=150"]).await.ok();
        assert_eq!(releases::value_of(world, "a").await.unwrap(), "1.0.0");
    }

    async fn an_operator_serves(site: &Site) {
        let (world, example) = (site.world(), |name| format!("{EXAMPLES}/operators/{name}"));

        let catalog = format!("{}/catalog", SandboxRegistry::ADDRESS);
        world
            .boatswain(&["operator", "catalog", "build", "--push", &catalog, &example("greeter/1.0.0")])
            .await
            .ok();
        let source =
            std::fs::read_to_string(example("catalog.yaml")).unwrap().replace("registry.example", REGISTRY);
        world
            .kubectl(&[
                "apply",
                "-f",
                &world.file("catalog.yaml", source),
                "-f",
                &example("subscription.yaml"),
            ])
            .await
            .ok();
        awaited(world, "greeter-system", "csv/greeter.v1.0.0", |csv| csv["status"]["phase"] == "Succeeded")
            .await;
        eventually("the operator to admit a greeting", async || {
            let tried = world
                .kubectl(&["create", "--dry-run=server", "-o", "json", "-f", &example("greeting.yaml")])
                .await;
            holds(tried.stdout.contains(r#""seen-by": "1.0.0""#), tried)
        })
        .await;
    }

    async fn a_service_is_reached(site: &Site) {
        let (world, client) = (site.world(), site.world().sandbox.add_neighbour(240).await.unwrap());
        world
            .kubectl(&[
                "apply",
                "-f",
                &balancer::example("layer2.yaml"),
                "-f",
                &balancer::example("web.yaml"),
            ])
            .await
            .ok();
        let address = SocketAddr::new(balancer::FOUR.parse().unwrap(), 80);
        eventually("an answer at the Service's address", async || {
            tokio::task::block_in_place(|| client.fetch(address, Duration::from_millis(500)))
        })
        .await;
    }

    async fn a_machine_joins_and_gets_a_subnet(site: &Site) -> SimulatedKubelet {
        let (world, aws) = (site.world(), &site.rig.aws);
        let spec =
            json!({ "provider": "aws", "regions": ["us-east-1"], "credentialsSecret": { "name": "aws" } });
        world.apply(aws.secret("boatswain-system", "aws", boatswain_testkit::aws::ACCOUNT)).await;
        world.apply(crate::accounts::rig::cloud_account("main", &spec)).await;
        for example in ["clusternetwork", "machinehealthcheck"] {
            world.kubectl(&["apply", "-f", &format!("{EXAMPLES}/{example}.yaml")]).await.ok();
        }
        site.rig.create("worker").await;
        let kubelet = site.rig.join("worker").await;
        kubelet.serving_certificate().await.unwrap();
        crate::subnets::rig::await_subnet(world, kubelet.name(), "made", |_| true).await;
        world.kubectl(&["wait", "--for=condition=Ready", "cloudaccount/main", "--timeout=150s"]).await.ok();
        kubelet
    }

    async fn every_metric_that_is_monitored_is_served(site: &Site) {
        let leader = site.leader().await.name_any();
        let path = format!("/api/v1/namespaces/boatswain-system/pods/{leader}:8080/proxy/metrics");
        let mut served = site.kubectl(&format!("get --raw {path}")).await.ok();
        served += &balancer::speaker_metrics(&site.hosts[0]).await.unwrap();
        for name in crate::deploy::monitored_metrics() {
            let family = name.trim_end_matches("_bucket");
            let is_served = [family, family.trim_end_matches("_total")]
                .iter()
                .any(|it| served.contains(&format!("# TYPE {it} ")));
            assert!(is_served, "{name} is not among {served}");
        }
    }

    async fn an_uninstall_harms_nothing(site: &Site) {
        let world = site.world();
        let list = async |kinds: &str, path: &str| {
            world
                .kubectl(&["get", kinds, "-A", "-o", &format!("jsonpath={{.items[*].metadata.{path}}}")])
                .await
                .ok()
        };
        let (kept, guarded) =
            ("nodes,hosts,machines,csv,daemonsets,hostsubnets,services", "hosts,machines,csv");
        let (before, vm) = (list(kept, "uid").await, site.rig.only_vm("worker").await.id);
        assert_ne!(list(guarded, "finalizers").await.trim(), "");
        let told = world.boatswain(&["uninstall"]).await.ok();
        assert!(told.contains("the speakers need it") && !told.contains("Lease"), "{told}");
        assert_eq!((list(kept, "uid").await, list(guarded, "finalizers").await.trim()), (before, ""));
        assert_eq!(site.kubectl("get pods -o name").await.ok(), "");
        assert!(site.rig.aws.calls().iter().all(|call| call.action() != "TerminateInstances"));
        world.kubectl(&["apply", "-f", &format!("{EXAMPLES}/operators/greeting.yaml")]).await.ok();

        // A later install goes on where that one stopped.
        world.kubectl(&["cordon", "-l", "boatswain.dev/simulated"]).await.ok();
        site.install("2").await;
        eventually("the finalizers to return", async || {
            let held = list(guarded, "finalizers").await;
            holds(held.split_whitespace().count() == 4, held)
        })
        .await;
        world.reaches("worker", MachinePhase::Running).await;
        assert_eq!(site.rig.only_vm("worker").await.id, vm);
    }
}
