//! The HTTP clients that call clouds.

use std::time::Duration;

use boatswain_api::{dns, text::error_chain};
use parking_lot::Mutex;
use reqwest::{Client, Url, redirect::Policy};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// Each holds TLS buffers, and the pace seldom allows more at once.
const IDLE_CONNECTIONS: usize = 4;

/// One for other machines and one for this. Made at first use, so a cluster without a cloud loads no trust store.
#[derive(Default)]
pub(crate) struct Clients(Mutex<[Option<Client>; 2]>);

impl Clients {
    pub(crate) fn to(&self, url: &Url) -> reqwest::Result<Client> {
        let is_local = dns::is_loopback(url.host_str().unwrap_or_default());
        let [remote, local] = &mut *self.0.lock();
        let slot = if is_local { local } else { remote };
        if let Some(client) = slot {
            return Ok(client.clone());
        }
        let builder = Client::builder()
            .user_agent(concat!("boatswain/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_DEADLINE)
            .pool_max_idle_per_host(IDLE_CONNECTIONS)
            // A redirect would carry tokens and user data to a host that nobody chose.
            .redirect(Policy::none());
        let client = if is_local { builder.no_proxy() } else { builder }.build()?;
        Ok(slot.insert(client).clone())
    }
}

/// The URL that the setting `name` puts in place of a cloud's own.
pub(crate) fn endpoint(name: &str, value: &str) -> Result<Url, String> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.username().is_empty()
            && url.password().is_none()
    };
    let url = Url::parse(value).ok().filter(is_plain);
    url.ok_or_else(|| format!("{name} is not a URL like https://host:port; correct or unset it"))
}

/// The host, with its port unless that is the usual one.
pub(crate) fn host(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

/// Why `host` did not answer. The error's own text has the whole URL, which may differ between attempts.
pub(crate) fn silence(host: &str, error: &reqwest::Error) -> String {
    let cause = std::error::Error::source(error).map_or_else(|| error.to_string(), error_chain);
    format!("no answer from {host}: {cause}")
}
