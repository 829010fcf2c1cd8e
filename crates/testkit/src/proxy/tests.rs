//! The proxy against a small server that records what reaches it and reports each write to its watches.

use std::convert::Infallible;
use std::io::{BufRead, BufReader, Write};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::sync::broadcast;

use super::*;
use crate::eventually;

const NODES: &str = "/api/v1/nodes";

struct Rig {
    proxy: FaultProxy,
    client: reqwest::Client,
    /// `METHOD URI AUTHORIZATION BODY`, as the server saw them.
    received: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut upstream =
            kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        upstream.auth_info.token = Some("admin".to_owned().into());
        let received = Arc::default();
        tokio::spawn(serve(listener, Arc::clone(&received)));
        let proxy = FaultProxy::start(std::net::TcpListener::bind("127.0.0.1:0").unwrap(), upstream).await;
        Self { proxy, client: reqwest::Client::builder().no_proxy().build().unwrap(), received }
    }

    fn send(
        &self,
        method: Method,
        path: &str,
    ) -> impl Future<Output = reqwest::Result<reqwest::Response>> + use<> {
        self.client.request(method, format!("{}{path}", self.proxy.url())).send()
    }

    async fn status(&self, method: Method, path: &str) -> u16 {
        self.send(method, path).await.unwrap().status().as_u16()
    }

    async fn watch(&self) -> reqwest::Response {
        self.send(Method::GET, "/api/v1/nodes?&watch=true").await.unwrap()
    }

    async fn await_logged(&self, count: usize) {
        let check = async || if self.proxy.requests().len() == count { Ok(()) } else { Err("too few") };
        eventually("requests to reach the proxy", check).await;
    }
}

async fn serve(listener: tokio::net::TcpListener, received: Arc<Mutex<Vec<String>>>) {
    let events = broadcast::Sender::<Bytes>::new(256);
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        let (events, received) = (events.clone(), Arc::clone(&received));
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (events, received) = (events.clone(), Arc::clone(&received));
            async move {
                let (head, body) = request.into_parts();
                let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
                let user = head.headers.get("authorization").map_or("-", |value| value.to_str().unwrap());
                received.lock().push(format!("{} {} {user} {body}", head.method, head.uri));
                if head.method != Method::GET {
                    let _ = events.send(head.uri.path().to_owned().into());
                }
                let watch = stream::unfold(events.subscribe(), |mut events| async {
                    Some((Ok::<_, Infallible>(Frame::data(events.recv().await.ok()?)), events))
                });
                let is_watch = head.uri.query().is_some_and(|query| query.contains("watch"));
                let body = if is_watch {
                    StreamBody::new(watch.boxed()).boxed_unsync()
                } else {
                    Full::from("{}").boxed_unsync()
                };
                Response::builder().status(if head.uri.path() == "/busy" { 429 } else { 200 }).body(body)
            }
        });
        tokio::spawn(
            hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service),
        );
    }
}

#[tokio::test]
async fn a_request_carries_its_own_token_and_never_the_upstreams() {
    let rig = Rig::start().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    rig.proxy.write_kubeconfig(file.path(), "controller");
    let kubeconfig = Kubeconfig::read_from(file.path()).unwrap();
    let mut config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.proxy_url = None;
    let request = Request::post("/api/v1/nodes?a=b").body(b"node".to_vec()).unwrap();

    assert_eq!(kube::Client::try_from(config).unwrap().request_text(request).await.unwrap(), "{}");
    rig.status(Method::GET, NODES).await;
    assert_eq!(
        *rig.received.lock(),
        ["POST /api/v1/nodes?a=b Bearer controller node", "GET /api/v1/nodes - "]
    );
}

#[tokio::test]
async fn the_servers_own_refusal_is_passed_back_without_a_retry() {
    let rig = Rig::start().await;
    assert_eq!(rig.status(Method::POST, "/busy").await, 429);
    assert_eq!(rig.received.lock().len(), 1);
}

#[tokio::test]
async fn housekeeping_is_logged_apart_from_writes() {
    let rig = Rig::start().await;
    for (method, path, class) in [
        (Method::GET, NODES, Class::Read),
        (Method::GET, "/api/v1/nodes?watch=true", Class::Watch),
        (Method::PUT, "/apis/coordination.k8s.io/v1/namespaces/boatswain-system/leases/leader", Class::Lease),
        (Method::POST, "/apis/events.k8s.io/v1/namespaces/default/events", Class::Event),
        (Method::POST, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Class::Review),
        (Method::PATCH, "/api/v1/nodes/a?dryRun=All", Class::Review),
        (Method::DELETE, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/a", Class::Write),
        (Method::PATCH, "/api/v1/nodes/events", Class::Write),
    ] {
        rig.status(method, path).await;
        assert_eq!(rig.proxy.requests().last().unwrap().class, class, "{path}");
    }
    let writes = rig.proxy.writes();
    assert_eq!(writes.len(), 2);
    assert_eq!(writes[1].to_string(), "PATCH /api/v1/nodes/events 200");
}

#[tokio::test]
async fn a_held_write_reaches_the_server_and_the_client_learns_nothing_more() {
    let rig = Rig::start().await;
    let mut watch = rig.watch().await;
    let held = rig.proxy.hold_after_write(2);
    rig.status(Method::PUT, "/first").await;
    assert_eq!(watch.chunk().await.unwrap().unwrap(), "/first");
    let second = tokio::spawn(rig.send(Method::PUT, "/second"));
    assert_eq!(held.await.to_string(), "PUT /second 200");
    let third = tokio::spawn(rig.send(Method::PUT, "/third"));
    rig.await_logged(4).await;

    rig.proxy.release();
    assert!(second.await.unwrap().is_err());
    assert!(third.await.unwrap().is_err());
    assert!(watch.chunk().await.is_err());
    assert_eq!(rig.status(Method::PUT, "/fourth").await, 200);
    assert_eq!(rig.received.lock()[1..], ["PUT /first - ", "PUT /second - ", "PUT /fourth - "]);
    assert_eq!(rig.proxy.writes().len(), 3);
}

#[tokio::test]
async fn a_lagging_event_comes_only_when_its_time_has_passed() {
    let rig = Rig::start().await;
    let mut watch = rig.watch().await;
    rig.proxy.lag_watches(Duration::from_secs(3600));
    rig.status(Method::PUT, "/late").await;
    rig.status(Method::GET, NODES).await;
    assert!(watch.chunk().now_or_never().is_none());

    // A paused clock jumps to the next timer.
    tokio::time::pause();
    assert_eq!(watch.chunk().await.unwrap().unwrap(), "/late");
}

#[tokio::test]
async fn a_cut_breaks_open_watches_and_spares_later_ones() {
    let rig = Rig::start().await;
    let mut before = rig.watch().await;
    rig.proxy.cut_watches();
    assert!(before.chunk().await.is_err());

    let mut after = rig.watch().await;
    rig.status(Method::PUT, "/event").await;
    assert_eq!(after.chunk().await.unwrap().unwrap(), "/event");
}

#[tokio::test]
async fn random_cuts_recur() {
    let rig = Rig::start().await;
    rig.proxy.cut_watches_at_random(1, Duration::from_millis(10));
    for _ in 0..3 {
        let watch = async { rig.send(Method::GET, "/api/v1/nodes?watch=true").await?.chunk().await };
        assert!(watch.await.is_err());
    }
}

#[tokio::test]
async fn each_failure_reaches_only_the_requests_that_it_suits() {
    for (failure, read, write, forwarded) in [
        (Failure::Conflict, 200, 409, 1),
        (Failure::TooManyRequests, 429, 429, 0),
        (Failure::ServerError, 500, 500, 0),
        (Failure::ServerErrorAfterWrite, 200, 500, 2),
    ] {
        let rig = Rig::start().await;
        rig.proxy.fail_requests(1, 1.0, &[failure]);
        assert_eq!(rig.status(Method::GET, NODES).await, read, "{failure:?}");
        let body = rig.send(Method::POST, NODES).await.unwrap().bytes().await.unwrap();
        assert_eq!(serde_json::from_slice::<kube::core::Status>(&body).unwrap().code, write, "{failure:?}");
        assert_eq!(rig.received.lock().len(), forwarded, "{failure:?}");
        rig.proxy.heal();
        assert_eq!(rig.status(Method::POST, NODES).await, 200);
    }
}

#[tokio::test]
async fn a_seed_repeats_its_failures() {
    let rig = Rig::start().await;
    let run = async |seed| {
        rig.proxy.fail_requests(seed, 0.5, &Failure::ALL);
        stream::iter(0..40).then(|_| rig.status(Method::POST, NODES)).collect::<Vec<u16>>().await
    };
    let first = run(7).await;
    assert!([200, 409, 429, 500].iter().all(|status| first.contains(status)), "{first:?}");
    assert_eq!(run(7).await, first);
    assert_ne!(run(8).await, first);
}

#[tokio::test]
async fn a_refusing_outage_breaks_old_and_new_connections() {
    let rig = Rig::start().await;
    let mut watch = rig.watch().await;
    rig.proxy.set_outage(Some(Outage::Refuse));
    assert!(watch.chunk().await.is_err());
    assert!(rig.send(Method::GET, NODES).await.is_err());
    rig.proxy.set_outage(None);
    assert_eq!(rig.status(Method::GET, NODES).await, 200);
}

#[tokio::test]
async fn a_hanging_outage_neither_answers_nor_forwards() {
    let rig = Rig::start().await;
    rig.proxy.set_outage(Some(Outage::Hang));
    let hung = tokio::spawn(rig.send(Method::POST, NODES));
    rig.await_logged(1).await;
    assert!(!hung.is_finished());

    rig.proxy.set_outage(None);
    assert!(hung.await.unwrap().is_err());
    assert_eq!(rig.status(Method::GET, NODES).await, 200);
    assert_eq!(rig.received.lock().len(), 1);
}

#[tokio::test]
async fn a_tls_server_is_trusted_by_the_upstreams_certificate_alone() {
    let issue = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (identity, stranger) = (issue(), issue());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key).unwrap());
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut upstream =
        kube::Config::new(format!("https://{}", listener.local_addr().unwrap()).parse().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().take(2) {
            let session = rustls::ServerConnection::new(Arc::clone(&tls)).unwrap();
            let mut stream = BufReader::new(rustls::StreamOwned::new(session, socket.unwrap()));
            if (&mut stream).lines().map_while(Result::ok).any(|line| line.is_empty()) {
                stream.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
            }
        }
    });

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    for (trusted, status) in [(stranger.cert, None), (identity.cert, Some(204))] {
        upstream.root_cert = Some(vec![trusted.der().to_vec()]);
        let proxy =
            FaultProxy::start(std::net::TcpListener::bind("127.0.0.1:0").unwrap(), upstream.clone()).await;
        let response = client.get(proxy.url()).send().await.ok();
        assert_eq!(response.map(|response| response.status().as_u16()), status);
    }
}
