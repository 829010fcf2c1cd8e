//! Fetches the logs of a Host's services, for a bug report. Nothing on the machine changes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use boatswain_api::{Host, ObjectRef, Os, text::error_chain};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use crate::{
    agent::last_line,
    linux,
    route::{key_secrets, may_use, route, secret_ref},
    ssh::{AcceptedKeys, Session},
    windows,
};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const COMMAND_TIME: Duration = Duration::from_secs(60);

/// The last `lines` lines of each, by the service's name; or else why there are none.
pub async fn service_logs(
    client: &Client,
    host: &Host,
    lines: u32,
) -> Result<BTreeMap<String, String>, String> {
    let identity = host
        .status
        .as_ref()
        .and_then(|status| status.identity.as_ref())
        .ok_or("it has not been probed yet")?;
    let mut secrets = Vec::new();
    for name in key_secrets(host).filter(|secret| may_use(host, secret)).map(secret_ref) {
        let api = Api::<Secret>::namespaced(client.clone(), name.namespace.as_deref().unwrap_or_default());
        secrets.extend(api.get_opt(&name.name).await.map_err(|error| error_chain(&error))?.map(Arc::new));
    }
    let route = route(host, &secrets).map_err(|blocker| blocker.message)?;
    if [&route.host].into_iter().chain(&route.bastion).any(|endpoint| endpoint.host_key.is_none()) {
        return Err("its host key is not pinned yet".to_owned());
    }
    let session = Session::open(&route, CONNECT_TIME, &mut AcceptedKeys::default()).await;
    let session = session.map_err(|error| error.blocker(ObjectRef::of(host)).message)?;
    let run = async |line: &str, input| {
        let output = session.exec(line, input, COMMAND_TIME).await.map_err(|error| error_chain(&error))?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let complaint = last_line(&text(&output.stderr)).unwrap_or_else(|| "it printed nothing".to_owned());
        if output.stdout.is_empty() { Err(complaint) } else { Ok(text(&output.stdout)) }
    };
    if identity.os == Os::Windows {
        let command = windows::logs_command();
        return windows::read_logs(&run(&command.line, command.input).await?, lines)
            .ok_or_else(|| "its answer cannot be read".to_owned());
    }
    let mut logs = BTreeMap::new();
    for unit in ["kubelet", "containerd"] {
        logs.insert(
            unit.to_owned(),
            run(&linux::journal_command(&route.host.user, unit, lines), Vec::new()).await?,
        );
    }
    Ok(logs)
}
