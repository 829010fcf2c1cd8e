//! Getting in: keys, host keys, names, bastions and sudo.

use std::path::Path;

use boatswain_sandbox::SandboxHost;
use serde_json::json;

use crate::world::World;

/// A new key pair, made by a host's own ssh-keygen: the private key's path, and the public key.
async fn new_key(world: &World, host: &SandboxHost, name: &str, flags: &str) -> (String, String) {
    let private =
        host.run(&format!("ssh-keygen -q -N '' {flags} -f /tmp/{name}; cat /tmp/{name}")).await.unwrap();
    (world.file(name, private), host.run(&format!("cat /tmp/{name}.pub")).await.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_key_a_changed_host_key_a_dead_address_and_a_bad_name_block_only_their_own_host() {
    let Some(world) = World::real().await else { return };
    let (good, other) = tokio::join!(world.boot(), world.boot());
    let controller = world.controller(&[]);
    let (wrong_key, _) = new_key(&world, &other, "wrong", "-t ed25519").await;
    world.add_at(&format!("core@{}", world.sandbox.unused_address()), "dead", &["--no-wait"]).await.ok();
    world.add_at("core@nowhere.invalid", "nameless", &["--no-wait"]).await.ok();
    // Such a server refuses by hanging up.
    other.run("sed -i '1i MaxAuthTries 1' /etc/ssh/sshd_config; systemctl restart ssh").await.unwrap();
    let refused = world.add(&other, &["--key", &wrong_key]).await;
    assert!(refused.code == 1 && refused.stdout.contains("authorized_keys"), "{refused:?}");

    world.add(&good, &[]).await.ok();
    let target = format!("host/{}", other.name());
    assert!(world.blocked(&target, "LoginRefused").await.contains("authorized_keys"));
    assert!(world.blocked("host/dead", "Unreachable").await.contains("that sshd runs"));
    assert!(world.blocked("host/nameless", "NameUnresolved").await.contains("Correct spec.address"));
    assert_eq!(
        controller.metric(&world, r#"boatswain_blocked{kind="Host",reason="Unreachable"}"#).await,
        1.0
    );
    assert!(world.event("dead", "Unreachable").await.contains("does not answer"));

    // The key was pinned at first contact, although that login failed.
    let rekey = "rm /etc/ssh/ssh_host_*; ssh-keygen -A >/dev/null; systemctl restart ssh; cat /etc/ssh/ssh_host_ed25519_key.pub";
    let host_key = other.run(rekey).await.unwrap();
    world.add(&other, &["--no-wait"]).await.ok();
    assert!(world.blocked(&target, "HostKeyChanged").await.contains("spec.hostKey"));
    other.run("test ! -e /var/lib/boatswain").await.unwrap();
    assert_eq!(world.reasons(&format!("host/{}", good.name())).await, [""; 0]);

    world.add(&other, &["--host-key", &host_key]).await.ok();
    world.boatswain(&["host", "remove", "dead", "nameless"]).await.ok();
    assert_eq!(world.reasons("").await, [""; 0]);
}

mod extended {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_host_behind_a_bastion_joins_with_an_rsa_key_and_a_fingerprint() {
        let Some(world) = World::real().await else { return };
        let (bastion, host) = tokio::join!(world.boot(), world.boot());
        let (key, public) = new_key(&world, &host, "rsa", "-t rsa -b 2048 -m PEM").await;
        let authorize =
            |options: &str| format!("echo '{options}{}' >/home/core/.ssh/authorized_keys", public.trim());
        bastion.run(&authorize("")).await.unwrap();
        host.run(&authorize(&format!("from=\"{}\" ", bastion.address()))).await.unwrap();
        let ecdsa =
            "ssh-keygen -A >/dev/null; systemctl restart ssh; ssh-keygen -lf /etc/ssh/ssh_host_ecdsa_key.pub";
        let fingerprint = host.run(ecdsa).await.unwrap();
        let _controller = world.controller(&[]);

        assert!(
            world
                .add(&host, &["--key", &key, "--host-key", &fingerprint])
                .await
                .stdout
                .contains("LoginRefused")
        );
        world.add(&host, &["--key", &key, "--bastion", &format!("core@{}", bastion.address())]).await.ok();
        let status = world.status(host.name()).await;
        assert!(status.host_key.unwrap().key.starts_with("ecdsa-") && status.bastion_host_key.is_some());
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn either_key_opens_a_host_during_a_rotation() {
        let Some(world) = World::real().await else { return };
        let host = world.boot().await;
        let name = host.name();
        let _controller = world.controller(&[]);
        world.add(&host, &[]).await.ok();
        let (next, public) = new_key(&world, &host, "next", "-t ecdsa").await;
        let read = |path: &str| std::fs::read_to_string(Path::new(path)).unwrap();

        world.patch(&format!("host/{name}"), json!({"spec": {"keySecret": {"name": "rotating"}}})).await;
        assert!(
            world
                .blocked(&format!("host/{name}"), "KeyUnusable")
                .await
                .contains("create secret generic rotating")
        );
        let keys = json!({"ssh-privatekey": read(&next), "ssh-privatekey-previous": read(world.key())});
        let metadata = json!({"name": "rotating", "namespace": "boatswain-system"});
        world
            .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys}))
            .await;
        world.settled(name).await;

        host.run(&format!("echo '{}' >/home/core/.ssh/authorized_keys", public.trim())).await.unwrap();
        world.remove(name).await.ok();
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn many_machines_that_never_answer_do_not_keep_another_host_waiting() {
        let world = World::simulated().await;
        let mute = world.sandbox.listen().unwrap();
        let login = format!("core@{}", mute.local_addr().unwrap());
        world.kubectl(&["apply", "-f", world.sandbox.profile_manifest().to_str().unwrap()]).await.ok();
        for number in 0..6 {
            world.add_at(&login, &format!("mute-{number}"), &["--no-wait"]).await.ok();
        }
        let controller = world.controller(&["--parallel=2"]);
        controller.logs("watching Hosts", 1).await;

        assert!(world.add_at("core@127.0.0.1:1", "prompt", &[]).await.stdout.contains("connection refused"));
        assert!(!controller.log().contains("timed out"), "it waited for a mute machine to be given up");
    }
}
