//! Finds the permissions that amount to cluster-admin or come close. No I/O happens here.

use boatswain_api::{names, windows};
use boatswain_runtime::Permission;

use crate::Installation;

/// A kind of permission that gives more than it seems to.
struct Power {
    resources: &'static [&'static str],
    verbs: &'static [&'static str],
    consequence: &'static str,
}

/// These count when they hold cluster-wide or in kube-system, whose service accounts run the cluster.
const POWERS: &[Power] = &[
    Power { resources: &["*"], verbs: &["*"], consequence: "that is what cluster-admin may do" },
    Power {
        resources: &["secrets"],
        verbs: &["create", "update", "patch"],
        consequence: "it can make a bootstrap token of any bootstrap group, which a kubeadm cluster lets become any node",
    },
    Power {
        resources: &["secrets"],
        verbs: &["get", "list", "watch"],
        consequence: "it can read credentials that may be an administrator's",
    },
    Power {
        resources: &["signers"],
        verbs: &["approve"],
        consequence: "it can approve a certificate for any node, and a node may read the Secrets of its pods",
    },
    Power {
        resources: &["pods", "deployments", "daemonsets", "replicasets", "statefulsets", "jobs", "cronjobs"],
        verbs: &["create", "update", "patch"],
        consequence: "it can run code as the service accounts that run the cluster",
    },
    Power {
        resources: &["serviceaccounts/token", "pods/exec", "nodes/proxy"],
        verbs: &["create", "get"],
        consequence: "it can act as the service accounts that run the cluster",
    },
    Power {
        resources: &["roles", "clusterroles", "users", "groups", "serviceaccounts"],
        verbs: &["bind", "escalate", "impersonate"],
        consequence: "it can take any other permission",
    },
];

/// A permission that is limited to these objects reaches no further than the `hosts` component's warnings say.
const BOUNDED: [&str; 2] = [windows::KEY_SECRET, names::PROXIER_ROLE];

pub(crate) fn warnings(installation: &Installation) -> Vec<String> {
    let far_reaching = |permission: &&Permission| {
        permission.namespace.is_none_or(|name| name == "kube-system")
            && (permission.names.is_empty() || !permission.names.iter().all(|name| BOUNDED.contains(name)))
    };
    let may_do_all =
        installation.permissions.iter().any(|held| held.resources == ["*"] && held.verbs == ["*"]);
    let mut warnings: Vec<String> = POWERS
        .iter()
        .take(if may_do_all { 1 } else { POWERS.len() })
        .filter_map(|power| {
            installation.permissions.iter().filter(far_reaching).find_map(|held| power.warning(held))
        })
        .collect();
    if installation.runs("operators") {
        warnings.push(
            "Whoever may write a Subscription, InstallPlan, ClusterServiceVersion, CatalogSource or OperatorGroup can gain any \
             right, since a bundle is granted what it asks for."
                .to_owned(),
        );
    }
    if installation.runs("hosts") {
        warnings.push(format!(
            "Whoever may edit a HostProfile or read the Secrets in {} is root on every Host, and tokens in {} \
             may ask for node certificates.",
            names::NAMESPACE,
            names::BOOTSTRAP_GROUP
        ));
        warnings.push(format!(
            "For Windows hosts, boatswain may read Secrets named {} in any namespace and grant {}. Whoever may \
             edit the ConfigMap {} in {} may join a machine to the cluster, or remove those that it lists.",
            windows::KEY_SECRET,
            names::PROXIER_ROLE,
            windows::INSTANCES,
            boatswain_instances::NAMESPACES.join(" or ")
        ));
    }
    if installation.runs("machines") {
        warnings.push(format!(
            "boatswain may read the Secrets in {}. Whoever may create a Machine there may use them, spend the \
             cloud account's money, and join a node with any labels.",
            installation.machine_namespaces.join(" and ")
        ));
    }
    if installation.runs("nodes") {
        warnings.push(format!(
            "Whoever may create a CloudAccount may have boatswain's cloud identity, or the cloud credentials in {}, \
             sent to an endpoint of their own, and have it vouch for any Node's serving certificate.",
            names::NAMESPACE
        ));
    }
    if installation.runs("balancer") {
        warnings.push(format!(
            "Whoever may edit the MetalLB object or create pods in {} is root on every Node. Whoever may edit the other objects \
             there may draw any address's traffic to the cluster.",
            installation.balancer_namespace
        ));
    }
    if installation.runs("releases") {
        warnings.push(
            "Whoever may edit the ClusterVersion may force any release, and so is a cluster administrator too.".to_owned(),
        );
    }
    warnings
}

impl Power {
    fn warning(&self, held: &Permission) -> Option<String> {
        let among = |held: &[&'static str], wanted: &[&str]| -> Vec<&str> {
            held.iter().copied().filter(|word| *word == "*" || wanted.contains(word)).collect()
        };
        let (verbs, resources) = (among(held.verbs, self.verbs), among(held.resources, self.resources));
        let place = held.namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        (!verbs.is_empty() && !resources.is_empty()).then(|| {
            let verbs = if verbs.contains(&"*") { "do anything to".to_owned() } else { verbs.join(", ") };
            let resources =
                if resources.contains(&"*") { "any object".to_owned() } else { resources.join(", ") };
            format!(
                "Treat boatswain as a cluster administrator. It may {verbs} {resources}{place}: {}.",
                self.consequence
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warnings_of(permission: Permission) -> Vec<String> {
        Installation { permissions: vec![permission], ..Installation::default() }.warnings()
    }

    #[test]
    fn a_warning_names_the_permission_and_what_it_leads_to() {
        let [warning] =
            &warnings_of(Permission::new("", &["secrets"], &["create", "delete"]).within("kube-system"))[..]
        else {
            panic!("expected one warning");
        };
        assert!(
            warning.contains("may create secrets in kube-system: it can make a bootstrap token"),
            "{warning}"
        );
    }

    #[test]
    fn only_far_reaching_permissions_are_warned_of() {
        for (permission, warned) in [
            (Permission::new("", &["secrets"], &["list"]), true),
            (Permission::new("", &["secrets"], &["list"]).within(names::NAMESPACE), false),
            (Permission::new("", &["pods"], &["list", "watch"]), false),
            (Permission::new("", &["pods/eviction"], &["create"]), false),
            (Permission::new("apps", &["daemonsets"], &["*"]), true),
            (Permission::new("rbac.authorization.k8s.io", &["clusterroles"], &["bind"]), true),
            (Permission::new("", &["clusterroles"], &["bind"]).named(&["cluster-admin"]), true),
            (Permission::new("", &["clusterroles"], &["bind"]).named(&[names::PROXIER_ROLE]), false),
            (Permission::new("", &["secrets"], &["get"]).named(&[windows::KEY_SECRET]), false),
        ] {
            assert_eq!(!warnings_of(permission).is_empty(), warned, "{permission:?}");
        }
    }

    #[test]
    fn crds_alone_grant_nothing() {
        let hosts = Installation { components: vec!["hosts".to_owned()], ..Installation::default() };
        assert_eq!(hosts.warnings().len(), 2);
        assert!(Installation { crds_only: true, ..hosts }.warnings().is_empty());
    }
}
