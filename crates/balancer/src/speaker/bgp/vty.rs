//! Speaks to one of FRR's daemons through its socket, as vtysh does.

use std::{io, path::Path, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 64 << 20;

pub(super) struct Vty(UnixStream);

impl Vty {
    pub(super) async fn open(sockets: &Path, daemon: &str) -> io::Result<Self> {
        let mut vty = Self(UnixStream::connect(sockets.join(format!("{daemon}.vty"))).await?);
        vty.run("enable").await?.map_err(io::Error::other)?;
        Ok(vty)
    }

    /// The inner result is the command's: what it printed, either way.
    async fn run(&mut self, command: &str) -> io::Result<Result<String, String>> {
        let exchange = async {
            self.0.write_all(format!("{command}\0").as_bytes()).await?;
            let mut answer = Vec::new();
            loop {
                if let [text @ .., 0, 0, 0, status] = answer.as_slice() {
                    let text = String::from_utf8_lossy(text).into_owned();
                    return Ok(if *status == 0 { Ok(text) } else { Err(text) });
                }
                if self.0.read_buf(&mut answer).await? == 0 || answer.len() > MAX_ANSWER_BYTES {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
        };
        tokio::time::timeout(PATIENCE, exchange).await?
    }

    pub(super) async fn show(&mut self, command: &str) -> io::Result<String> {
        self.run(command).await?.map_err(io::Error::other)
    }

    /// Runs `lines` in the configuration's mode, up to the first that is refused. Returns that one's first words and the answer.
    pub(super) async fn configure(&mut self, lines: &[String]) -> io::Result<Option<String>> {
        let mut refusal = None;
        for line in ["configure terminal"].into_iter().chain(lines.iter().map(String::as_str)) {
            if let Err(answer) = self.run(line).await? {
                refusal = Some(match line.split_once(" password ") {
                    Some((start, _)) => format!("`{start} password`"),
                    None => format!("`{line}`: {}", answer.trim()),
                });
                break;
            }
        }
        self.run("end").await.map(|_| refusal)
    }
}
