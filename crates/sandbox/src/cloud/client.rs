//! Calling the cloud.

use std::io;
use std::path::PathBuf;

use boatswain_cloud::{CloudError, ErrorClass};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::Semaphore;

use super::protocol::{Account, Call, LocalVm, Reply, Request, SocketPath};
use crate::util;

/// Each call holds a socket and a buffer, and more at once would be no faster.
const CALLS_AT_ONCE: usize = 16;

pub(super) struct Client {
    folder: PathBuf,
    account: Option<String>,
    calls: Semaphore,
}

impl Client {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, account: None, calls: Semaphore::new(CALLS_AT_ONCE) }
    }

    /// Asks whose cloud this is. From then on, calls fail if it has become another's.
    pub(super) async fn sign_in(&mut self) -> Result<Account, CloudError> {
        let mut account = None;
        self.call(Call::Hello, |reply| {
            if let Reply::Account(named) = reply {
                account = Some(named);
            }
        })
        .await?;
        let account = account.ok_or_else(|| self.unreachable(&io::ErrorKind::InvalidData.into()))?;
        self.account = Some(account.name.clone());
        Ok(account)
    }

    /// The VMs in the answer to `call`.
    pub(super) async fn vms<T: From<LocalVm>>(&self, call: Call) -> Result<Vec<T>, CloudError> {
        let mut vms = Vec::new();
        self.call(call, |reply| {
            if let Reply::Vm(vm) = reply {
                vms.push(vm.into());
            }
        })
        .await?;
        Ok(vms)
    }

    async fn call(&self, call: Call, take: impl FnMut(Reply)) -> Result<(), CloudError> {
        let _turn = self.calls.acquire().await;
        let request = Request { account: self.account.clone(), call };
        let outcome = tokio::time::timeout(util::PATIENCE, self.exchange(&request, take)).await;
        outcome.map_err(io::Error::from).flatten().map_err(|error| self.unreachable(&error))?
    }

    async fn exchange(
        &self,
        request: &Request,
        mut take: impl FnMut(Reply),
    ) -> io::Result<Result<(), CloudError>> {
        let socket = SocketPath::within(&self.folder)?;
        let mut stream = BufReader::new(UnixStream::connect(socket.path()).await?);
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        stream.write_all(&line).await?;
        loop {
            line.clear();
            if stream.read_until(b'\n', &mut line).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            match serde_json::from_slice(&line)? {
                Reply::Done => return Ok(Ok(())),
                Reply::Failed(class, message) => return Ok(Err(CloudError::new(class, message))),
                reply => take(reply),
            }
        }
    }

    fn unreachable(&self, error: &io::Error) -> CloudError {
        let message = format!("cannot reach the sandbox in {}: {error}", self.folder.display());
        CloudError::new(ErrorClass::Transient, message)
    }
}
