//! A launch is cut off at every point. A Machine that stays must have one VM, and one that goes, none.

mod extended {
    use std::time::Duration;

    use boatswain_api::machines::MachinePhase::Provisioned;
    use boatswain_testkit::aws::Stage;

    use super::super::rig::{Rig, vm_id};
    use crate::controller::Controller;

    /// The successor must record the Machine's one VM, even if it cannot see it yet.
    async fn recover(rig: &Rig, name: &str) -> Controller {
        let controller = rig.world.machine_leader().await;
        let machine = rig.world.reaches(name, Provisioned).await;
        assert_eq!(vm_id(&machine), rig.only_vm(name).await.id, "{name}");
        controller
    }

    #[tokio::test]
    async fn a_kill_at_any_point_of_a_launch_leaves_exactly_one_vm() {
        let Some(rig) = Rig::start().await else { return };
        let (mut controller, mut names) = (rig.world.machine_leader().await, Vec::new());
        for (lag, label) in [(Duration::ZERO, "seen"), (Duration::from_secs(5), "unseen")] {
            rig.aws.set_describe_lag(lag);
            for write in 1.. {
                let name = format!("{label}-after-write-{write}");
                let held = rig.world.proxy.hold_after_write(write);
                rig.create(&name).await;
                held.await;
                drop(controller);
                rig.world.proxy.release();
                let stored = rig.world.machines().get(&name).await.unwrap();
                controller = recover(&rig, &name).await;
                names.push(name);
                if stored.record().is_some_and(|record| record.vm.is_some()) {
                    break;
                }
            }
            for (point, stage, goes_on) in [
                ("lost", Stage::Request, false),
                ("sent", Stage::Request, true),
                ("unheard", Stage::Answer, false),
            ] {
                let (name, mut hold) = (format!("{label}-{point}"), rig.aws.hold("RunInstances", stage));
                rig.create(&name).await;
                hold.reached().await;
                drop(controller);
                if goes_on {
                    hold.release();
                }
                controller = recover(&rig, &name).await;
                names.push(name);
            }
        }

        // The dead controller's request arrives only after its successor has launched, with a newer image about.
        let mut late = rig.aws.hold("RunInstances", Stage::Request);
        rig.create("overtaken").await;
        late.reached().await;
        drop(controller);
        let newer = rig.console().ec2("Action=RegisterImage&Name=worker-3").await;
        let _controller = recover(&rig, "overtaken").await;
        late.release();
        names.push("overtaken".into());
        rig.await_polls(2).await;
        let newer = boatswain_testkit::aws::element(&newer, "imageId").unwrap();
        assert!(!rig.only_vm("overtaken").await.xml.contains(newer), "the launch was resolved anew");

        let running: Vec<_> = rig.console().running().await.into_iter().map(|vm| vm.name).collect();
        assert_eq!(running, names);
    }

    #[tokio::test]
    async fn a_deletion_during_a_launch_leaves_no_vm() {
        let Some(rig) = Rig::start().await else { return };
        let mut controller = rig.world.machine_leader().await;
        rig.aws.set_describe_lag(Duration::from_secs(3));
        rig.aws.set_transition_time(Duration::from_secs(2));
        for (name, stage, killed, goes_on) in [
            ("sent", Stage::Request, false, true),
            ("answered", Stage::Answer, false, true),
            ("unheard", Stage::Answer, false, false),
            ("killed-unheard", Stage::Answer, true, false),
            ("killed-sent", Stage::Request, true, true),
            ("killed-lost", Stage::Request, true, false),
        ] {
            let mut hold = rig.aws.hold("RunInstances", stage);
            rig.create(name).await;
            hold.reached().await;
            rig.world.delete_machine(name).await;
            if killed {
                drop(controller);
                controller = rig.world.machine_leader().await;
            }
            if goes_on {
                hold.release();
            } else {
                drop(hold);
            }
            rig.world.is_removed(name).await;
            assert_eq!(rig.console().running().await, [], "{name}");
        }
        let launched: Vec<_> = rig.console().launched().await.into_iter().map(|vm| vm.name).collect();
        assert_eq!(launched, ["sent", "answered", "unheard", "killed-unheard", "killed-sent"]);
    }
}
