//! HTTP with deadlines and limits, for registries and plain downloads alike.

use std::time::Duration;

use bytes::Bytes;
pub use reqwest::Url;
use reqwest::header::ACCEPT;
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Certificate, Client, RequestBuilder, Response, StatusCode};

use crate::Fault;

/// Covers name resolution, TCP and TLS.
const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
/// Transfers have no overall deadline, since links differ too much in speed; they only have to keep moving.
pub(crate) const STALL_DEADLINE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;

/// The body of a successful response, not yet read.
#[derive(Debug)]
pub struct Download(Response);

impl Download {
    /// Sends a GET, with the URL's user and password if it has them.
    pub async fn start(url: &Url) -> Result<Self, Fault> {
        Self::from_response(send(client_for(url, &[])?.get(url.clone())).await?)
    }

    /// Like [`start`](Self::start), trusting the certificates in `trusted` too. Only a 200 succeeds.
    pub async fn start_trusting(
        url: &Url,
        trusted: &[u8],
        accepted: &str,
        token: Option<&str>,
    ) -> Result<Self, Fault> {
        let request = client_for(url, trusted)?.get(url.clone()).header(ACCEPT, accepted);
        let response = send(token.into_iter().fold(request, RequestBuilder::bearer_auth)).await?;
        if response.status() == StatusCode::OK {
            Ok(Self(response))
        } else {
            Err(Fault::Status(response.status()))
        }
    }

    pub(crate) fn from_response(response: Response) -> Result<Self, Fault> {
        successful(response).map(Self)
    }

    /// The size that the server announced.
    pub fn size(&self) -> Option<u64> {
        self.0.content_length()
    }

    /// The next piece, or `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        before_stall(self.0.chunk()).await
    }

    /// The whole of a small body.
    pub async fn read_to_end(mut self, limit: usize) -> Result<Vec<u8>, Fault> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(Fault::InvalidAnswer("it is too large"));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

/// `url` without the parts that can hold credentials. It need not be valid.
pub fn redact(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").map_or(("", url), |(scheme, rest)| (scheme, rest));
    let separator = if scheme.is_empty() { "" } else { "://" };
    let before_query = rest.split(['?', '#']).next().unwrap_or_default();
    // People paste passwords unescaped, so the user part ends at the last `@`, wherever that is.
    let shown = match before_query.rsplit_once('@') {
        _ if rest.starts_with('/') => before_query,
        Some((_, after)) => after,
        None if rest.contains('@') && (!before_query.contains('/') || Url::parse(url).is_err()) => "…",
        None => before_query,
    };
    format!("{scheme}{separator}{shown}")
}

/// Whether `url` is on this machine.
pub fn is_loopback(url: &Url) -> bool {
    boatswain_api::dns::is_loopback(url.host_str().unwrap_or_default())
}

/// A client is made for each job and dropped after it, so that an idle process holds no trust store.
pub(crate) fn client_for(url: &Url, trusted: &[u8]) -> Result<Client, Fault> {
    let certificates = Certificate::from_pem_bundle(trusted).map_err(|_| Fault::InvalidCertificates)?;
    if certificates.is_empty() && !trusted.trim_ascii().is_empty() {
        return Err(Fault::InvalidCertificates);
    }
    let builder = Client::builder()
        .tls_certs_merge(certificates)
        .user_agent(concat!("boatswain/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_DEADLINE)
        .redirect(Policy::custom(judge_redirect))
        .referer(false);
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    builder.build().map_err(Fault::connection)
}

fn judge_redirect(attempt: Attempt) -> Action {
    let was_encrypted = attempt.previous().iter().any(|url| url.scheme() == "https");
    if was_encrypted && attempt.url().scheme() != "https" {
        attempt.error("a redirect leads from HTTPS to plain HTTP")
    } else if attempt.previous().len() > MAX_REDIRECTS {
        attempt.error("too many redirects")
    } else {
        attempt.follow()
    }
}

pub(crate) async fn send(request: RequestBuilder) -> Result<Response, Fault> {
    before_stall(request.send()).await
}

pub(crate) fn successful(response: Response) -> Result<Response, Fault> {
    if response.status().is_success() { Ok(response) } else { Err(Fault::Status(response.status())) }
}

async fn before_stall<T>(step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Fault> {
    let outcome = tokio::time::timeout(STALL_DEADLINE, step).await;
    outcome.map_err(|_| Fault::Stalled(STALL_DEADLINE))?.map_err(Fault::connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redaction_drops_users_passwords_and_queries() {
        for (url, shown) in [
            ("https://me:hunter2@example.com/a?sig=hunter2#hunter2", "https://example.com/a"),
            ("https://me:hun/t@er2@example.com/a", "https://example.com/a"),
            ("https://me:hun?ter2@example.com/a", "https://…"),
            ("https://example.com/a?user=me@hunter2", "https://example.com/a"),
            ("https://me:hun/t?er2@example.com/a", "https://…"),
            ("me:hunter2@example.com/a", "example.com/a"),
            ("file:///kits/a@b/kubelet", "file:///kits/a@b/kubelet"),
        ] {
            assert_eq!(redact(url), shown);
        }
    }

    #[test]
    fn only_this_machine_counts_as_loopback() {
        let loopback = |host| is_loopback(&Url::parse(&format!("http://{host}/")).unwrap());
        assert!(["localhost:5000", "127.0.0.9", "[::1]:5000"].into_iter().all(loopback));
        assert!(!["localhost.example.com", "127.0.0.1.example.com", "10.0.0.1"].into_iter().any(loopback));
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_server_ends_in_an_error() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = Url::parse(&format!("http://{}/", listener.local_addr().unwrap())).unwrap();
        // The paused clock may reach either deadline first.
        match Download::start(&url).await.unwrap_err() {
            Fault::Stalled(_) => {}
            Fault::Connection(error) => assert!(error.is_timeout(), "{error:?}"),
            other => panic!("{other:?}"),
        }
    }
}
