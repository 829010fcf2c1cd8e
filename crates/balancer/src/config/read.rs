//! Reads one object, and checks all that can be judged from it alone. MetalLB's own CRDs check little of that.
//!
//! What passes goes into FRR's configuration, so each name and number is checked here for being one word.

use std::net::IpAddr;

use jiff::SignedDuration;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Advertisement, Bfd, Peer, Pool, Range, Selector, Session, pool::Allocation};
use crate::kinds::{Loose, labels};

const MAX_PASSWORD: usize = 80;
const MAX_INTERFACE_NAME: usize = 15;

/// What an object adds to the configuration.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    Pool(Pool),
    Layer2(Advertisement),
    Bgp(Advertisement),
    Peer(Peer),
    Bfd(Bfd),
    Community(std::collections::BTreeMap<String, String>),
}

/// Finds the password in a Secret, by its name, or says why there is none.
pub(crate) type Passwords<'a> = &'a dyn Fn(&str) -> Result<String, String>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PoolSpec {
    addresses: Vec<String>,
    auto_assign: Option<bool>,
    #[serde(rename = "avoidBuggyIPs")]
    avoid_buggy_ips: bool,
    service_allocation: Option<Allocation>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PeerSpec {
    #[serde(rename = "myASN")]
    my_asn: u32,
    #[serde(rename = "peerASN")]
    peer_asn: u32,
    #[serde(rename = "dynamicASN")]
    dynamic_asn: String,
    #[serde(rename = "localASN")]
    local_asn: Option<u32>,
    #[serde(rename = "routerID")]
    router_id: String,
    peer_address: String,
    interface: String,
    peer_port: u16,
    source_address: String,
    hold_time: String,
    keepalive_time: String,
    connect_time: String,
    password: String,
    password_secret: Named,
    node_selectors: Vec<Selector>,
    bfd_profile: String,
    ebgp_multi_hop: bool,
    vrf: String,
    enable_graceful_restart: bool,
    dual_stack_address_family: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
    namespace: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CommunitySpec {
    communities: Vec<Named>,
}

fn spec<T: DeserializeOwned + Default>(object: &Loose) -> Result<T, String> {
    if object.spec == Value::Null {
        Ok(T::default())
    } else {
        T::deserialize(&object.spec).map_err(|error| format!("its spec has an {error}"))
    }
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

impl Entry {
    /// The error is a clause.
    pub(crate) fn read(kind: &str, object: &Loose, passwords: Passwords<'_>) -> Result<Self, String> {
        match kind {
            "IPAddressPool" => pool(object).map(Self::Pool),
            "L2Advertisement" => spec(object).map(Self::Layer2),
            "BGPAdvertisement" => bgp(spec(object)?).map(Self::Bgp),
            "BGPPeer" => peer(object, passwords).map(Self::Peer),
            "BFDProfile" => spec(object).map(Self::Bfd),
            _ => {
                let mut names = std::collections::BTreeMap::new();
                for Named { name, value, .. } in spec::<CommunitySpec>(object)?.communities {
                    let value = community(&value)
                        .ok_or_else(|| format!("the value of {name} is neither A:B nor large:A:B:C"))?;
                    require(
                        names.insert(name.clone(), value).is_none(),
                        &format!("it has the name {name} twice"),
                    )?;
                }
                Ok(Self::Community(names))
            }
        }
    }
}

/// As FRR takes it: two numbers, or three for a large one.
pub(super) fn community(text: &str) -> Option<String> {
    let (numbers, count, limit) = text
        .trim()
        .strip_prefix("large:")
        .map_or((text.trim(), 2, u16::MAX.into()), |numbers| (numbers, 3, u32::MAX));
    let parts = numbers
        .split(':')
        .map(|part| part.parse::<u32>().ok().filter(|it| *it <= limit).map(|it| it.to_string()));
    parts.collect::<Option<Vec<_>>>().filter(|parts| parts.len() == count).map(|parts| parts.join(":"))
}

fn pool(object: &Loose) -> Result<Pool, String> {
    let (spec, mut ranges) = (spec::<PoolSpec>(object)?, Vec::<Range>::new());
    require(!spec.addresses.is_empty(), "spec.addresses is empty")?;
    for text in &spec.addresses {
        let range =
            Range::parse(text).map_err(|fault| format!("spec.addresses has \"{text}\", which {fault}"))?;
        require(
            !ranges.iter().any(|other| other.overlaps(&range)),
            &format!("spec.addresses has \"{text}\", which overlaps another of its ranges"),
        )?;
        ranges.push(range);
    }
    let (labels, is_automatic) = (labels(&object.metadata).clone(), spec.auto_assign.unwrap_or(true));
    Ok(Pool {
        labels,
        ranges,
        is_automatic,
        avoids_buggy: spec.avoid_buggy_ips,
        allocation: spec.service_allocation,
    })
}

fn bgp(spec: Advertisement) -> Result<Advertisement, String> {
    let lengths = (spec.prefix_length(false), spec.prefix_length(true));
    require(lengths.0 <= 32 && lengths.1 <= 128, "an aggregation length is longer than an address")?;
    require(
        spec.service_selectors.is_empty() || lengths == (32, 128),
        "it has serviceSelectors, and an aggregate would cover other Services too",
    )?;
    Ok(spec)
}

fn optional<T: std::str::FromStr>(field: &str, text: &str, what: &str) -> Result<Option<T>, String> {
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .map(|text| text.parse().map_err(|_| format!("spec.{field} is not {what}")))
        .transpose()
}

fn seconds(field: &str, text: &str) -> Result<Option<u16>, String> {
    let duration =
        optional::<SignedDuration>(field, if text == "0" { "0s" } else { text }, "a duration such as 90s")?;
    duration
        .map(|it| {
            it.as_secs().try_into().map_err(|_| format!("spec.{field} is not within 0 and 65535 seconds"))
        })
        .transpose()
}

fn timers(spec: &PeerSpec) -> Result<Option<(u16, u16)>, String> {
    let (keepalive, hold) = match (
        seconds("keepaliveTime", &spec.keepalive_time)?.filter(|it| *it > 0),
        seconds("holdTime", &spec.hold_time)?,
    ) {
        (None, None) => return Ok(None),
        (None, Some(hold)) => (hold / 3, hold),
        (Some(keepalive), hold) => (keepalive, hold.unwrap_or(keepalive.saturating_mul(3))),
    };
    require(hold == 0 || hold >= 3, "spec.holdTime is neither 0 nor at least 3s")?;
    require(keepalive <= hold, "spec.keepaliveTime exceeds spec.holdTime")?;
    Ok(Some((keepalive, hold)))
}

fn peer(object: &Loose, passwords: Passwords<'_>) -> Result<Peer, String> {
    let spec: PeerSpec = spec(object)?;
    let is_device = |name: &str| {
        name.len() <= MAX_INTERFACE_NAME
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && name.parse::<IpAddr>().is_err()
    };
    require(
        is_device(&spec.interface) && is_device(&spec.vrf),
        "spec.interface or spec.vrf is not the name of an interface",
    )?;
    require(spec.my_asn > 0, "spec.myASN is 0")?;
    let neighbour = match optional::<IpAddr>("peerAddress", &spec.peer_address, "an IP address")? {
        Some(address) if spec.interface.is_empty() => address.to_string(),
        None if !spec.interface.is_empty() => spec.interface.clone(),
        _ => return Err("it needs either peerAddress or interface".to_owned()),
    };
    let remote_as = match (spec.peer_asn, spec.dynamic_asn.as_str()) {
        (0, kind @ ("internal" | "external")) => kind.to_owned(),
        (number @ 1.., "") => number.to_string(),
        _ => return Err("it needs either peerASN or dynamicASN".to_owned()),
    };
    let is_internal = remote_as == "internal" || spec.peer_asn == spec.my_asn;
    require(
        !is_internal || !spec.ebgp_multi_hop && spec.local_asn.is_none(),
        "ebgpMultiHop and localASN are for a router of another AS",
    )?;
    let connect_seconds = seconds("connectTime", &spec.connect_time)?;
    require(connect_seconds != Some(0), "spec.connectTime is less than a second")?;

    let secret = &spec.password_secret;
    require(secret.name.is_empty() || spec.password.is_empty(), "it has both password and passwordSecret")?;
    require(
        secret.namespace.is_empty() || Some(&secret.namespace) == object.metadata.namespace.as_ref(),
        "its passwordSecret is in another namespace",
    )?;
    let password = if secret.name.is_empty() { spec.password.clone() } else { passwords(&secret.name)? };
    let is_word = password.len() <= MAX_PASSWORD
        && password.bytes().all(|byte| byte.is_ascii_graphic())
        && password != "|";
    require(
        is_word,
        "its password has spaces, or more than 80 characters, or some that are not ASCII, and FRR takes none such",
    )?;
    let session = Session {
        neighbour,
        remote_as,
        local_as: spec.local_asn,
        port: if spec.peer_port == 0 { 179 } else { spec.peer_port },
        source: optional("sourceAddress", &spec.source_address, "an IP address")?,
        timers: timers(&spec)?,
        connect_seconds,
        password,
        bfd_profile: spec.bfd_profile,
        is_multihop: spec.ebgp_multi_hop,
        restarts_gracefully: spec.enable_graceful_restart,
        has_both_families: spec.dual_stack_address_family,
    };
    let vrf = if spec.vrf == "default" { String::new() } else { spec.vrf };
    Ok(Peer {
        node_selectors: spec.node_selectors,
        vrf,
        my_asn: spec.my_asn,
        router_id: optional("routerID", &spec.router_id, "an IPv4 address")?,
        session,
    })
}
