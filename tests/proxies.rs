//! The command line behind a company's proxy. `in_cluster` and `machines::azure::proxy` have the controllers there.

mod extended {
    use std::{net::Ipv4Addr, path::Path};

    use boatswain_sandbox::SandboxRegistry;
    use boatswain_testkit::{WebProxy, require_tool};

    use crate::{
        releases::{registries, rig},
        world::World,
    };

    /// The sandbox has no name server, so only the proxy knows these names.
    #[tokio::test(flavor = "multi_thread")]
    async fn the_api_server_and_registries_are_reached_through_it_unless_they_are_exempt() {
        let Some(world) = World::real().await else { return };
        let Some(_) = require_tool("docker-registry") else { return };
        let _registry = world.sandbox.start_registry().await.unwrap();
        let direct = std::fs::read_to_string(world.sandbox.kubeconfig()).unwrap();
        let port = direct.split("127.0.0.1:").nth(1).unwrap().split(|c: char| !c.is_ascii_digit()).next();
        let ports = [("kubernetes", port.unwrap().parse().unwrap()), ("registry.test", 5000)];
        let proxy = world.sandbox.within(|| WebProxy::start(Ipv4Addr::LOCALHOST, &ports)).unwrap();
        let behind = async |setting: &str, words: &[&str]| {
            let through = format!("HTTPS_PROXY={}", proxy.url);
            world.run(Path::new("env"), &[&[&through, setting, "boatswain"], words].concat()).await
        };

        behind("NO_PROXY=.example,127.0.0.0/8", &["host", "list"]).await.ok();
        assert_eq!(proxy.served(), [""; 0]);
        let by_name = world.file("by-name.kubeconfig", direct.replace("127.0.0.1", "kubernetes"));
        behind(&format!("KUBECONFIG={by_name}"), &["host", "list"]).await.ok();
        assert_eq!(proxy.served(), ["kubernetes"]);

        let image = registries::push(
            &world,
            SandboxRegistry::ADDRESS,
            "1.0.0",
            &[("10_a", rig::namespace("a"))],
            &[],
        )
        .await;
        let info = ["release", "info", &image.replace(SandboxRegistry::ADDRESS, "registry.test")];
        let distrusted = behind("NO_PROXY=", &info).await;
        assert!(distrusted.code == 2 && distrusted.stderr.contains("certificate"), "{distrusted:?}");
        let trusted = format!("SSL_CERT_FILE={}", world.file("ca.crt", &proxy.authority));
        assert!(behind(&trusted, &info).await.ok().contains("1.0.0"));
    }
}
