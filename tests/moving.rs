//! From upstream's controllers to ours, a component at a time, and back. The test plays the signs that they run.

mod extended {
    use boatswain_api::{machines::names::NAMESPACE as MACHINES, windows};
    use boatswain_nodes::{
        approver::{UPSTREAM, UPSTREAM_NAMESPACE},
        stock,
    };
    use boatswain_testkit::{corpus, eventually};
    use serde_json::{Value, json};

    use crate::{
        accounts::rig as accounts,
        approver::rig::{CLIENT, Requester, request},
        balancer::rig as balancer,
        controller::Controller,
        machines::fleet::machine,
        machines::{approval, local},
        operators::rig as operators,
        releases::rig::{self as releases, namespace, object, renewals},
        subnets::rig as subnets,
        world::{World, holds},
    };

    const ALL: &str = "--components=all";

    struct Rival {
        /// What takes its place.
        component: &'static str,
        /// The kind, namespace and name of upstream's workload, or of its Lease.
        workload: [&'static str; 3],
        /// What a dry run says of the first piece of work.
        proposal: &'static str,
        /// A `kubectl get` that prints a word for each piece of work that is done.
        done: &'static str,
    }

    /// In the guide's order.
    const RIVALS: [Rival; 8] = [
        Rival {
            component: "releases",
            workload: ["Deployment", "openshift-cluster-version", "cluster-version-operator"],
            proposal: "create Namespace/release-1",
            done: "namespaces -l release -o name",
        },
        Rival {
            component: "approver",
            workload: ["Deployment", UPSTREAM_NAMESPACE, UPSTREAM],
            proposal: "approve CertificateSigningRequest/joining-1",
            done: "csr -o jsonpath={.items[*].status.conditions[0].type}",
        },
        Rival {
            component: "machines",
            workload: ["Deployment", MACHINES, "machine-api-controllers"],
            proposal: "launch a VM",
            done: "machines -A -o jsonpath={.items[*].spec.providerID}",
        },
        Rival {
            component: "hosts",
            workload: ["Deployment", windows::NAMESPACE, windows::OPERATOR],
            proposal: "192.0.2.1",
            done: "hosts -o name",
        },
        Rival {
            component: "nodes",
            workload: ["Lease", "kube-system", stock::LEASE],
            proposal: "update the record and taints of Node/node-1",
            done: "nodes -o jsonpath={.items[*].spec.taints[?(@.key=='node.cloudprovider.kubernetes.io/shutdown')].key}",
        },
        Rival {
            component: "subnets",
            workload: ["DaemonSet", "openshift-sdn", "sdn-controller"],
            proposal: "HostSubnet",
            done: "hostsubnets -o name",
        },
        Rival {
            component: "operators",
            workload: ["Deployment", "olm", "olm-operator"],
            proposal: "a1.v1.0.0",
            done: "csv -n ops -o name",
        },
        Rival {
            component: "balancer",
            workload: ["Deployment", balancer::NAMESPACE, "metallb-controller"],
            proposal: "give Service/default/web-1",
            done: "services -o jsonpath={.items[*].status.loadBalancer.ingress[*].ip}",
        },
    ];

    impl Rival {
        async fn start(&self, world: &World) {
            let [kind, home, name] = self.workload;
            let pod = json!({ "containers": [{ "name": "a", "image": "a" }], "tolerations": [{ "operator": "Exists" }] });
            let mut workload = if kind == "Lease" {
                accounts::stock_lease("upstream")
            } else {
                releases::workload(kind, name, pod)
            };
            workload["metadata"]["namespace"] = json!(home);
            world.kubectl(&["create", "namespace", home]).await;
            world.apply(workload).await;
        }

        async fn stop(&self, world: &World) {
            let [kind, home, name] = self.workload;
            let verb: &[_] = if kind == "Deployment" { &["scale", "--replicas=0"] } else { &["delete"] };
            world.kubectl(&[verb, &["-n", home, kind, name]].concat()).await.ok();
        }

        async fn pieces_done(&self, world: &World) -> usize {
            let words = Vec::from_iter(["get"].into_iter().chain(self.done.split(' ')));
            world.kubectl(&words).await.ok().split_whitespace().count()
        }
    }

    /// Gives each component its `number`th piece of work.
    async fn ask(world: &World, number: u8) {
        let labelled = |number| {
            object(
                "v1",
                "Namespace",
                &format!("release-{number}"),
                json!({ "metadata": { "labels": { "release": "" } } }),
            )
        };
        let objects = Vec::from_iter((1..=number).map(|number| ("10_a", labelled(number))));
        releases::request(world, &releases::build(world, &format!("1.0.{number}"), &objects).await).await;
        let entries =
            Value::from_iter((1..=number).map(|number| (format!("192.0.2.{number}"), "username=capi")));
        let spec = json!({ "name": format!("a{number}"), "source": "test", "sourceNamespace": "olm" });
        let within = |home: &str, field: &str, value: Value| json!({ "metadata": { "namespace": home }, field: value });
        let items = [
            machine(
                &format!("m-{number}"),
                &json!({ "kind": "LocalMachineProviderConfig", "mode": "instant" }),
            ),
            object("v1", "ConfigMap", windows::INSTANCES, within(windows::NAMESPACE, "data", entries)),
            object(
                "operators.coreos.com/v1alpha1",
                "Subscription",
                &format!("a{number}"),
                within(operators::HOME, "spec", spec),
            ),
            balancer::service(&format!("web-{number}"), json!({}), 80),
        ];
        world.apply(json!({ "apiVersion": "v1", "kind": "List", "items": items })).await;

        let (name, token) = (format!("joining-{number}"), format!("token{number}"));
        approval::machine_with(world, &name, approval::with_token(&token, approval::named(&name))).await;
        Requester::token(world, &token).await.file(&name, CLIENT, request(&name, &[])).await;

        let vm = world.launch_vm(&format!("node-{number}"), &local::instant(), "").await;
        let mut node = subnets::node(&format!("node-{number}"));
        node["spec"] = json!({ "providerID": vm.provider_id });
        world.sandbox.vms().stop(&format!("node-{number}")).await.unwrap();
        subnets::register(world, node).await;
    }

    async fn prepare() -> World {
        let world = World::simulated_without_pod_cidrs().await;
        for crds in ["crds/machines", "crds/releases"].into_iter().filter_map(corpus) {
            world.kubectl(&["create", "-f", crds.to_str().unwrap()]).await.ok();
        }
        world.boatswain(&["install", "--no-deployment", ALL]).await.ok();
        for rival in &RIVALS {
            rival.start(&world).await;
        }
        subnets::set_ranges(&world, &["10.128.0.0/16"]).await;
        world.apply(balancer::pool("lan", &["198.51.100.0/28"])).await;
        world
            .apply(accounts::cloud_account("sandbox", &json!({ "provider": "local", "regions": ["local"] })))
            .await;
        world.apply(namespace(operators::HOME)).await;
        world
            .apply(object(
                "operators.coreos.com/v1",
                "OperatorGroup",
                "g",
                json!({ "metadata": { "namespace": operators::HOME } }),
            ))
            .await;
        ["a1", "a2"].iter().for_each(|package| operators::op(package, "1.0.0").write(&world.path("bundles")));
        operators::publish_folders(&world, &[&world.path("bundles")]).await;
        world
    }

    /// Installs the components of the first so many rivals and no others, and runs them with just those permissions.
    async fn run_first(world: &World, count: usize) -> Controller {
        let names = Vec::from_iter(RIVALS[..count].iter().map(|rival| rival.component));
        let components = format!("--components={}", names.join(","));
        world.boatswain(&["install", "--no-deployment", &components]).await.ok();
        let controller = world.controller(&[&components, "--lease-duration=9", "--inventory-interval=1"]);
        controller.logs("leading", 1).await;
        controller
    }

    /// Waits for these counts, and checks that they outlast some seconds of the leader's work.
    async fn await_done(world: &World, expected: [usize; RIVALS.len()]) {
        let done =
            async || futures::future::join_all(RIVALS.iter().map(|rival| rival.pieces_done(world))).await;
        eventually(&format!("the work done to be {expected:?}"), async || {
            let done = done().await;
            holds(done == expected, done)
        })
        .await;
        renewals(world, 2).await;
        assert_eq!(done().await, expected);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_dry_run_shows_the_work_and_each_component_does_it_only_while_its_rival_is_stopped() {
        let world = &prepare().await;
        ask(world, 1).await;
        let rehearsal = world.controller(&[ALL, "--dry-run"]);
        for rival in &RIVALS {
            rehearsal.logs(&format!("would stand aside for {}", rival.workload.join("/")), 1).await;
            eventually(rival.proposal, async || {
                let log = rehearsal.log();
                let is_told =
                    log.lines().any(|line| line.contains("dry run: would") && line.contains(rival.proposal));
                if is_told { Ok(()) } else { Err(log) }
            })
            .await;
        }
        drop(rehearsal);
        assert_eq!(world.proxy.writes(), []);

        let mut expected = [0; RIVALS.len()];
        for (place, rival) in RIVALS.iter().enumerate() {
            let mut running = run_first(world, place + 1).await;
            await_done(world, expected).await;
            world.boatswain(&["pause"]).await.ok();
            rival.stop(world).await;
            world.boatswain(&["resume"]).await.ok();
            expected[place] = 1;
            await_done(world, expected).await;
            assert!(running.terminate().await.success());
        }

        let mut running = run_first(world, RIVALS.len()).await;

        for rival in RIVALS.iter().rev() {
            rival.start(world).await;
            world
                .kubectl(&["scale", "--replicas=1", "-n", rival.workload[1], "deployment", rival.workload[2]])
                .await;
        }
        renewals(world, 2).await;
        ask(world, 2).await;
        await_done(world, expected).await;
        assert!(running.terminate().await.success());
        let mut running = run_first(world, 1).await;
        await_done(world, expected).await;
        assert!(running.terminate().await.success());
        world.boatswain(&["uninstall"]).await.ok();
        for rival in &RIVALS {
            assert_eq!(rival.pieces_done(world).await, 1, "{}", rival.done);
        }
        let finalizers = world
            .kubectl(&["get", "machines", "-A", "-o", "jsonpath={.items[*].metadata.finalizers}"])
            .await
            .ok();
        assert_eq!(
            finalizers.contains("machine.machine.openshift.io"),
            corpus("crds").is_some(),
            "upstream's own stays"
        );
    }
}
