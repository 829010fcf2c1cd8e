//! Azure from behind a company's proxy.

mod extended {
    use std::net::Ipv4Addr;

    use boatswain_api::machines::{MachinePhase::Provisioned, names::NAMESPACE};
    use boatswain_testkit::{
        WebProxy,
        azure::{AzureStandIn, SUBSCRIPTION},
    };

    use crate::{
        machines::{
            azure::rig::{CREDENTIALS, Rig},
            fleet::token_as_user_data,
        },
        world::World,
    };

    /// The sandbox has no name server, so only the proxy knows these names.
    #[tokio::test(flavor = "multi_thread")]
    async fn entra_and_the_resource_manager_are_reached_through_it_once_its_authority_is_trusted() {
        let Some(world) = World::real().await else { return };
        let mut world = world.with_machines().await;
        let listener = world.sandbox.listen().unwrap();
        let port = listener.local_addr().unwrap().port();
        let ports = [("entra.test", port), ("manager.test", port)];
        let proxy = world.sandbox.within(|| WebProxy::start(Ipv4Addr::LOCALHOST, &ports)).unwrap();
        let azure = AzureStandIn::start_as(listener, "https://manager.test".to_owned());
        world.azure_endpoint = Some(azure.url().to_owned());
        world.environment = vec![
            ("AZURE_AUTHORITY_HOST", "https://entra.test".to_owned()),
            ("HTTPS_PROXY", proxy.url.clone()),
            ("NO_PROXY", "127.0.0.1".to_owned()),
        ];
        world.apply_all([azure.secret(NAMESPACE, CREDENTIALS, SUBSCRIPTION), token_as_user_data()]).await;
        let mut rig = Rig { spec: azure.worker_spec(), azure, world };

        let mut distrustful = rig.world.machine_controller();
        rig.create("a").await;
        rig.tells("a", "invalid peer certificate").await;
        assert!(distrustful.terminate().await.success());
        assert!(rig.azure.calls().is_empty() && proxy.served().is_empty());

        let authority = rig.world.file("ca.crt", &proxy.authority);
        rig.world.environment.push(("SSL_CERT_FILE", authority));
        let _controller = rig.world.machine_controller();
        rig.world.reaches("a", Provisioned).await;
        rig.remove_without_a_trace("a").await;
        assert_eq!(proxy.served(), ["entra.test", "manager.test"]);
    }
}
