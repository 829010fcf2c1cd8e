//! A scripted HTTP server.

use std::collections::BTreeMap;
use std::sync::Arc;

use boatswain_testkit::eventually;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedRwLockWriteGuard, RwLock};

/// Makes a whole response from a request's head.
type Handler = Box<dyn Fn(&str) -> Vec<u8> + Send>;

pub(super) struct Server {
    pub(super) url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    handlers: BTreeMap<String, Handler>,
    gates: BTreeMap<String, Arc<RwLock<()>>>,
    requested: Vec<String>,
}

impl Server {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = Arc::clone(&server.state);
        tokio::spawn(async move {
            loop {
                tokio::spawn(answer(listener.accept().await.unwrap().0, Arc::clone(&state)));
            }
        });
        server
    }

    /// Serves `bytes` at `path`, and returns the URL.
    pub(super) fn put(&self, path: &str, bytes: &[u8]) -> String {
        let response = response("200 OK", bytes);
        self.handle(path, move |_| response.clone())
    }

    pub(super) fn handle(&self, path: &str, handler: impl Fn(&str) -> Vec<u8> + Send + 'static) -> String {
        self.state.lock().handlers.insert(path.to_owned(), Box::new(handler));
        format!("{}{path}", self.url)
    }

    /// Keeps answers for `url` back while the guard lives.
    pub(super) fn hold(&self, url: &str) -> OwnedRwLockWriteGuard<()> {
        let gate = Arc::new(RwLock::new(()));
        self.state.lock().gates.insert(url.replace(&self.url, ""), Arc::clone(&gate));
        gate.try_write_owned().unwrap()
    }

    pub(super) fn request_count(&self) -> usize {
        self.state.lock().requested.len()
    }

    pub(super) async fn await_request(&self) {
        eventually("a request", async || if self.request_count() > 0 { Ok(()) } else { Err("none yet") })
            .await;
    }
}

/// `status` may be followed by header lines.
pub(super) fn response(status: &str, body: &[u8]) -> Vec<u8> {
    [
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())
            .as_bytes(),
        body,
    ]
    .concat()
}

async fn answer(socket: TcpStream, state: Arc<Mutex<State>>) -> std::io::Result<()> {
    let mut socket = BufReader::new(socket);
    let mut head = String::new();
    while socket.read_line(&mut head).await? > "\r\n".len() {}
    let path = head.split([' ', '?']).nth(1).unwrap_or_default();
    state.lock().requested.push(path.to_owned());
    let gate = state.lock().gates.get(path).cloned().unwrap_or_default();
    drop(gate.read().await);
    let reply = state
        .lock()
        .handlers
        .get(path)
        .map_or_else(|| response("404 Not Found", b""), |handler| handler(&head));
    socket.write_all(&reply).await
}
