//! The `releases` component.
//!
//! One loop takes a `turn` after each change of its `inputs`, and is the only writer of the status, the record and
//! the inventory. All that takes time is an `errand`, so a slow registry delays no repair.
//!
//! A release is accepted by the write of its history entry. The inventory and the record are written before
//! that, and its objects only after.

mod errand;
mod errands;
mod inputs;
mod turn;

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    releases::{ClusterVersion, names},
    text::error_chain,
};
use boatswain_manifests::{apply::Kinds, live::Watcher};
use boatswain_registry::{Access, Folders};
use boatswain_runtime::{ApiError, ApiResultExt, Backoff, Runtime};
use kube::{Api, ResourceExt};
use tokio::sync::Notify;

use self::{errands::Errands, inputs::Inputs, turn::Turn};
use crate::{
    acceptance::{Fetcher, subject},
    forecast::{Asker, forecast_as},
    settings::{Settings, Surroundings},
    shelf::Shelf,
    store::Store,
};

const RETRY: Backoff = Backoff { first: Duration::from_millis(50), cap: Duration::from_secs(30) };
/// With the back-off, this many failures in a row take a few seconds.
const PATIENCE: u32 = 7;
/// Time alone makes a slow operator count as such. A turn in which nothing has changed makes no request.
const IDLE: Duration = Duration::from_secs(60);

/// What the command line says.
#[derive(Clone, Debug)]
pub struct Options {
    /// The folder under which `file:///` releases may be.
    pub local_root: Option<PathBuf>,
    /// Where to keep a copy of the running release.
    pub cache_dir: PathBuf,
    /// The components that this process runs.
    pub components: Vec<String>,
}

struct Controller {
    runtime: Runtime,
    options: Options,
    inputs: Inputs,
    errands: Errands,
    /// Absent at first, and after a write whose outcome is not known.
    known: Option<(Store, ClusterVersion)>,
    /// What a dry run last spoke of.
    proposed: Option<(ClusterVersion, Settings)>,
}

enum Halt {
    Blocked(Box<Blocker>),
    Failed(ApiError),
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

/// Runs for ever.
pub async fn run(runtime: Runtime, options: Options) -> Infallible {
    let (wake, watcher) = (Arc::new(Notify::new()), Watcher::new(Kinds::new(runtime.client())));
    let (inputs, errands) =
        (Inputs::watch(&runtime, &watcher, &wake), Errands::new(runtime.clone(), watcher, &wake));
    let mut controller =
        Controller { runtime: runtime.clone(), options, inputs, errands, known: None, proposed: None };
    let (component, mut failures, mut told) = (ObjectRef::cluster("Component", "releases"), 0, None);
    loop {
        let outcome = controller.take_turn().await;
        failures = if matches!(outcome, Err(Halt::Failed(_))) { failures + 1 } else { 0 };
        let blocker = match outcome {
            Ok(()) => None,
            Err(Halt::Blocked(blocker)) => {
                controller.rest();
                Some(*blocker)
            }
            Err(Halt::Failed(error)) => (failures >= PATIENCE).then(|| {
                let message = format!("The release's state cannot be kept: {}.", error_chain(&error));
                let remedy =
                    "Check the API server, and that `boatswain install` was given the `releases` component.";
                Blocker::new(Reason::ApiRefused, subject(), message, remedy)
            }),
        };
        if blocker != told {
            blocker.iter().for_each(|blocker| tracing::warn!("{blocker}"));
            told.clone_from(&blocker);
            runtime.report_on_lease(&component, blocker);
        }
        if failures > 0 {
            tokio::time::sleep(RETRY.after(failures)).await;
        } else {
            // Either will do.
            let _ = tokio::time::timeout(IDLE, wake.notified()).await;
        }
    }
}

impl Controller {
    fn rest(&mut self) {
        self.errands.stop();
        self.known = None;
        self.runtime.forget(&subject());
    }

    async fn take_turn(&mut self) -> Result<(), Halt> {
        let Some(cached) = self.inputs.versions.get(names::VERSION) else {
            self.rest();
            return Ok(());
        };
        if let Some(blocker) = self.inputs.upstream().await {
            return Err(Halt::Blocked(Box::new(blocker)));
        }
        let Some(surroundings) = self.inputs.surroundings() else { return Ok(()) };
        let (surroundings, settings) =
            (surroundings.map_err(Halt::Blocked)?, self.inputs.settings().map_err(Halt::Blocked)?);
        if self.runtime.dry_run() {
            return Ok(self.propose(&cached, settings).await?);
        }
        self.errands.hold(self.inputs.pause(&cached).is_some());
        let (mut store, mut version) = match self.known.take() {
            Some(known) => known,
            None => {
                let (client, what) = (self.runtime.client(), || format!("read {}", subject()));
                let Some(version) =
                    Api::<ClusterVersion>::all(client.clone()).get_opt(names::VERSION).await.during(what)?
                else {
                    return Ok(());
                };
                self.errands.doubt_inventory();
                (Store::load(&client).await?.map_err(Halt::Blocked)?, version)
            }
        };
        // The cache may not show our own last write yet.
        let age = |version: &ClusterVersion| {
            version.resource_version().and_then(|number| number.parse::<u64>().ok())
        };
        if age(&cached).is_none_or(|cached| Some(cached) > age(&version)) {
            version = ClusterVersion::clone(&cached);
        }
        while self.turn(&mut store, &mut version, &settings, &surroundings).take().await? {}
        self.known = Some((store, version));
        Ok(())
    }

    fn turn<'a>(
        &'a mut self,
        store: &'a mut Store,
        version: &'a mut ClusterVersion,
        settings: &Settings,
        surroundings: &Surroundings,
    ) -> Turn<'a> {
        let fetcher = Fetcher {
            client: self.runtime.client(),
            settings: settings.clone(),
            folders: Folders::Under(self.options.local_root.clone()),
            shelf: Some(Shelf::within(&self.options.cache_dir)),
            own: Access::default(),
        };
        let context = settings.context(version, surroundings, &self.options.components);
        Turn {
            runtime: &self.runtime,
            inputs: &self.inputs,
            errands: &mut self.errands,
            store,
            version,
            fetcher,
            context,
        }
    }

    /// The API server's own dry runs are no writes, but look like them to the client that controllers have.
    async fn propose(&mut self, version: &ClusterVersion, settings: Settings) -> Result<(), ApiError> {
        let subject_of_it = Some((version.clone(), settings));
        let update = version.spec.desired_update.clone().unwrap_or_default();
        let image = Some(update.image)
            .filter(|image| !image.is_empty())
            .or(version.history().first().map(|head| head.image.clone()));
        let Some(image) = image.filter(|_| self.proposed != subject_of_it) else { return Ok(()) };
        let folders = Folders::Under(self.options.local_root.clone());
        let asker = Asker { folders, own: Access::default(), components: self.options.components.clone() };
        match forecast_as(
            boatswain_runtime::connect(self.runtime.config().clone())?,
            &image,
            update.force,
            asker,
        )
        .await
        {
            Ok(forecast) => self.runtime.propose(&subject(), forecast.proposals()),
            Err(error) => tracing::warn!("dry run: {}", error_chain(&error)),
        }
        self.proposed = subject_of_it;
        Ok(())
    }
}
