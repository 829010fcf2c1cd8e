//! Serves `/metrics`, `/healthz` and `/readyz`.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Response, StatusCode, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Semaphore};

use crate::Runtime;

/// With the next limit, this keeps idle clients from using up the process's file descriptors.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(10);
const CONNECTION_LIMIT: usize = 128;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Answers on `listener` for ever.
pub async fn serve(runtime: Runtime, listener: TcpListener) -> Infallible {
    let slots = Arc::new(Semaphore::new(CONNECTION_LIMIT));
    loop {
        let slot = slots.clone().acquire_owned().await;
        let Ok((stream, _)) = listener.accept().await else {
            // Accepting fails while descriptors are short, and would otherwise spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let runtime = runtime.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| std::future::ready(respond(&runtime, request.uri().path())));
            let connection =
                http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            let _ = tokio::time::timeout(CONNECTION_LIFETIME, connection).await;
            drop(slot);
        });
    }
}

fn respond(runtime: &Runtime, path: &str) -> Result<Response<String>, http::Error> {
    let failing: String = runtime.failing_watches().iter().map(|blocker| format!("{blocker}\n")).collect();
    let (status, body) = match path {
        "/metrics" => match runtime.metrics().encode() {
            Ok(text) => return Response::builder().header(header::CONTENT_TYPE, OPEN_METRICS).body(text),
            Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics\n"),
        },
        "/healthz" => (StatusCode::OK, "ok\n"),
        "/readyz" if !failing.is_empty() => (StatusCode::SERVICE_UNAVAILABLE, failing.as_str()),
        "/readyz" if runtime.caches_filled() => (StatusCode::OK, "ok\n"),
        "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the first list from the API server\n"),
        _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n"),
    };
    Response::builder().status(status).header(header::CONTENT_TYPE, "text/plain").body(body.to_owned())
}
