//! Ways in which AWS seems to say that something is wrong or gone, when it is not.

mod extended {
    use std::time::Duration;

    use boatswain_api::machines::{
        Machine,
        MachinePhase::{Failed, Provisioned, Running},
        names::NAMESPACE,
    };
    use boatswain_testkit::{
        aws::{ACCOUNT, Fate},
        eventually,
    };
    use kube::ResourceExt;

    use super::super::rig::{CREDENTIALS, Rig, vm_id};
    use crate::{machines::fleet::machine_set, world::holds};

    /// More than it takes for a denied VM to count as gone, and for its Machine to be deleted.
    const POLLS: usize = 8;
    const OTHER_ACCOUNT: &str = "222222222222";

    fn uids(machines: &[Machine]) -> Vec<Option<String>> {
        machines.iter().map(ResourceExt::uid).collect()
    }

    async fn all(rig: &Rig) -> Vec<Machine> {
        rig.world.machines().list(&Default::default()).await.unwrap().items
    }

    async fn blocked(rig: &Rig, machine: &Machine, reason: &str) {
        eventually(reason, async || {
            let blockers = rig.world.machines().get(&machine.name_any()).await.unwrap().blockers();
            holds(blockers.iter().any(|blocker| blocker.reason.to_string() == reason), blockers)
        })
        .await;
    }

    #[tokio::test]
    async fn throttling_lag_and_a_full_zone_fail_no_machine() {
        let Some(rig) = Rig::start().await else { return };
        let (aws, world) = (&rig.aws, &rig.world);
        aws.set_describe_lag(Duration::from_secs(5));
        aws.set_transition_time(Duration::from_secs(6));
        aws.plan("GetCallerIdentity", [Fate::Refuse(400, "Throttling")]);
        aws.plan("DescribeImages", [Fate::THROTTLE; 3]);
        aws.plan("DescribeSubnets", [Fate::Refuse(500, "InternalError"); 3]);
        let full = Fate::Refuse(500, "InsufficientInstanceCapacity");
        let launches = [Fate::THROTTLE, full, Fate::LoseAnswer, Fate::THROTTLE, Fate::Pass, Fate::CutAnswer];
        aws.plan("RunInstances", launches.repeat(2));
        aws.plan("DescribeInstances", [Fate::THROTTLE, Fate::THROTTLE, Fate::THROTTLE, Fate::Pass].repeat(2));
        let _controller = world.machine_controller();
        world.apply(machine_set("workers", 5, &rig.spec)).await;
        let first = eventually("five Machines", async || {
            let machines = all(&rig).await;
            holds(machines.len() == 5, machines.len()).map(|()| machines)
        })
        .await;

        eventually("every VM to be seen running", async || {
            let machines = all(&rig).await;
            assert_eq!(uids(&machines), uids(&first), "a Machine was replaced");
            assert!(machines.iter().all(|machine| machine.phase() != Some(Failed)), "{machines:#?}");
            let state =
                |machine: &Machine| machine.annotations().get("machine.openshift.io/instance-state").cloned();
            let seen: Vec<_> = machines.iter().map(|machine| (state(machine), machine.blockers())).collect();
            holds(
                seen.iter()
                    .all(|(state, blockers)| state.as_deref() == Some("running") && blockers.is_empty()),
                seen,
            )
        })
        .await;
        assert_eq!(rig.console().launched().await.len(), 5);
    }

    #[tokio::test]
    async fn stripped_tags_and_another_accounts_credentials_delete_nothing() {
        let Some(rig) = Rig::start().await else { return };
        let (aws, world) = (&rig.aws, &rig.world);
        let mut controller = world.machine_controller();
        world.apply(machine_set("workers", 2, &rig.spec)).await;
        let machines = world.await_machines(2, Provisioned).await;
        // No kubelet is left to vouch for either VM.
        let node = rig.join(&machines[0].name_any()).await.name().to_owned();
        world.kubectl(&["-n", "kube-node-lease", "delete", "lease", &node]).await.ok();
        let assert_untouched = async || {
            let now = all(&rig).await;
            assert_eq!(uids(&now), uids(&machines));
            assert_eq!([now[0].phase(), now[1].phase()], [Some(Running), Some(Provisioned)]);
            assert_eq!(rig.nodes().get(&node).await.unwrap().spec.unwrap().unschedulable, None);
            assert_eq!(aws.count("TerminateInstances"), 0);
        };

        for machine in &machines {
            rig.console().strip_tags(vm_id(machine)).await;
        }
        assert!(rig.console().running().await.iter().all(|vm| vm.name.is_empty()));
        rig.await_polls(POLLS).await;
        assert_untouched().await;

        aws.console(OTHER_ACCOUNT).create_network("test-private", "test-node").await;
        world.apply(aws.secret(NAMESPACE, CREDENTIALS, OTHER_ACCOUNT)).await;
        blocked(&rig, &machines[0], "CloudAccountChanged").await;
        drop(controller);
        controller = world.machine_controller();
        // A Machine that is made now keeps the other account's inventory going, which shows time passing.
        rig.create("elsewhere").await;
        rig.world.reaches("elsewhere", Provisioned).await;
        rig.await_polls(POLLS).await;
        rig.world.delete_machine("elsewhere").await;
        rig.world.is_removed("elsewhere").await;
        assert!(
            aws.calls().iter().all(|call| call.action() != "TerminateInstances" || call.account != ACCOUNT)
        );
        assert_eq!(uids(&all(&rig).await), uids(&machines));

        // Even a Machine that a person deletes is kept, or its VM would be left running with nothing to show it.
        world.kubectl(&["-n", NAMESPACE, "delete", "machineset/workers", "--wait=false"]).await.ok();
        eventually("the deletions to be held", async || {
            let now = all(&rig).await;
            let is_held =
                |machine: &Machine| machine.phase().is_some_and(|phase| phase.to_string() == "Deleting");
            holds(now.len() == 2 && now.iter().all(is_held), now.len())
        })
        .await;
        assert_eq!(rig.console().running().await.len(), 2);
        assert_eq!(rig.nodes().get(&node).await.unwrap().spec.unwrap().unschedulable, None);
        world.apply(aws.secret(NAMESPACE, CREDENTIALS, ACCOUNT)).await;
        world.await_machines(0, Running).await;
        assert_eq!(rig.console().running().await, []);
        drop(controller);
    }

    #[tokio::test]
    async fn a_reused_private_dns_name_harms_no_node() {
        let Some(rig) = Rig::start().await else { return };
        let _controller = rig.world.machine_controller();
        let vanish = async |name: &str| {
            let vm = rig.only_vm(name).await;
            rig.console().terminate(&vm.id).await;
            rig.world.reaches(name, Failed).await;
            rig.aws.forget(&vm.id);
            rig.aws.reuse_address(&vm.address);
        };
        rig.create("first").await;
        let name = rig.join("first").await.name().to_owned();
        vanish("first").await;

        // The first Node is deleted by other means, and its Machine only when the name is another's.
        rig.nodes().delete(&name, &Default::default()).await.unwrap();
        rig.create("second").await;
        let second = rig.join("second").await;
        assert_eq!(second.name(), name);
        let uid = rig.nodes().get(&name).await.unwrap().uid();
        rig.world.delete_machine("first").await;
        rig.world.is_removed("first").await;
        let node = rig.nodes().get(&name).await.unwrap();
        assert_eq!(node.annotations()["machine.openshift.io/machine"], format!("{NAMESPACE}/second"));
        assert_eq!((node.uid(), node.spec.unwrap().unschedulable), (uid.clone(), None));

        // The second Node stays, so the third Machine must not take it for its own.
        drop(second);
        vanish("second").await;
        rig.create("third").await;
        rig.world.reaches("third", Provisioned).await;
        let third = rig.boot("third").await;
        eventually("its request to be refused", async || {
            let reasons = rig.world.reasons("").await;
            holds(reasons.contains(&"NodeNameTaken".to_owned()), reasons)
        })
        .await;
        assert_eq!(rig.world.machines().get("third").await.unwrap().node_ref(), None);
        rig.world.delete_machine("second").await;
        third.ready().await.unwrap();
        let linked = rig.world.reaches("third", Running).await.node_ref().unwrap().uid.clone();
        rig.world.is_removed("second").await;
        assert_eq!(rig.nodes().get(&name).await.unwrap().uid(), Some(linked.clone()));
        assert_ne!(Some(linked), uid);
    }
}
