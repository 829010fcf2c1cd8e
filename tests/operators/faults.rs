//! An install, an upgrade, a rollback, a removal, a rotation and a change of targets end the same whatever befalls the controller.

mod extended {
    use base64::{Engine, engine::general_purpose::STANDARD};
    use boatswain_testkit::eventually;
    use serde_json::json;

    use crate::{
        disturbance::{assert_disturbed, disturb},
        kills::{Victim, points},
        operators::rig::*,
        world::{World, holds},
    };

    const STEPS: [&str; 3] = ["install a --version 1.0.0", "install a --version x", "rollback a"];

    async fn stock(world: &World) {
        let a = |version| op("a", version).with_webhooks().needing("b", "1.x");
        publish(world, &[a("1.0.0"), a("1.1.0"), op("b", "1.0.0")]).await;
    }

    /// Returns what each step left, which must be `expected` if that is given.
    async fn play(world: &World, expected: Option<&[Vec<String>]>) -> Vec<Vec<String>> {
        let mut states = Vec::new();
        for (position, (step, version)) in STEPS.into_iter().zip(["1.0.0", "1.1.0", "1.0.0"]).enumerate() {
            operator(world, step).await.ok();
            await_only(world, &format!("a.v{version} b.v1.0.0")).await;
            let state = eventually(step, async || {
                let state = owned(world).await;
                let is_clean = state.iter().all(|it| {
                    it.contains(&format!("a.v{version}\""))
                        && !it.contains(if position == 1 { "a.v1.0.0" } else { "a.v1.1.0" })
                        || it.ends_with("b.v1.0.0\"")
                });
                holds(is_clean && expected.is_none_or(|expected| expected[position] == state), &state)
                    .map(|()| state)
            });
            states.push(state.await);
        }
        for package in ["a", "b"] {
            operator(world, &format!("remove {package}")).await.ok();
        }
        await_nothing_left(world).await;
        kubectl(world, "delete crd things.a.example things.b.example").await.ok();
        states
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn they_survive_a_kill_after_a_write() {
        let world = &prepare(World::simulated().await).await;
        let (_node, mut victim) = (add_node(world).await, Victim::start(world, controller));
        stock(world).await;
        let before = world.proxy.writes().len();
        let states = play(world, None).await;
        assert_eq!(states[0], states[2]);
        let writes = world.proxy.writes().len() - before;
        victim.kill_in_rounds(writes, async |_| drop(play(world, Some(&states)).await)).await;
    }

    /// Rotates the certificate of `a`, and moves it to `target`.
    async fn rotate_and_move(world: &World, [target, former]: [&str; 2], round: usize) {
        let read = async |object: &str, path: &str| {
            kubectl(world, &format!("get {object} -o jsonpath={{{path}}}")).await.ok()
        };
        let (secret, certificate) = ("secret/a-service-cert", r".data.tls\.crt");
        let served = read(secret, certificate).await;
        kubectl(
            world,
            &format!("annotate --overwrite csv/a.v1.0.0 boatswain.dev/rotate-certificates={round}"),
        )
        .await
        .ok();
        patch(world, "og/ops", json!({ "spec": { "targetNamespaces": [target] } })).await;
        eventually("the new certificate alone to be trusted, in the new target", async || {
            let trusted = read("validatingwebhookconfigurations", "..caBundle").await;
            let authorities =
                String::from_utf8(STANDARD.decode(&trusted).unwrap()).unwrap().matches("BEGIN").count();
            let bound = kubectl(
                world,
                "get rolebindings -A -l olm.owner=a.v1.0.0 -o jsonpath={..metadata.namespace}",
            )
            .await
            .ok();
            let is_rotated = authorities == 1
                && read(secret, ".data.olmCAKey").await == trusted
                && read(secret, certificate).await != served;
            let is_moved =
                bound.split(' ').any(|it| it == target) && !bound.split(' ').any(|it| it == former);
            holds(
                is_rotated
                    && is_moved
                    && read("validatingwebhookconfigurations", "..values[0]").await == target,
                (authorities, bound),
            )
        })
        .await;
        await_only(world, "a.v1.0.0").await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_rotation_and_a_change_of_targets_survive_a_kill_after_a_write() {
        let world = &prepare(World::simulated().await).await;
        let (_node, mut victim) = (add_node(world).await, Victim::start(world, controller));
        let validating = op("a", "1.0.0").with_webhooks().with(|op| {
            op.csv["spec"]["webhookdefinitions"].as_array_mut().unwrap().pop();
            op.csv["spec"]["installModes"] = json!([{ "type": "SingleNamespace", "supported": true }]);
        });
        publish(world, &[validating]).await;
        operator(world, "install a --targets default").await.ok();
        let (before, mut targets, mut killed) = (world.proxy.writes().len(), ["olm", "default"], false);
        rotate_and_move(world, targets, 0).await;
        for point in points(world.proxy.writes().len() - before) {
            targets.reverse();
            killed |= victim.kill_during(point, rotate_and_move(world, targets, point)).await;
        }
        assert!(killed);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn they_survive_lagging_watches_cut_watches_and_errors() {
        let (.., world) = &start().await;
        stock(world).await;
        let states = play(world, None).await;
        disturb(world, 500, 0.1);
        play(world, Some(&states)).await;
        assert_disturbed(world);
    }
}
