//! Plain HTTP on loopback, for the fault proxy and the clouds' stand-ins.

use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// Hands a listener to the runtime.
pub(crate) fn on_loopback(listener: std::net::TcpListener) -> (SocketAddr, TcpListener) {
    let address = listener.local_addr().expect("the listener has no address");
    assert!(address.ip().is_loopback(), "credentials arrive in the clear, so only loopback is served");
    listener.set_nonblocking(true).expect("cannot make the listener non-blocking");
    (address, TcpListener::from_std(listener).expect("cannot register the listener"))
}

/// Answers each request with `serve`, whose error closes the connection. Dropping this closes them all.
pub(crate) async fn accept<S, F>(listener: TcpListener, serve: S)
where
    S: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    F: Future<Output = io::Result<Response<Full<Bytes>>>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let service = service_fn(serve.clone());
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
