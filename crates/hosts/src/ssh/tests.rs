//! How a login ends, against a server that ends it on cue, which sshd cannot be made to do.

use boatswain_api::{ObjectRef, Reason};
use russh::{
    MethodKind, MethodSet,
    keys::ssh_key::private::Ed25519Keypair,
    server::{self, Auth},
};
use tokio::net::TcpListener;

use super::*;

enum Server {
    Dies,
    RefusesAndOffers(MethodSet),
}

impl server::Handler for Server {
    type Error = russh::Error;

    async fn auth_publickey_offered(
        &mut self,
        _: &str,
        _: server::PublicKeyOffer<'_>,
    ) -> Result<Auth, Self::Error> {
        match self {
            Self::Dies => Err(russh::Error::HUP),
            Self::RefusesAndOffers(methods) => {
                Ok(Auth::Reject { proceed_with_methods: Some(methods.clone()), partial_success: false })
            }
        }
    }
}

async fn reason_at(server: Server) -> Reason {
    let key = |seed| PrivateKey::from(Ed25519Keypair::from_seed(&[seed; 32]));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = Endpoint {
        address: "127.0.0.1".to_owned(),
        fallback: None,
        port: listener.local_addr().unwrap().port(),
        user: "core".to_owned(),
        keys: vec![Arc::new(key(1))],
        host_key: None,
    };
    let config =
        server::Config { keys: vec![key(2)], auth_rejection_time: Duration::ZERO, ..Default::default() };
    tokio::spawn(async move {
        let (stream, _) = listener.accept().await.unwrap();
        let _ = server::run_stream(Arc::new(config), stream, server).await.unwrap().await;
    });
    let mut accepted = AcceptedKeys::default();
    let outcome = Session::open(&Route { host, bastion: None }, CONNECT_TIMEOUT, &mut accepted).await;
    assert!(accepted.host.is_some(), "the login was not reached");
    let subject = ObjectRef::of(&k8s_openapi::api::core::v1::Node::default());
    outcome.err().unwrap().blocker(subject).reason
}

#[tokio::test]
async fn a_host_that_goes_down_during_the_login_has_refused_no_key() {
    assert_eq!(reason_at(Server::Dies).await, Reason::Unreachable);
}

#[tokio::test]
async fn a_refusal_is_one_whether_or_not_the_server_offers_another_try() {
    for methods in [MethodSet::from(&[MethodKind::PublicKey][..]), MethodSet::empty()] {
        assert_eq!(reason_at(Server::RefusesAndOffers(methods)).await, Reason::LoginRefused);
    }
}
