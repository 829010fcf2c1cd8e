//! What a person does in one account's console. It sees the truth, and is neither counted nor limited.

use super::server::Server;
use super::wire::{self, Call, element};
use super::{IMAGE, REGION, ZONE};
use crate::form;

/// One account's console.
pub struct Console<'a> {
    pub(super) server: &'a Server,
    pub(super) account: &'a str,
}

/// An EC2 instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// Its ID.
    pub id: String,
    /// Its `Name` tag, or nothing.
    pub name: String,
    /// Its private address.
    pub address: String,
    /// Its private DNS name.
    pub dns_name: String,
    /// All that EC2 says of it.
    pub xml: String,
}

/// A VPC with a subnet in [`ZONE`] and a security group.
#[derive(Clone, Debug)]
pub struct Network {
    /// The VPC's ID.
    pub vpc: String,
    /// The subnet's ID.
    pub subnet: String,
    /// The group's ID.
    pub group: String,
}

impl Console<'_> {
    /// Makes a call that must succeed, and returns its answer. `form` is like `Action=A&Name=value`.
    pub async fn call(&self, service: &str, version: &str, form: &str) -> String {
        let call = Call {
            service: service.to_owned(),
            account: self.account.to_owned(),
            region: REGION.to_owned(),
            parameters: form::decode(&format!("{form}&Version={version}")),
            error: None,
        };
        let answer = self.server.moto.ask(&call).await;
        assert_eq!(answer.status, 200, "{form}: {}", answer.body);
        answer.body
    }

    /// [`Self::call`], to EC2.
    pub async fn ec2(&self, form: &str) -> String {
        self.call("ec2", "2016-11-15", form).await
    }

    /// [`Self::call`], about classic load balancers.
    pub async fn elb(&self, form: &str) -> String {
        self.call("elasticloadbalancing", "2012-06-01", form).await
    }

    /// [`Self::call`], about network load balancers.
    pub async fn elbv2(&self, form: &str) -> String {
        self.call("elasticloadbalancing", "2015-12-01", form).await
    }

    /// Makes a network whose subnet and group have these `Name` tags. Its addresses are its own, and on
    /// loopback, so nothing that dials a Node leaves this machine.
    pub async fn create_network(&self, subnet_name: &str, group_name: &str) -> Network {
        let create =
            async |form: &str, id| element(&self.ec2(form).await, id).expect("moto gave no ID").to_owned();
        let range =
            format!("127.{}.0.0", 10 + self.ec2("Action=DescribeVpcs").await.matches("<vpcId>").count());
        let vpc = create(&format!("Action=CreateVpc&CidrBlock={range}/16"), "vpcId").await;
        let form = format!("Action=CreateSubnet&VpcId={vpc}&CidrBlock={range}/20&AvailabilityZone={ZONE}");
        let subnet = create(&form, "subnetId").await;
        let form =
            format!("Action=CreateSecurityGroup&VpcId={vpc}&GroupName={group_name}&GroupDescription=Nodes");
        let group = create(&form, "groupId").await;
        self.tag(&subnet, "Name", subnet_name).await;
        self.tag(&group, "Name", group_name).await;
        Network { vpc, subnet, group }
    }

    /// Makes an IAM instance profile.
    pub async fn create_instance_profile(&self, name: &str) {
        self.call("iam", "2010-05-08", &format!("Action=CreateInstanceProfile&InstanceProfileName={name}"))
            .await;
    }

    /// Tags anything of EC2's.
    pub async fn tag(&self, id: &str, key: &str, value: &str) {
        self.ec2(&format!("Action=CreateTags&ResourceId.1={id}&Tag.1.Key={key}&Tag.1.Value={value}")).await;
    }

    /// Removes all of an instance's tags.
    pub async fn strip_tags(&self, id: &str) {
        let described = self.ec2(&format!("Action=DescribeInstances&InstanceId.1={id}")).await;
        for tag in wire::items(element(&described, "tagSet").unwrap_or_default()) {
            let key = element(tag, "key").unwrap_or_default();
            self.ec2(&format!("Action=DeleteTags&ResourceId.1={id}&Tag.1.Key={key}")).await;
        }
    }

    /// Launches an instance without tags.
    pub async fn launch(&self, network: &Network) -> Instance {
        let form = format!("Action=RunInstances&ImageId={IMAGE}&InstanceType=m5.large&MinCount=1&MaxCount=1");
        self.read(&self.ec2(&format!("{form}&SubnetId={}", network.subnet)).await)
    }

    /// Stops an instance.
    pub async fn stop(&self, id: &str) {
        self.ec2(&format!("Action=StopInstances&InstanceId.1={id}")).await;
    }

    /// Terminates an instance.
    pub async fn terminate(&self, id: &str) {
        self.ec2(&format!("Action=TerminateInstances&InstanceId.1={id}")).await;
    }

    /// The instances that run, oldest first.
    pub async fn running(&self) -> Vec<Instance> {
        self.instances("&Filter.1.Name=instance-state-name&Filter.1.Value.1=running").await
    }

    /// Every instance that there has been, oldest first.
    pub async fn launched(&self) -> Vec<Instance> {
        self.instances("").await
    }

    async fn instances(&self, filter: &str) -> Vec<Instance> {
        let answer = self.ec2(&format!("Action=DescribeInstances&MaxResults=1000{filter}")).await;
        wire::items(element(&answer, "reservationSet").unwrap_or_default())
            .into_iter()
            .map(|reservation| self.read(reservation))
            .collect()
    }

    fn read(&self, reservation: &str) -> Instance {
        let xml = self.server.ec2.lock().appearance(reservation);
        let text = |name| element(&xml, name).unwrap_or_default().to_owned();
        let tags = wire::items(element(&xml, "tagSet").unwrap_or_default());
        let name = tags.into_iter().find(|tag| element(tag, "key") == Some("Name"));
        let name = name.and_then(|tag| element(tag, "value")).unwrap_or_default().to_owned();
        Instance {
            id: text("instanceId"),
            name,
            address: text("privateIpAddress"),
            dns_name: text("privateDnsName"),
            xml,
        }
    }
}
