//! The cloud's process: starting it, and answering its callers.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use boatswain_api::HostProfileSpec;
use boatswain_cloud::{CloudError, ErrorClass};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::client::Client;
use super::fleet::Fleet;
use super::guest::Factory;
use super::protocol::{Account, Call, Reply, Request, SocketPath};
use crate::daemon::{Daemon, wait_for};
use crate::enter::Launcher;
use crate::folder::Folder;
use crate::simulated::Simulation;
use crate::{Sandbox, util};

const SETTINGS: &str = "cloud.json";

/// What VMs are made from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    pub program: PathBuf,
    pub simulation: Simulation,
    /// The hosts' system, unless the sandbox is simulated.
    pub image: Option<PathBuf>,
    pub ssh_key: PathBuf,
    pub kit_dir: PathBuf,
    pub profile: HostProfileSpec,
}

/// Returns once the cloud answers.
pub(crate) async fn start(sandbox: &Sandbox) -> Result<()> {
    let launcher = &sandbox.launcher;
    let settings = Settings {
        program: launcher.program.clone(),
        simulation: sandbox.simulation(String::new()).await?,
        image: sandbox.image.clone(),
        ssh_key: sandbox.ssh_key().to_owned(),
        kit_dir: sandbox.kit_dir().to_owned(),
        profile: sandbox.profile(),
    };
    util::write(&launcher.folder.join(SETTINGS), serde_json::to_vec(&settings)?)?;
    let mut command = launcher.daemon("cloud", &launcher.program);
    command.args(["sandbox", "cloud"]).arg(sandbox.dir());
    let cloud = [Daemon::spawn(&launcher.folder, "cloud", command)?];
    let answers = || async { Ok(Client::new(sandbox.dir().to_owned()).sign_in().await.map(drop)?) };
    wait_for("the sandbox's cloud", &cloud, answers).await
}

/// The process's whole life.
pub(crate) async fn run(dir: &Path) -> Result<()> {
    util::raise_open_file_limit()?;
    let folder = Folder::at(dir.to_owned());
    let settings: Settings = serde_json::from_str(&util::read(&folder.join(SETTINGS))?)
        .with_context(|| format!("cannot parse {SETTINGS}"))?;
    let name = format!("{}-{:08x}", folder.name(), rand::random::<u32>());
    let account = Account { name, hosts: settings.image.is_some() };
    let isolation = folder.running()?.isolation;
    let launcher = Launcher { program: settings.program.clone(), folder };
    let fleet = Arc::new(Fleet::new(Factory::new(launcher, isolation, settings)));

    let listener = SocketPath::within(dir).and_then(|socket| UnixListener::bind(socket.path()));
    let listener = listener.with_context(|| format!("cannot listen in {}", dir.display()))?;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(serve(stream, fleet.clone(), account.clone()))),
            Err(error) => {
                eprintln!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Fails only if the caller has gone, or went before it had finished asking.
async fn serve(stream: UnixStream, fleet: Arc<Fleet>, account: Account) -> std::io::Result<()> {
    let (mut stream, mut text) = (BufReader::new(stream), Vec::new());
    stream.read_until(b'\n', &mut text).await?;
    let (replies, last) = match answer(serde_json::from_slice(&text)?, &fleet, account).await {
        Ok(replies) => (replies, Reply::Done),
        Err(CloudError { class, message }) => (Vec::new(), Reply::Failed(class, message)),
    };
    text.clear();
    for reply in replies.into_iter().chain([last]) {
        serde_json::to_writer(&mut text, &reply)?;
        text.push(b'\n');
    }
    stream.write_all(&text).await
}

async fn answer(request: Request, fleet: &Arc<Fleet>, account: Account) -> Result<Vec<Reply>, CloudError> {
    // The console does not sign in, and is never throttled.
    if request.account.is_some() && fleet.refuses() {
        return Err(CloudError::new(ErrorClass::Throttled, "the sandbox's cloud gets too many requests"));
    }
    if let Some(expected) = request.account.filter(|expected| *expected != account.name) {
        let message = format!("the sandbox {expected} has been replaced; restart the controller");
        return Err(CloudError::new(ErrorClass::Credentials, message));
    }
    let vms = match request.call {
        Call::Hello => return Ok(vec![Reply::Account(account)]),
        Call::Launch { token, parameters, user_data } => {
            let user_data = STANDARD.decode(user_data);
            let user_data = user_data
                .map_err(|_| CloudError::new(ErrorClass::Transient, "the user data did not arrive whole"))?;
            Vec::from_iter(fleet.launch(token, parameters, &user_data)?)
        }
        Call::Throttle(calls) => {
            fleet.throttle(calls).await;
            Vec::new()
        }
        Call::List(filter) => fleet.list(&filter),
        Call::Tag(id, owner) => Vec::from_iter(fleet.tag(&id, owner)),
        Call::Change { id, change, wait } => Vec::from_iter(fleet.change(&id, change, wait).await?),
    };
    Ok(vms.into_iter().map(Reply::Vm).collect())
}
