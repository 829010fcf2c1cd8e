//! What EC2 does and moto does not: idempotent launches, lag, states that take time, and request limits.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::moto::Moto;
use super::wire::{Answer, Call, element, items, with_element};

struct Launch {
    call: Call,
    id: String,
    when: Instant,
}

#[derive(Default)]
pub(super) struct Ec2 {
    pub describe_lag: Duration,
    pub transition_time: Duration,
    pub page_size: Option<usize>,
    pub later_pages_fail: bool,
    pub hides_all: bool,
    pub forgotten: BTreeSet<String>,
    pub doomed: BTreeSet<String>,
    /// The address that the next launch appears to get.
    pub next_address: Option<String>,
    /// By instance: the address that moto gave it, and the one that it appears to have.
    addresses: HashMap<String, (String, String)>,
    launches: Vec<Launch>,
    terminated: HashMap<String, Instant>,
    /// By account and kind of call: the tokens left, and when they were counted.
    buckets: HashMap<(String, &'static str), (f64, Instant)>,
}

impl Ec2 {
    /// Whether `call` is within EC2's default limits.
    pub(super) fn admits(&mut self, call: &Call) -> bool {
        let (kind, burst, rate) = match call.action() {
            "RunInstances" => ("launch", 5.0, 2.0),
            action if action.starts_with("Describe") => ("read", 100.0, 20.0),
            _ => ("change", 50.0, 5.0),
        };
        let bucket = self.buckets.entry((call.account.clone(), kind)).or_insert((burst, Instant::now()));
        let tokens = f64::min(burst, bucket.0 + bucket.1.elapsed().as_secs_f64() * rate);
        *bucket = (if tokens >= 1.0 { tokens - 1.0 } else { tokens }, Instant::now());
        tokens >= 1.0
    }

    fn age(&self, id: &str) -> Duration {
        self.launches
            .iter()
            .find(|launch| launch.id == id)
            .map_or(Duration::MAX, |launch| launch.when.elapsed())
    }

    fn hides(&self, id: &str) -> bool {
        self.hides_all || self.forgotten.contains(id) || self.age(id) < self.describe_lag
    }

    /// A reservation as it appears.
    pub(super) fn appearance(&self, reservation: &str) -> String {
        let id = element(reservation, "instanceId").unwrap_or_default();
        let mut shown = reservation.to_owned();
        if let Some((real, apparent)) = self.addresses.get(id) {
            let name = |address: &str| format!(">ip-{}.", address.replace('.', "-"));
            shown = shown
                .replace(&format!(">{real}<"), &format!(">{apparent}<"))
                .replace(&name(real), &name(apparent));
        }
        let state = if self.terminated.get(id).is_some_and(|when| when.elapsed() < self.transition_time) {
            "<code>32</code><name>shutting-down</name>"
        } else if self.age(id) < self.transition_time && shown.contains("<name>running</name>") {
            "<code>0</code><name>pending</name>"
        } else {
            return shown;
        };
        with_element(&shown, "instanceState", state)
    }
}

/// The caller lets only one call through at a time.
pub(super) async fn answer(ec2: &Mutex<Ec2>, moto: &Moto, call: &Call) -> Answer {
    match call.action() {
        "RunInstances" => launch(ec2, moto, call).await,
        "DescribeInstances" => describe(ec2, moto, call.clone()).await,
        "TerminateInstances" if ec2.lock().hides(call.get("InstanceId.1")) => {
            call.refuse(400, "InvalidInstanceID.NotFound", "The instance ID does not exist")
        }
        "TerminateInstances" => {
            let answer = moto.ask(call).await;
            if answer.status == 200 {
                ec2.lock().terminated.entry(call.get("InstanceId.1").to_owned()).or_insert_with(Instant::now);
            }
            answer
        }
        // moto makes no spot request for a launch.
        "DescribeSpotInstanceRequests" => {
            let status = "<status><code>marked-for-termination</code></status>";
            let item = |id| format!("<item><instanceId>{id}</instanceId>{status}</item>");
            let set: String = ec2.lock().doomed.iter().map(item).collect();
            let name = "DescribeSpotInstanceRequestsResponse";
            Answer {
                status: 200,
                body: format!("<{name}><spotInstanceRequestSet>{set}</spotInstanceRequestSet></{name}>"),
            }
        }
        _ => moto.ask(call).await,
    }
}

async fn launch(ec2: &Mutex<Ec2>, moto: &Moto, call: &Call) -> Answer {
    // A token counts only in its zone, so a launch that was resolved anew could make a second VM.
    let scope = |call: &Call| {
        let parts = ["ClientToken", "Placement.AvailabilityZone"].map(|name| call.get(name).to_owned());
        (call.account.clone(), call.region.clone(), parts)
    };
    let same_token =
        |first: &&Launch| !call.get("ClientToken").is_empty() && scope(&first.call) == scope(call);
    let first =
        ec2.lock().launches.iter().find(same_token).map(|first| (first.call.clone(), first.id.clone()));
    if let Some((first, id)) = first {
        if first.parameters != call.parameters {
            return call.refuse(
                400,
                "IdempotentParameterMismatch",
                "The token was used with other arguments.",
            );
        }
        let mut lookup = Call { parameters: Default::default(), ..first };
        [("Action", "DescribeInstances"), ("InstanceId.1", &id)]
            .iter()
            .for_each(|(name, value)| lookup.set(name, value));
        let found = moto.ask(&lookup).await.body;
        if found.contains("<name>terminated</name>") {
            return call.refuse(400, "IdempotentInstanceTerminated", "The token's instance is terminated.");
        }
        let set = ec2.lock().appearance(element(&found, "instancesSet").expect("moto has lost an instance"));
        let body = format!("<RunInstancesResponse><instancesSet>{set}</instancesSet></RunInstancesResponse>");
        return Answer { status: 200, body };
    }

    let mut answer = moto.ask(call).await;
    if let Some(id) = element(&answer.body, "instanceId").map(String::from) {
        let mut ec2 = ec2.lock();
        if let Some(apparent) = ec2.next_address.take() {
            let real = element(&answer.body, "privateIpAddress").expect("moto gave no address").to_owned();
            ec2.addresses.insert(id.clone(), (real, apparent));
        }
        ec2.launches.push(Launch { call: call.clone(), id, when: Instant::now() });
        answer.body = ec2.appearance(&answer.body);
    }
    answer
}

async fn describe(ec2: &Mutex<Ec2>, moto: &Moto, mut call: Call) -> Answer {
    if call.parameters.keys().filter(|name| name.contains(".Value.")).count() > 200 {
        return call.refuse(400, "FilterLimitExceeded", "The maximum number of filter values is 200.");
    }
    if ec2.lock().later_pages_fail && !call.get("NextToken").is_empty() {
        return call.refuse(500, "InternalError", "An internal error has occurred.");
    }
    if call.get("Filter.1.Name") == "client-token" {
        let token = call.get("Filter.1.Value.1").to_owned();
        call.set("Filter.1.Name", "instance-id");
        let ec2 = ec2.lock();
        let made = ec2.launches.iter().filter(|launch| launch.call.get("ClientToken") == token);
        (2..)
            .zip(made)
            .for_each(|(position, launch)| call.set(&format!("Filter.1.Value.{position}"), &launch.id));
    }
    if let Some(size) = ec2.lock().page_size {
        call.set("MaxResults", &size.to_string());
    }
    let mut answer = moto.ask(&call).await;
    if let Some(set) = element(&answer.body, "reservationSet") {
        let ec2 = ec2.lock();
        let visible =
            items(set).into_iter().filter(|item| !ec2.hides(element(item, "instanceId").unwrap_or_default()));
        let shown: String = visible.map(|item| ec2.appearance(item)).collect();
        answer.body = with_element(&answer.body, "reservationSet", &shown);
    }
    answer
}
