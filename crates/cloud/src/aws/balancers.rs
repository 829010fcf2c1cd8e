//! Registers VMs with load balancers, and deregisters them.

use super::{client::Client, endpoint::Service, failure::lacking, query::Query, spec::Balancer};
use crate::{CloudError, ErrorClass, Vm, fields::invalid, memo::Memo};

#[derive(Clone)]
struct TargetGroup {
    arn: String,
    takes: Target,
}

#[derive(Clone, Copy)]
enum Target {
    Instance,
    Ipv4,
    Ipv6,
}

#[derive(Default)]
pub(super) struct Balancers {
    /// A balancer that does not exist has none.
    groups: Memo<Vec<TargetGroup>>,
}

impl Balancers {
    /// The calls that register `vm`.
    pub(super) async fn registrations(
        &self,
        client: &Client,
        balancers: &[Balancer],
        vm: &Vm,
    ) -> Result<Vec<Query>, CloudError> {
        let (id, mut calls) = (vm.id(), Vec::new());
        for balancer in balancers {
            let name = match balancer {
                Balancer::Classic(name) => {
                    calls.push(classic("RegisterInstancesWithLoadBalancer", name, &id));
                    continue;
                }
                Balancer::Network(name) => name,
            };
            let not_yet = |why: &str| {
                CloudError::new(ErrorClass::Capacity, format!("cannot register with {name}: {why}"))
            };
            let groups = self.groups(client, name).await?;
            if groups.is_empty() {
                self.forget();
                return Err(not_yet(
                    "no such load balancer has a target group; make one, or correct loadBalancers",
                ));
            }
            let address = vm.addresses.iter().find(|address| address.type_ == "InternalIP");
            for group in groups {
                let target = match group.takes {
                    Target::Instance => &*id,
                    Target::Ipv4 => &address.ok_or_else(|| not_yet("the VM has no address yet"))?.address,
                    Target::Ipv6 => {
                        let problem =
                            format!("names {name}, which has targets by IPv6 address; use instance targets");
                        return Err(invalid("loadBalancers", &problem));
                    }
                };
                calls.push(targets("RegisterTargets", &group, target));
            }
        }
        Ok(calls)
    }

    /// The calls that deregister a VM.
    pub(super) async fn deregistrations(
        &self,
        client: &Client,
        balancers: &[Balancer],
        id: &str,
        address: Option<&str>,
    ) -> Result<Vec<Query>, CloudError> {
        let mut calls = Vec::new();
        for balancer in balancers {
            match balancer {
                Balancer::Classic(name) => {
                    calls.push(classic("DeregisterInstancesFromLoadBalancer", name, id))
                }
                Balancer::Network(name) => {
                    for group in self.groups(client, name).await? {
                        let target = match group.takes {
                            Target::Instance => Some(id),
                            Target::Ipv4 => address,
                            Target::Ipv6 => None,
                        };
                        calls.extend(target.map(|target| targets("DeregisterTargets", &group, target)));
                    }
                }
            }
        }
        Ok(calls)
    }

    /// For when a call shows that a target group is no more.
    pub(super) fn forget(&self) {
        self.groups.clear();
    }

    async fn groups(&self, client: &Client, name: &str) -> Result<Vec<TargetGroup>, CloudError> {
        self.groups.get(name.to_owned(), Box::pin(target_groups(client, name))).await
    }
}

async fn target_groups(client: &Client, name: &str) -> Result<Vec<TargetGroup>, CloudError> {
    let query = Query::new(Service::Balancers, "DescribeLoadBalancers").with("Names.member.1", name);
    let answer = match client.call(&query).await {
        Err(failure) if failure.is_not_found() => return Ok(Vec::new()),
        answer => answer?,
    };
    let arn = answer.text("DescribeLoadBalancersResult/LoadBalancers/member/LoadBalancerArn");
    let arn = arn.ok_or_else(|| lacking(query.action, "LoadBalancerArn"))?;

    let mut query = Query::new(Service::Balancers, "DescribeTargetGroups").with("LoadBalancerArn", arn);
    let mut groups = Vec::new();
    loop {
        let page = match client.call(&query).await {
            Err(failure) if failure.is_not_found() => return Ok(Vec::new()),
            page => page?,
        };
        for group in page.all("DescribeTargetGroupsResult/TargetGroups/member") {
            let takes = match (group.text("TargetType"), group.text("IpAddressType")) {
                (Some("instance") | None, _) => Target::Instance,
                (Some("ip"), Some("ipv6")) => Target::Ipv6,
                (Some("ip"), _) => Target::Ipv4,
                // Its targets are other load balancers.
                _ => continue,
            };
            let arn = group.text("TargetGroupArn").ok_or_else(|| lacking(query.action, "TargetGroupArn"))?;
            groups.push(TargetGroup { arn: arn.to_owned(), takes });
        }
        match page.text("DescribeTargetGroupsResult/NextMarker") {
            None => return Ok(groups),
            Some(marker) if query.parameters.get("Marker").is_some_and(|last| last == marker) => {
                return Err(lacking(query.action, "last page"));
            }
            Some(marker) => query = query.with("Marker", marker),
        }
    }
}

fn classic(action: &'static str, name: &str, id: &str) -> Query {
    let query = Query::new(Service::ClassicBalancers, action).with("LoadBalancerName", name);
    query.with("Instances.member.1.InstanceId", id)
}

fn targets(action: &'static str, group: &TargetGroup, target: &str) -> Query {
    Query::new(Service::Balancers, action)
        .with("TargetGroupArn", &group.arn)
        .with("Targets.member.1.Id", target)
}
