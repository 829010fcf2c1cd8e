//! The CloudAccount controller: it connects to each region, has the inventory list it, and says how that goes.

mod link;
mod status;

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
};

use boatswain_api::{CloudAccount, ObjectRef, names};
use boatswain_cloud::{Census, CloudScope, Inventory, News};
use boatswain_runtime::{
    ApiError, Cache, CacheState, Exposition, Next, Queue, Runtime, Scope, Subscription, write_status,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use self::{link::Link, status::RegionReport};
use crate::Settings;

const WORKERS: usize = 8;

pub(crate) struct Accounts {
    runtime: Runtime,
    settings: Settings,
    inventory: Arc<Inventory>,
    cache: Cache<CloudAccount>,
    secrets: Cache<Secret>,
    queue: Queue,
    links: Mutex<HashMap<String, Link>>,
    /// Changes when an account comes or goes, or leads elsewhere.
    pub changes: watch::Sender<()>,
}

/// What one CloudAccount can say about a VM that was first sought at some time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Asked {
    pub name: String,
    pub provider: String,
    /// Its account, if known, and regions, for a person.
    pub place: String,
    pub answer: Answer,
}

/// In the order in which one region's outweighs another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Answer {
    /// All its VMs have been listed since.
    Listed,
    Failing,
    Awaited,
}

impl Accounts {
    pub(crate) async fn start(
        runtime: &Runtime,
        settings: &Settings,
        inventory: &Arc<Inventory>,
    ) -> Arc<Self> {
        let accounts = Self {
            runtime: runtime.clone(),
            settings: settings.clone(),
            inventory: inventory.clone(),
            cache: runtime.cache(),
            secrets: runtime.scoped_cache(Scope::Namespace(names::NAMESPACE)),
            queue: runtime.queue("cloudaccounts"),
            links: Mutex::default(),
            changes: watch::Sender::default(),
        };
        tokio::join!(accounts.cache.synced(), accounts.secrets.synced());
        Arc::new(accounts)
    }

    pub(crate) async fn run(self: Arc<Self>) -> Infallible {
        let _subscriptions = self.subscribe();
        self.queue.work(WORKERS, |name| self.clone().reconcile(name)).await
    }

    /// Whether some CloudAccount is meant to look in `scope`, be it failing or not.
    pub(crate) fn cover(&self, scope: &CloudScope) -> bool {
        self.cache.state() != CacheState::Synced
            || self.cache.list().iter().any(|account| account.covers(scope))
    }

    pub(crate) fn asked(&self, since: Instant) -> Vec<Asked> {
        let of_region = |report: &RegionReport| match report {
            RegionReport { trouble: Some(_), .. } => Answer::Failing,
            RegionReport { census: Some(census), .. } if census.begun >= since => Answer::Listed,
            _ => Answer::Awaited,
        };
        let of_account = |account: Arc<CloudAccount>| {
            let answer = self.reports(&account).values().map(of_region).max().unwrap_or(Answer::Awaited);
            let known = account.account().map(|known| format!(" account {known}")).unwrap_or_default();
            let place = format!("{}{known} in {}", account.provider(), account.regions().join(", "));
            Asked { name: account.name_any(), provider: account.provider(), place, answer }
        };
        self.cache.list().into_iter().map(of_account).collect()
    }

    fn subscribe(self: &Arc<Self>) -> [Subscription; 3] {
        let weak = Arc::downgrade(self);
        self.inventory.subscribe(move |news| {
            if let (News::Polled(scope) | News::Failed(scope), Some(this)) = (news, weak.upgrade()) {
                this.wake(|account| account.covers(scope) || account.account().is_none());
            }
        });
        let [for_accounts, for_secrets, for_metrics] = std::array::from_fn(|_| self.clone());
        [
            self.cache.subscribe(move |name, old, new| {
                for_accounts.queue.add(name);
                let reach =
                    |account: &CloudAccount| (account.spec.clone(), account.account().map(str::to_owned));
                if old.map(reach) != new.map(reach) {
                    for_accounts.changes.send_replace(());
                }
            }),
            self.secrets.subscribe(move |key, _, _| {
                for_secrets.wake(|account| link::secret_key(account).as_deref() == Some(key));
            }),
            self.runtime.metrics().expose(move |out| for_metrics.expose(out)),
        ]
    }

    fn wake(&self, is_concerned: impl Fn(&CloudAccount) -> bool) {
        for account in self.cache.list().iter().filter(|account| is_concerned(account)) {
            self.queue.add(&account.name_any());
        }
    }

    async fn reconcile(self: Arc<Self>, name: String) -> Result<Next, ApiError> {
        let Some(account) = self.cache.get(&name) else {
            self.relink(&name, None);
            self.runtime.forget(&ObjectRef::cluster(&CloudAccount::kind(&()), &name));
            return Ok(Next::OnChange);
        };
        let secret = link::secret_key(&account).and_then(|key| self.secrets.get(&key));
        let before = self.links.lock().get(&name).cloned();
        let link = Link::renew(before, &account, secret.as_deref(), &self.settings.providers).await;
        link.clouds().for_each(|cloud| self.inventory.survey_all(cloud));
        let next = if link.is_whole() { Next::OnChange } else { Next::After(self.settings.pace.interval) };
        let caller = link.clouds().next().cloned();
        self.relink(&name, Some(link));

        let caller = caller.as_ref().map(|cloud| (cloud.scope().account.as_str(), cloud.principal()));
        let status = status::plan(&account, caller, &self.reports(&account), Timestamp::now());
        let known = account.status.as_ref().map(|status| status.blockers.as_slice()).unwrap_or_default();
        self.runtime.report_quietly(&ObjectRef::of(account.as_ref()), known);
        self.runtime.report(&account.object_ref(&()), &status.blockers);
        if !self.runtime.dry_run() {
            write_status(&Api::all(self.runtime.client()), &mut CloudAccount::clone(&account), status)
                .await?;
        }
        Ok(next)
    }

    fn relink(&self, name: &str, link: Option<Link>) {
        let after = link.as_ref().map(Link::outline);
        let before = match link {
            Some(link) => self.links.lock().insert(name.to_owned(), link),
            None => self.links.lock().remove(name),
        };
        if before.map(|link| link.outline()) != after {
            self.changes.send_replace(());
        }
    }

    /// By region. Empty until the account's present spec has been tried.
    fn reports(&self, account: &CloudAccount) -> BTreeMap<String, RegionReport> {
        let link = self.links.lock().get(&account.name_any()).filter(|link| link.answers(account)).cloned();
        let report = |(region, cloud): (String, link::Connection)| {
            let report = match cloud.map(|cloud| self.inventory.standing(cloud.scope())) {
                Ok(standing) => RegionReport {
                    census: standing.census,
                    trouble: standing.failure.map(|error| link::blocker(account, &region, &error)),
                },
                Err(blocker) => RegionReport { census: None, trouble: Some(blocker) },
            };
            (region, report)
        };
        link.into_iter().flat_map(|link| link.regions).map(report).collect()
    }

    fn expose(&self, out: &mut Exposition) {
        let metric = "boatswain_cloud_inventory_timestamp_seconds";
        out.family(metric, "gauge", "When the last complete inventory of a CloudAccount's region was taken");
        for account in self.cache.list() {
            for (region, report) in self.reports(&account) {
                // With no sample at all, a restart would silence the alert on this.
                let taken =
                    report.census.map_or(0.0, |Census { taken, .. }| taken.as_duration().as_secs_f64());
                let labels = [("account", &*account.name_any()), ("region", &*region)];
                out.sample(metric, &labels, taken);
            }
        }
    }
}
