//! SSH, in-process: connect, perhaps through a bastion, check the host key, log in, run commands.
//! Every step has a deadline, and keepalives notice a dead peer in the middle of one.

mod error;
mod exec;
mod keys;
#[cfg(test)]
mod tests;
mod upload;

use std::{
    borrow::Cow,
    fmt,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use russh::{
    Preferred, cipher,
    client::{self, AuthResult, Handle},
    keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, lookup_host},
    time::timeout,
};

pub(crate) use error::{ConnectError, Failure, Hop};
pub(crate) use exec::{ExecError, Input, Output};
pub(crate) use keys::{HostKey, parse_private_key};
pub(crate) use upload::Upload;

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(10);
/// A DNS server that takes longer than this may be down, so the fallback is tried meanwhile.
const PROMPT_ANSWER: Duration = Duration::from_secs(1);
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// Often, because a machine that has rebooted says so only when it is spoken to.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);
const KEEPALIVES_MISSED: usize = 40;

/// One SSH server, and how to log in to it.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub address: String,
    /// Dialled when `address` is a name that leads nowhere. The host key tells if it is the same machine.
    pub fallback: Option<IpAddr>,
    pub port: u16,
    pub user: String,
    /// Tried in order.
    pub keys: Vec<Arc<PrivateKey>>,
    /// Absent at first contact, when any key is trusted.
    pub host_key: Option<HostKey>,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&endpoint_name(&self.address, self.port.into()))
    }
}

pub(crate) fn endpoint_name(address: &str, port: i32) -> String {
    if address.contains(':') { format!("[{address}]:{port}") } else { format!("{address}:{port}") }
}

/// The way to a host.
#[derive(Clone)]
pub(crate) struct Route {
    pub host: Endpoint,
    pub bastion: Option<Endpoint>,
}

impl Route {
    /// Expects the accepted keys from now on.
    pub(crate) fn pin(&mut self, accepted: &AcceptedKeys) {
        for (endpoint, key) in
            [(Some(&mut self.host), &accepted.host), (self.bastion.as_mut(), &accepted.bastion)]
        {
            if let (Some(endpoint), Some(key)) = (endpoint, key.as_deref().and_then(HostKey::parse)) {
                endpoint.host_key = Some(key);
            }
        }
    }
}

/// The host keys that were accepted on the way, whether or not the login then worked.
#[derive(Clone, Debug, Default)]
pub(crate) struct AcceptedKeys {
    pub host: Option<String>,
    pub bastion: Option<String>,
}

/// A logged-in connection. Dropping it hangs up.
pub(crate) struct Session {
    handle: Handle<KeyCheck>,
    _bastion: Option<Handle<KeyCheck>>,
}

struct KeyCheck {
    expected: Option<HostKey>,
    shown: Arc<Mutex<Option<PublicKey>>>,
}

impl client::Handler for KeyCheck {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        *self.shown.lock() = Some(key.clone());
        Ok(self.expected.as_ref().is_none_or(|expected| expected.matches(key)))
    }
}

impl Session {
    /// `patience` bounds the wait for each TCP connection.
    pub(crate) async fn open(
        route: &Route,
        patience: Duration,
        accepted: &mut AcceptedKeys,
    ) -> Result<Self, ConnectError> {
        let bastion = match &route.bastion {
            Some(endpoint) => Some(
                log_in(endpoint, None, patience, &mut accepted.bastion)
                    .await
                    .map_err(|failure| ConnectError::new(Hop::Bastion, endpoint, failure))?,
            ),
            None => None,
        };
        let handle = log_in(&route.host, bastion.as_ref(), patience, &mut accepted.host)
            .await
            .map_err(|failure| ConnectError::new(Hop::Host, &route.host, failure))?;
        Ok(Self { handle, _bastion: bastion })
    }

    /// Waits until the connection ends, in whichever way.
    pub(crate) async fn closed(mut self) {
        let _ = (&mut self.handle).await;
    }
}

async fn log_in(
    endpoint: &Endpoint,
    bastion: Option<&Handle<KeyCheck>>,
    patience: Duration,
    accepted: &mut Option<String>,
) -> Result<Handle<KeyCheck>, Failure> {
    let mut first_mismatch = None;
    for algorithms in HostKey::algorithm_orders(endpoint.host_key.as_ref()) {
        let stream = dial(endpoint, bastion, patience).await?;
        let attempt = async {
            let mut handle = handshake(endpoint, stream, algorithms, accepted).await?;
            authenticate(endpoint, &mut handle).await?;
            Ok(handle)
        };
        match timeout(LOGIN_TIMEOUT, attempt).await {
            Ok(Err(mismatch @ Failure::HostKeyChanged { .. })) => {
                first_mismatch = first_mismatch.or(Some(mismatch))
            }
            Ok(outcome) => return outcome,
            Err(_) => return Err(Failure::Unreachable("the SSH login timed out".to_owned())),
        }
    }
    Err(first_mismatch.unwrap_or(Failure::LoginRefused))
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

async fn dial(
    endpoint: &Endpoint,
    bastion: Option<&Handle<KeyCheck>>,
    patience: Duration,
) -> Result<Box<dyn Stream>, Failure> {
    if let Some(bastion) = bastion {
        let tunnel =
            bastion.channel_open_direct_tcpip(&endpoint.address, endpoint.port.into(), "127.0.0.1", 0);
        let tunnel = timeout(patience, tunnel).await.map_err(|_| timed_out())?;
        let tunnel =
            tunnel.map_err(|error| Failure::Unreachable(format!("the bastion cannot reach it ({error})")))?;
        return Ok(Box::new(tunnel.into_stream()));
    }
    let mut lookup = pin!(timeout(RESOLVE_TIMEOUT, lookup_host((endpoint.address.as_str(), endpoint.port))));
    let early = timeout(PROMPT_ANSWER, &mut lookup).await;
    let fallback =
        || dial_any(endpoint.fallback.map(|address| SocketAddr::new(address, endpoint.port)), patience);
    let resolved = match early {
        Ok(resolved) => resolved,
        Err(_) => match fallback().await {
            Ok(stream) => return Ok(stream),
            Err(_) => lookup.await,
        },
    };
    let failure = match resolved {
        Ok(Ok(addresses)) => match dial_any(addresses.take(4), patience).await {
            Ok(stream) => return Ok(stream),
            Err(failure) => failure,
        },
        _ => Failure::Unresolved,
    };
    fallback().await.map_err(|_| failure)
}

fn timed_out() -> Failure {
    Failure::Unreachable("the connection timed out".to_owned())
}

async fn dial_any(
    addresses: impl IntoIterator<Item = SocketAddr>,
    patience: Duration,
) -> Result<Box<dyn Stream>, Failure> {
    let mut failure = Failure::Unresolved;
    for address in addresses {
        match timeout(patience, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => {
                // Without this, each small request waits for a delayed acknowledgement.
                let _ = stream.set_nodelay(true);
                return Ok(Box::new(stream));
            }
            Ok(Err(error)) => failure = Failure::Unreachable(error.kind().to_string()),
            Err(_) => failure = timed_out(),
        }
    }
    Err(failure)
}

async fn handshake(
    endpoint: &Endpoint,
    stream: Box<dyn Stream>,
    algorithms: Vec<Algorithm>,
    accepted: &mut Option<String>,
) -> Result<Handle<KeyCheck>, Failure> {
    let config = client::Config {
        keepalive_interval: Some(KEEPALIVE_INTERVAL),
        keepalive_max: KEEPALIVES_MISSED,
        preferred: Preferred {
            key: Cow::Owned(algorithms),
            // AES-GCM first: servers have it in hardware, and a kit is some hundred MiB.
            cipher: Cow::Borrowed(&[cipher::AES_256_GCM, cipher::CHACHA20_POLY1305, cipher::AES_256_CTR]),
            ..Preferred::DEFAULT
        },
        ..client::Config::default()
    };
    let shown = Arc::new(Mutex::new(None));
    let check = KeyCheck { expected: endpoint.host_key.clone(), shown: shown.clone() };
    let outcome = client::connect_stream(Arc::new(config), stream, check).await;
    let shown = shown.lock().take();
    match (outcome, shown, &endpoint.host_key) {
        (Ok(handle), Some(shown), _) => {
            *accepted = shown.to_openssh().ok();
            Ok(handle)
        }
        (_, Some(shown), Some(expected)) if !expected.matches(&shown) => Err(Failure::HostKeyChanged {
            expected: expected.fingerprint(),
            shown: shown.fingerprint(HashAlg::Sha256).to_string(),
        }),
        (Err(error), ..) => Err(Failure::Unreachable(format!("the SSH handshake failed ({error})"))),
        (Ok(_), None, _) => Err(Failure::Unreachable("the server showed no host key".to_owned())),
    }
}

async fn authenticate(endpoint: &Endpoint, handle: &mut Handle<KeyCheck>) -> Result<(), Failure> {
    let lost = |error: russh::Error| Failure::Unreachable(format!("the connection broke at login ({error})"));
    for key in &endpoint.keys {
        let hash = if key.algorithm().is_rsa() {
            Some(handle.best_supported_rsa_hash().await.map_err(lost)?.flatten().unwrap_or(HashAlg::Sha256))
        } else {
            None
        };
        let key = PrivateKeyWithHashAlg::new(key.clone(), hash);
        match handle.authenticate_publickey(&endpoint.user, key).await.map_err(lost)? {
            AuthResult::Success => return Ok(()),
            // The connection is over. russh says this of a broken one too, so ask how it ended.
            AuthResult::Failure { remaining_methods, .. } if remaining_methods.is_empty() => {
                return Err(match handle.await {
                    // sshd takes its leave at MaxAuthTries.
                    Ok(()) | Err(russh::Error::NoAuthMethod) => Failure::LoginRefused,
                    Err(error) => lost(error),
                });
            }
            AuthResult::Failure { .. } => {}
        }
    }
    Err(Failure::LoginRefused)
}
