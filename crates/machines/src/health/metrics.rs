//! Health checks' metrics, under the names that OpenShift's dashboards and alerts use.

use boatswain_api::machines::MachineHealthCheck;
use boatswain_runtime::{Exposition, key_of};
use kube::ResourceExt;

use super::{Checks, plan::REMEDIATION_ALLOWED};

pub(super) fn expose(checks: &Checks, out: &mut Exposition) {
    let (all, successes) = (checks.cache.list(), checks.successes.lock().clone());
    let mut family = |name: &str, kind: &str, help: &str, read: &dyn Fn(&MachineHealthCheck) -> f64| {
        let metric = format!("mapi_machinehealthcheck_{name}");
        out.family(metric.trim_end_matches("_total"), kind, help);
        for check in &all {
            let (name, namespace) = (check.name_any(), check.namespace().unwrap_or_default());
            out.sample(&metric, &[("name", &name), ("namespace", &namespace)], read(check));
        }
    };
    family("nodes_covered", "gauge", "Machines that a check selects", &|check| {
        check.status.as_ref().map_or(0, |status| status.expected_machines).into()
    });
    family("short_circuit", "gauge", "1 while too many Machines are unhealthy to remediate any", &|check| {
        let allowed = check.status.as_ref().and_then(|status| status.conditions.get(REMEDIATION_ALLOWED));
        allowed.is_some_and(|allowed| allowed.status == "False").into()
    });
    family("remediation_success_total", "counter", "Remediations that a check began", &|check| {
        successes.get(&key_of(check)).copied().unwrap_or(0).into()
    });
}
