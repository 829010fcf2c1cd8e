//! A company's web proxy: it tunnels to the names that it knows, and shows port 443 under a private CA.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

/// A running proxy. It stops when dropped.
pub struct WebProxy {
    /// The value for `HTTPS_PROXY`.
    pub url: String,
    /// The private CA's certificate, in PEM.
    pub authority: String,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

struct Shared {
    ports: BTreeMap<String, u16>,
    tls: TlsAcceptor,
    served: Mutex<BTreeSet<String>>,
}

impl WebProxy {
    /// Listens on `address`, in the calling thread's network. Each name leads to a port on loopback there, which is
    /// plain HTTP if the client asks for 443.
    pub fn start(address: Ipv4Addr, ports: &[(&str, u16)]) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((address, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let ports = BTreeMap::from_iter(ports.iter().map(|(name, port)| ((*name).to_owned(), *port)));
        let (authority, tls) = certify(ports.keys().cloned().collect()).map_err(io::Error::other)?;
        let shared = Arc::new(Shared { ports, tls, served: Mutex::default() });
        let (runtime, serving) =
            (tokio::runtime::Builder::new_current_thread().enable_all().build()?, shared.clone());
        let accept = async move {
            let listener = TcpListener::from_std(listener).expect("cannot register the listener");
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serving.clone().tunnel(client));
            }
        };
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! { () = accept => {}, _ = stopped => {} }
            })
        });
        Ok(Self { url, authority, shared, _stop: stop })
    }

    /// The names to which a client has got through.
    pub fn served(&self) -> Vec<String> {
        self.shared.served.lock().iter().cloned().collect()
    }
}

impl Shared {
    async fn tunnel(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await?);
        }
        let head = String::from_utf8_lossy(&head);
        let target = head.strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next()?.rsplit_once(':'));
        let Some(((name, asked), port)) =
            target.and_then(|target| Some((target, *self.ports.get(target.0)?)))
        else {
            return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await;
        };
        let mut server = TcpStream::connect(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).await?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        if asked == "443" {
            let mut client = self.tls.accept(client).await?;
            self.served.lock().insert(name.to_owned());
            copy_bidirectional(&mut client, &mut server).await.map(drop)
        } else {
            self.served.lock().insert(name.to_owned());
            copy_bidirectional(&mut client, &mut server).await.map(drop)
        }
    }
}

fn certify(names: Vec<String>) -> anyhow::Result<(String, TlsAcceptor)> {
    let mut subject = CertificateParams::default();
    subject.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    subject.distinguished_name.push(DnType::CommonName, "private");
    let (authority, key) =
        (CertifiedIssuer::self_signed(subject, KeyPair::generate()?)?, KeyPair::generate()?);
    let certificate = CertificateParams::new(names)?.signed_by(&key, &authority)?;
    let config =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )?;
    Ok((authority.pem(), TlsAcceptor::from(Arc::new(config))))
}
