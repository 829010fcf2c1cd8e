//! The program of the example operator. It validates, labels and converts Greetings, and serves an aggregated API that names its version.
//!
//! It reads its certificate once, so that a rotation works only if the old and the new CA overlap. It tells nothing
//! secret, and so does not ask who is calling.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use http_body_util::{BodyExt, Limited};
use hyper::{
    Request, Response, StatusCode, body::Incoming, header::CONTENT_TYPE, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

const CERTIFICATES: &str = "/tmp/k8s-webhook-server/serving-certs";
const ABOUT: &str = "about.greeter.example/v1";
const MAX_REQUEST_BYTES: usize = 8 << 20;
/// The API server may still send requests for a moment after the pod is told to stop.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) async fn run(version: Arc<str>) -> Result<()> {
    let chain =
        CertificateDer::pem_file_iter(format!("{CERTIFICATES}/tls.crt"))?.collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_file(format!("{CERTIFICATES}/tls.key"))?;
    let config =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config =
        config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?;
    let (tls, listener) = (
        tokio_rustls::TlsAcceptor::from(Arc::new(config)),
        tokio::net::TcpListener::bind("0.0.0.0:9443").await?,
    );
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (tls, version) = (tls.clone(), version.clone());
            tokio::spawn(async move {
                let stream = TokioIo::new(tls.accept(stream).await.ok()?);
                http1::Builder::new()
                    .serve_connection(stream, service_fn(|request| serve(request, &version)))
                    .await
                    .ok()
            });
        }
    });
    terminate.recv().await;
    tokio::time::sleep(LINGER).await;
    Ok(())
}

async fn serve(request: Request<Incoming>, version: &str) -> Result<Response<String>, Infallible> {
    let path = request.uri().path().to_owned();
    let body =
        Limited::new(request.into_body(), MAX_REQUEST_BYTES).collect().await.map(|body| body.to_bytes());
    let answer =
        answer(&path, &serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default(), version);
    let mut response = Response::new(answer.as_ref().map_or_else(|| "{}".to_owned(), Value::to_string));
    *response.status_mut() = if answer.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    response.headers_mut().insert(CONTENT_TYPE, hyper::header::HeaderValue::from_static("application/json"));
    Ok(response)
}

fn answer(path: &str, review: &Value, version: &str) -> Option<Value> {
    let uid = review.pointer("/request/uid");
    let response = match path.strip_prefix("/apis/").map(|rest| rest.strip_prefix(ABOUT)) {
        Some(Some("")) => {
            let builds = json!({ "name": "builds", "singularName": "build", "kind": "Build", "namespaced": false, "verbs": ["get"] });
            return Some(
                json!({ "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": ABOUT, "resources": [builds] }),
            );
        }
        Some(Some("/builds/running")) => {
            return Some(
                json!({ "apiVersion": ABOUT, "kind": "Build", "metadata": { "name": "running" }, "version": version }),
            );
        }
        None if path == "/validate" => {
            let is_said = review.pointer("/request/object/spec/message").is_some_and(|message| message != "");
            json!({ "uid": uid, "allowed": is_said, "status": { "message": "a greeting needs a message" } })
        }
        None if path == "/mutate" => {
            let mut labels = review
                .pointer("/request/object/metadata/labels")
                .and_then(Value::as_object)
                .cloned()
                .unwrap_or_default();
            labels.insert("seen-by".to_owned(), version.into());
            let patch = json!([{ "op": "add", "path": "/metadata/labels", "value": labels }]);
            json!({ "uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string()) })
        }
        None if path == "/convert" => {
            let wanted = review.pointer("/request/desiredAPIVersion")?.as_str()?;
            let objects = review
                .pointer("/request/objects")?
                .as_array()?
                .iter()
                .map(|object| converted(object, wanted));
            json!({ "uid": uid, "result": { "status": "Success" }, "convertedObjects": Vec::from_iter(objects) })
        }
        _ => return None,
    };
    Some(json!({ "apiVersion": review.get("apiVersion"), "kind": review.get("kind"), "response": response }))
}

/// What `v1alpha1` calls the text, `v1` calls the message.
fn converted(greeting: &Value, api_version: &str) -> Value {
    let words = greeting.pointer("/spec/text").or(greeting.pointer("/spec/message"));
    let field = if api_version.ends_with("/v1") { "message" } else { "text" };
    let spec = words.map_or(json!({}), |words| json!({ field: words }));
    json!({ "apiVersion": api_version, "kind": "Greeting", "metadata": greeting.get("metadata"), "spec": spec })
}
