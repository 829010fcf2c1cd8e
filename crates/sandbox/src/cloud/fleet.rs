//! The cloud's record of its VMs. A change puts a VM in a passing state, such as `stopping`, and a task then
//! brings its guest there.

use std::collections::HashMap;
use std::sync::Arc;

use boatswain_cloud::{CloudError, ErrorClass, Owner, VmState};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::LocalVm;
use super::guest::{Factory, Guest};
use super::protocol::{Change, Filter, Parameters};

type SharedGuest = Arc<tokio::sync::Mutex<Guest>>;

pub(super) struct Fleet {
    factory: Factory,
    records: Mutex<Records>,
    /// How many more calls to throttle.
    refusals: watch::Sender<u32>,
}

#[derive(Default)]
struct Records {
    all: Vec<Record>,
    by_id: HashMap<String, usize>,
    by_token: HashMap<String, usize>,
}

struct Record {
    vm: LocalVm,
    /// An instant VM has none.
    guest: Option<SharedGuest>,
    forgotten: bool,
}

impl Records {
    fn visible(&self, place: Option<&usize>) -> Option<LocalVm> {
        self.all.get(*place?).filter(|record| !record.forgotten).map(|record| record.vm.clone())
    }

    fn get_mut(&mut self, id: &str) -> Option<&mut Record> {
        self.all.get_mut(*self.by_id.get(id)?)
    }
}

impl Fleet {
    pub(super) fn new(factory: Factory) -> Self {
        Self { factory, records: Mutex::default(), refusals: watch::Sender::default() }
    }

    pub(super) async fn throttle(&self, calls: u32) {
        self.refusals.send_replace(calls);
        let _ = self.refusals.subscribe().wait_for(|left| *left == 0).await;
    }

    /// Whether to throttle a call, which this counts.
    pub(super) fn refuses(&self) -> bool {
        self.refusals.send_if_modified(|left| std::mem::replace(left, left.saturating_sub(1)) > 0)
    }

    /// The token's VM, made now if it has none. Gives nothing if that VM was forgotten.
    pub(super) fn launch(
        self: &Arc<Self>,
        token: String,
        parameters: Parameters,
        user_data: &[u8],
    ) -> Result<Option<LocalVm>, CloudError> {
        let mut records = self.records.lock();
        if let Some(place) = records.by_token.get(&token) {
            return Ok(records.visible(Some(place)));
        }
        let (place, hold) = (records.all.len(), parameters.hold);
        let (vm, guest) = self.factory.make(place, parameters, user_data)?;
        let guest = guest.map(|guest| Arc::new(tokio::sync::Mutex::new(guest)));
        let mut record = Record { vm, guest, forgotten: false };
        if !hold {
            self.begin(&mut record, VmState::Pending);
        }
        let vm = record.vm.clone();
        records.by_id.insert(vm.id.clone(), place);
        records.by_token.insert(token, place);
        records.all.push(record);
        Ok(Some(vm))
    }

    pub(super) fn list(&self, filter: &Filter) -> Vec<LocalVm> {
        let records = self.records.lock();
        let matching = |wanted: &dyn Fn(&LocalVm) -> bool| {
            let found = records.all.iter().filter(|record| !record.forgotten && wanted(&record.vm));
            found.map(|record| record.vm.clone()).collect()
        };
        match filter {
            Filter::All => matching(&|_| true),
            Filter::Clusters(clusters) => matching(&|vm| clusters.contains(&vm.cluster)),
            Filter::Named { cluster, machine } => {
                matching(&|vm| vm.cluster == *cluster && vm.machine == *machine)
            }
            Filter::Token(token) => Vec::from_iter(records.visible(records.by_token.get(token))),
            Filter::Ids(ids) => ids.iter().filter_map(|id| records.visible(records.by_id.get(id))).collect(),
        }
    }

    pub(super) fn tag(&self, id: &str, owner: Owner) -> Option<LocalVm> {
        let mut records = self.records.lock();
        let vm = &mut records.get_mut(id).filter(|record| !record.forgotten)?.vm;
        (vm.cluster, vm.machine, vm.machine_uid) = (owner.cluster, owner.name, owner.uid);
        Some(vm.clone())
    }

    /// Gives nothing if there is no such VM.
    pub(super) async fn change(
        self: &Arc<Self>,
        id: &str,
        change: Change,
        wait: bool,
    ) -> Result<Option<LocalVm>, CloudError> {
        let task = {
            let mut records = self.records.lock();
            let Some(record) = records.get_mut(id).filter(|record| !record.forgotten) else {
                return Ok(None);
            };
            let passing = match (change, record.vm.state) {
                (Change::Start | Change::Stop, VmState::ShuttingDown | VmState::Terminated) => {
                    return Err(CloudError::new(ErrorClass::Invalid, format!("the VM {id} is terminated")));
                }
                (Change::Start, VmState::Running)
                | (Change::Stop, VmState::Stopped)
                | (_, VmState::Terminated) => None,
                (Change::Start, _) => Some(VmState::Pending),
                (Change::Stop, _) => Some(VmState::Stopping),
                (Change::Terminate | Change::Forget, _) => Some(VmState::ShuttingDown),
            };
            record.forgotten = change == Change::Forget;
            passing.and_then(|passing| self.begin(record, passing))
        };
        if wait && let Some(task) = task {
            task.await.map_err(|error| CloudError::new(ErrorClass::Transient, error.to_string()))??;
        }
        Ok(self.records.lock().get_mut(id).map(|record| record.vm.clone()))
    }

    fn begin(
        self: &Arc<Self>,
        record: &mut Record,
        passing: VmState,
    ) -> Option<tokio::task::JoinHandle<Result<(), CloudError>>> {
        record.vm.state = if record.guest.is_some() { passing } else { end_of(passing) };
        Some(tokio::spawn(self.clone().settle(record.vm.id.clone(), record.guest.clone()?)))
    }

    /// Acts on the state as it is once the guest is free, so the last of several changes wins.
    async fn settle(self: Arc<Self>, id: String, guest: SharedGuest) -> Result<(), CloudError> {
        let mut guest = guest.lock().await;
        let Some(passing) = self.records.lock().get_mut(&id).map(|record| record.vm.state) else {
            return Ok(());
        };
        let outcome = match passing {
            VmState::Pending => guest.power_on().await,
            VmState::Stopping => guest.power_off().await,
            VmState::ShuttingDown => self.factory.scrap(&mut guest).await,
            VmState::Running | VmState::Stopped | VmState::Terminated => Ok(()),
        };
        // After a failure it stays in its passing state, and the same change may be asked for again.
        if let Err(error) = outcome {
            eprintln!("{id} stays {}: {error:#}", passing.word());
            let message = format!("the VM {id} stays {}: {error:#}", passing.word());
            return Err(CloudError::new(ErrorClass::Transient, message));
        }
        if let Some(record) = self.records.lock().get_mut(&id).filter(|record| record.vm.state == passing) {
            record.vm.state = end_of(passing);
            record.guest.take_if(|_| record.vm.state == VmState::Terminated);
        }
        Ok(())
    }
}

fn end_of(state: VmState) -> VmState {
    match state {
        VmState::Pending | VmState::Running => VmState::Running,
        VmState::Stopping | VmState::Stopped => VmState::Stopped,
        VmState::ShuttingDown | VmState::Terminated => VmState::Terminated,
    }
}
