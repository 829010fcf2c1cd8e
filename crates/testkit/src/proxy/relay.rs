//! Accepts connections and carries each request to the server and back, as the faults allow.

use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::header::{CONNECTION, CONTENT_TYPE, HOST, RETRY_AFTER, TRANSFER_ENCODING};
use http::{Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::faults::{Fate, Faults};
use super::{Class, Failure, LoggedRequest, Outage};

/// Any error closes the client's connection.
type Broken = Box<dyn std::error::Error + Send + Sync>;
type Reply = Response<UnsyncBoxBody<Bytes, Broken>>;

pub(super) struct Relay {
    pub(super) upstream: kube::Client,
    pub(super) faults: Mutex<Faults>,
    pub(super) log: Mutex<Vec<LoggedRequest>>,
    /// Each send closes the connections that are open.
    pub(super) hang_up: watch::Sender<()>,
    /// Each send breaks the watches that are open.
    pub(super) cut: watch::Sender<()>,
}

impl Relay {
    pub(super) async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let (socket, _) = listener.accept().await.expect("the fault proxy cannot accept connections");
            let hang_up = self.hang_up.subscribe();
            if self.faults.lock().outage != Some(Outage::Refuse) {
                connections.spawn(Arc::clone(&self).serve(socket, hang_up));
            }
            while connections.try_join_next().is_some() {}
        }
    }

    async fn serve(self: Arc<Self>, socket: TcpStream, mut hang_up: watch::Receiver<()>) {
        // Without this, small watch events wait for acknowledgements and skew benchmarks.
        let _ = socket.set_nodelay(true);
        let service = service_fn(|request| Arc::clone(&self).answer(request));
        tokio::select! {
            biased;
            _ = hang_up.changed() => {}
            _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service) => {}
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply, Broken> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        for hop_header in [HOST, CONNECTION, TRANSFER_ENCODING] {
            head.headers.remove(hop_header);
        }
        let entry = LoggedRequest::new(&head.method, &head.uri);
        let class = entry.class;
        let cut = self.cut.subscribe();
        let (position, fate) = self.admit(entry);
        let fails_afterwards = matches!(fate, Fate::ForwardThenFail);
        let reached = match fate {
            Fate::Ignore => return pending().await,
            Fate::Fail(failure) => return refusal(failure),
            Fate::ForwardThenHold(reached) => Some(reached),
            Fate::Forward | Fate::ForwardThenFail => None,
        };

        // A task of its own, so that a write logged as forwarded is sent even if its client dies.
        let relay = Arc::clone(&self);
        let exchange = tokio::spawn(async move {
            let response = relay.upstream.send(Request::from_parts(head, body.into())).await;
            if let Some(entry) = relay.log.lock().get_mut(position) {
                entry.status = response.as_ref().ok().map(|response| response.status().as_u16());
            }
            if let Some(reached) = reached {
                let _ = reached.send(position);
            }
            response
        });
        let response = exchange.await?;
        self.stop_if_frozen().await;
        if fails_afterwards {
            return refusal(Failure::ServerErrorAfterWrite);
        }
        Ok(response?.map(|body| match class {
            Class::Watch => StreamBody::new(self.relay_watch(body, cut)).boxed_unsync(),
            _ => body.map_err(Broken::from).boxed_unsync(),
        }))
    }

    /// Decides and logs in one step, so that the log's order is the order in which writes are counted.
    fn admit(&self, mut entry: LoggedRequest) -> (usize, Fate) {
        let mut log = self.log.lock();
        let fate = self.faults.lock().decide(entry.class);
        match fate {
            Fate::Ignore => {}
            Fate::Fail(failure) => entry.status = Some(status_of(failure).0.as_u16()),
            Fate::Forward | Fate::ForwardThenFail | Fate::ForwardThenHold(_) => entry.forwarded = true,
        }
        log.push(entry);
        (log.len() - 1, fate)
    }

    fn relay_watch(
        self: Arc<Self>,
        mut body: kube::client::Body,
        cut: watch::Receiver<()>,
    ) -> impl Stream<Item = Result<Frame<Bytes>, Broken>> {
        // Events are stamped as they arrive, so that a burst is late by the lag and not by a multiple of it.
        let (sender, receiver) = mpsc::unbounded_channel();
        let relay = Arc::clone(&self);
        tokio::spawn(async move {
            loop {
                let frame = tokio::select! {
                    frame = body.frame() => frame,
                    () = sender.closed() => None,
                };
                let Some(frame) = frame else { return };
                let _ = sender.send((Instant::now() + relay.faults.lock().watch_lag, frame));
            }
        });
        stream::unfold((self, receiver, cut), |(relay, mut receiver, mut cut)| async move {
            let next = async {
                let (due, frame) = receiver.recv().await?;
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                Some(frame.map_err(Broken::from))
            };
            let frame = tokio::select! {
                biased;
                _ = cut.changed() => Some(Err("the watch was cut".into())),
                frame = next => frame,
            };
            relay.stop_if_frozen().await;
            Some((frame?, (relay, receiver, cut)))
        })
        .fuse()
    }

    /// What a freeze catches is never delivered: its connection is closed when the freeze ends.
    async fn stop_if_frozen(&self) {
        if self.faults.lock().is_frozen() {
            pending().await
        }
    }
}

fn status_of(failure: Failure) -> (StatusCode, &'static str) {
    match failure {
        Failure::Conflict => (StatusCode::CONFLICT, "Conflict"),
        Failure::TooManyRequests => (StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"),
        Failure::ServerError | Failure::ServerErrorAfterWrite => {
            (StatusCode::INTERNAL_SERVER_ERROR, "InternalError")
        }
    }
}

fn refusal(failure: Failure) -> Result<Reply, Broken> {
    let (code, reason) = status_of(failure);
    let status = serde_json::json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": reason,
        "message": "injected by the fault proxy",
    });
    let mut reply = Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    if failure == Failure::TooManyRequests {
        reply = reply.header(RETRY_AFTER, 1);
    }
    Ok(reply.body(Full::from(status.to_string()).map_err(Broken::from).boxed_unsync())?)
}
