//! A launch is cut off at every point. A Machine that stays must have one VM, and one that goes, nothing.

mod extended {
    use boatswain_api::machines::MachinePhase::Provisioned;
    use boatswain_testkit::azure::Stage;

    use super::super::rig::{PUT_ADDRESS, PUT_NIC, PUT_VM, Rig, parts};
    use crate::controller::Controller;

    const STEPS: [(&str, &str); 3] = [("address", PUT_ADDRESS), ("nic", PUT_NIC), ("vm", PUT_VM)];

    async fn recover(rig: &Rig, name: &str) -> Controller {
        let controller = rig.world.machine_leader().await;
        let machine = rig.world.reaches(name, Provisioned).await;
        assert_eq!(machine.spec.provider_id, Some(rig.provider_id(name)));
        controller
    }

    #[tokio::test]
    async fn a_kill_at_any_point_of_a_launch_leaves_exactly_one_vm() {
        let rig = Rig::start().await;
        rig.azure.set_page_size(10);
        let (mut controller, mut names) = (rig.world.machine_leader().await, Vec::new());
        for write in 1.. {
            let name = format!("after-write-{write}");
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
        for (step, action) in STEPS {
            // A late request is the dead controller's, which arrives only after its successor has launched.
            for (point, stage, is_late) in [
                ("lost", Stage::Request, false),
                ("unheard", Stage::Answer, false),
                ("late", Stage::Request, true),
            ] {
                let (name, mut hold) = (format!("{step}-{point}"), rig.azure.hold(action, stage));
                rig.create(&name).await;
                hold.reached().await;
                drop(controller);
                controller = recover(&rig, &name).await;
                if is_late {
                    hold.release();
                }
                names.push(name);
            }
        }
        // Each VM has the user data whose token is still good.
        let _kubelets = tokio::join!(rig.join("vm-unheard"), rig.join("vm-late"), rig.join("nic-late"));

        assert_eq!(rig.console().launched(), names);
        let (mut billed, mut expected) =
            (rig.console().billed(), names.iter().flat_map(|name| parts(name)).collect::<Vec<_>>());
        billed.sort();
        expected.sort();
        assert_eq!(billed, expected);
    }

    #[tokio::test]
    async fn a_kill_and_a_deletion_during_a_launch_leave_nothing() {
        let rig = Rig::start().await;
        let mut controller = rig.world.machine_leader().await;
        for (name, action) in STEPS {
            let mut hold = rig.azure.hold(action, Stage::Answer);
            rig.create(name).await;
            hold.reached().await;
            drop(controller);
            assert!(rig.console().billed().contains(&format!("{name}-publicip")));
            rig.world.delete_machine(name).await;
            controller = rig.world.machine_leader().await;
            rig.world.is_removed(name).await;
            assert_eq!(rig.console().billed(), [""; 0], "left by {name}");
        }
    }
}
