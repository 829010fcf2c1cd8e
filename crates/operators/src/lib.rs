//! Installs and upgrades operators from catalogs.
//!
//! `catalogs` keeps an index of each CatalogSource. For each namespace, `subscriptions` resolves against those, stores
//! the chosen `bundles`, and makes InstallPlans, which make nothing but ClusterServiceVersions. For each of these,
//! `install` is the one writer: it turns the ClusterServiceVersion, its bundle and its group (`groups`) into a
//! `layout`, and has the cluster's `objects` follow that stage by stage. The command line makes its [`requests`] here too.

mod bundles;
mod catalogs;
mod context;
mod family;
mod forecast;
mod gate;
mod groups;
mod install;
mod layout;
mod metrics;
mod naming;
mod objects;
mod progress;
pub mod requests;
mod settings;
mod subscriptions;
#[cfg(test)]
mod testing;
mod wakers;

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use boatswain_api::ObjectRef;
use boatswain_runtime::{ApiError, Next, Permission, Queue, Runtime};
pub use forecast::{Forecast, ForecastError, Grant, PlannedOperator, forecast};
pub use groups::Targets;
pub use progress::Progress;

use crate::{context::Context, gate::Gate};

/// What the `operators` component needs: it grants whatever a bundle asks for, and so must hold that itself.
pub const PERMISSIONS: &[Permission] = &[Permission::new("*", &["*"], &["*"])];

/// Reading a catalog or waiting for a webhook holds a worker.
const WORKERS: usize = 8;
/// A conflict means that the cache is behind, which is no failure.
const AFTER_CONFLICT: Duration = Duration::from_millis(200);

/// What the command line says.
#[derive(Clone, Debug)]
pub struct Options {
    /// The folder under which `file:///` catalogs and bundles may be.
    pub local_root: Option<PathBuf>,
    /// Where to keep the catalogs' indexes.
    pub cache_dir: PathBuf,
}

/// Runs for ever. It starts afresh whenever the settings change.
pub async fn run(runtime: Runtime, options: Options) -> Infallible {
    let (gate, component) = (Gate::watch(&runtime), ObjectRef::cluster("Component", "operators"));
    loop {
        let state = gate.state().await;
        state.as_ref().err().into_iter().for_each(|blocker| tracing::warn!("{blocker}"));
        runtime.report_on_lease(&component, state.clone().err().map(|blocker| *blocker));
        let working = async {
            match state.clone() {
                Ok(settings) => work(Arc::new(Context::new(&runtime, &options, settings))).await,
                Err(_) => std::future::pending().await,
            }
        };
        tokio::select! { never = working => match never {}, () = gate.changed_from(&state) => {} }
    }
}

async fn work(context: Arc<Context>) -> Infallible {
    let (_wakers, _metrics, queues) =
        (wakers::subscribe(&context), metrics::expose(&context), &context.queues);
    tokio::select! {
        never = serve(&context, &queues.catalogs, catalogs::reconcile) => never,
        never = serve(&context, &queues.listing, catalogs::listing::reconcile) => never,
        never = serve(&context, &queues.groups, groups::reconcile) => never,
        never = serve(&context, &queues.namespaces, subscriptions::reconcile) => never,
        never = serve(&context, &queues.csvs, install::reconcile) => never,
    }
}

async fn serve<F>(
    context: &Arc<Context>,
    queue: &Queue,
    reconcile: fn(Arc<Context>, String) -> F,
) -> Infallible
where
    F: Future<Output = Result<Next, ApiError>> + Send + 'static,
{
    let one = |key| {
        let outcome = reconcile(context.clone(), key);
        async {
            match outcome.await {
                Err(error) if error.code() == Some(409) => Ok(Next::After(AFTER_CONFLICT)),
                outcome => outcome,
            }
        }
    };
    queue.work(WORKERS, one).await
}
