//! The CRDs. Their schemas refuse what can be judged from one object, since there is no admission webhook.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::names::GROUP;

const MAX_ASN: u32 = u32::MAX;
const DURATION: &str = r"^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$";
const COMMUNITY: &str = "^([0-9]{1,5}:[0-9]{1,5}|large(:[0-9]{1,10}){3})$";
const OLD_PEER_FIELDS: [&str; 12] = [
    "myASN",
    "peerASN",
    "peerAddress",
    "peerPort",
    "sourceAddress",
    "routerID",
    "holdTime",
    "keepaliveTime",
    "password",
    "nodeSelectors",
    "bfdProfile",
    "ebgpMultiHop",
];

/// A printer column's name, path and type. One whose name ends in `+` is shown with `-o wide`.
type Column = (&'static str, &'static str, &'static str);

/// The definitions of these resources, for a cluster that lacks MetalLB's.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let all = [
        installation(),
        pool(),
        layer2(),
        bgp(),
        peer(),
        bfd(),
        community(),
        announcement("ServiceL2Status"),
        announcement("ServiceBGPStatus"),
        state(),
    ];
    all.into_iter().filter_map(|crd| serde_json::from_value(crd).ok()).collect()
}

fn text(description: &str) -> Value {
    json!({ "type": "string", "description": description })
}

fn flag(description: &str) -> Value {
    json!({ "type": "boolean", "description": description })
}

fn integer(description: &str, minimum: u32, maximum: u32) -> Value {
    json!({ "type": "integer", "format": "int64", "description": description, "minimum": minimum, "maximum": maximum })
}

fn list(description: &str, items: Value) -> Value {
    json!({ "type": "array", "description": description, "items": items })
}

fn names(description: &str) -> Value {
    list(description, json!({ "type": "string" }))
}

fn fields(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

fn anything(description: &str) -> Value {
    json!({ "type": "object", "description": description, "x-kubernetes-preserve-unknown-fields": true })
}

fn with(mut schema: Value, more: Value) -> Value {
    if let (Some(schema), Value::Object(more)) = (schema.as_object_mut(), more) {
        schema.extend(more);
    }
    schema
}

fn checked(schema: Value, rules: &[(&str, &str)]) -> Value {
    let rules =
        Vec::from_iter(rules.iter().map(|(rule, message)| json!({ "rule": rule, "message": message })));
    with(schema, json!({ "x-kubernetes-validations": rules }))
}

fn labels(description: &str) -> Value {
    json!({ "type": "object", "description": description, "additionalProperties": { "type": "string" } })
}

fn selector() -> Value {
    let operator = json!({ "type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"] });
    let expression = fields(
        json!({ "key": text("A label."), "operator": operator, "values": names("For In and NotIn.") }),
    );
    let expression = with(expression, json!({ "required": ["key", "operator"] }));
    fields(
        json!({ "matchLabels": labels("Labels that must all be there."), "matchExpressions": list("Rules that must all hold.", expression) }),
    )
}

fn selectors(what: &str) -> Value {
    list(&format!("Selects {what}. Any one selector will do."), selector())
}

fn conditions() -> Value {
    fields(json!({ "conditions": list("How it stands.", anything("A condition.")) }))
}

fn version(name: &str, description: &str, spec: Value, status: Value, columns: &[Column]) -> Value {
    let column = |(name, path, kind): &Column| json!({ "name": name.trim_end_matches('+'), "jsonPath": path, "type": kind, "priority": u8::from(name.ends_with('+')) });
    let required = if spec.get("required").is_some() { json!(["spec"]) } else { json!([]) };
    let schema = with(
        fields(json!({ "spec": spec, "status": status })),
        json!({ "description": description, "required": required }),
    );
    json!({
        "name": name, "served": true, "storage": true, "subresources": { "status": {} }, "schema": { "openAPIV3Schema": schema },
        "additionalPrinterColumns": Vec::from_iter(columns.iter().map(column)),
    })
}

fn definition(kind: &str, versions: &[Value]) -> Value {
    let singular = kind.to_lowercase();
    let plural = singular.strip_suffix('y').map_or_else(
        || format!("{singular}{}", if kind.ends_with('s') { "es" } else { "s" }),
        |stem| format!("{stem}ies"),
    );
    json!({
        "metadata": { "name": format!("{plural}.{GROUP}") },
        "spec": { "group": GROUP, "scope": "Namespaced", "names": { "kind": kind, "singular": singular, "plural": plural }, "versions": versions },
    })
}

fn simple(kind: &str, description: &str, spec: Value, status: Value, columns: &[Column]) -> Value {
    definition(kind, &[version("v1beta1", description, spec, status, columns)])
}

fn installation() -> Value {
    let unused = "Accepted, and not used: the allocator is a part of boatswain.";
    let spec = fields(json!({
        "bgpBackend": with(text("Accepted, and not used: BGP is always FRR's."), json!({ "enum": ["", "native", "frr", "frr-k8s", "frr-k8s-external"] })),
        "loadBalancerClass": text("The class of the Services that are served. Without one, those that have none."),
        "logLevel": with(text("The speakers' level."), json!({ "enum": ["all", "debug", "info", "warn", "error", "none"] })),
        "nodeSelector": labels("The Nodes that run a speaker."),
        "speakerTolerations": list("The speakers' tolerations, in place of those for the control plane.", anything("A toleration.")),
        "speakerConfig": anything("The speakers' affinity, annotations, priorityClassName, resources and runtimeClassName."),
        "controllerNodeSelector": labels(unused),
        "controllerTolerations": list(unused, anything("A toleration.")),
        "controllerConfig": anything(unused),
        "frrk8sConfig": anything("Accepted, and not used."),
        "image": text("Accepted, and not used. The annotation boatswain.dev/speaker-image names the speakers' image."),
    }));
    let columns = [
        ("Available", ".status.conditions[?(@.type==\"Available\")].status", "string"),
        ("Degraded", ".status.conditions[?(@.type==\"Degraded\")].status", "string"),
        ("Progressing", ".status.conditions[?(@.type==\"Progressing\")].status", "string"),
        ("Age", ".metadata.creationTimestamp", "date"),
    ];
    simple("MetalLB", "Runs the speakers. Only the one named metallb counts.", spec, conditions(), &columns)
}

fn pool() -> Value {
    let ends = "self.split('-')";
    let range = format!(
        "isCIDR(self.trim()) || size({ends}) == 2 && isIP({ends}[0].trim()) && isIP({ends}[1].trim())"
    );
    let range =
        checked(json!({ "type": "string", "maxLength": 100 }), &[(&range, "give a CIDR, or FIRST-LAST")]);
    let allocation = fields(json!({
        "priority": integer("Pools with lower numbers are tried first, and 0 last.", 0, u32::MAX),
        "namespaces": names("Namespaces whose Services may use it."),
        "namespaceSelectors": selectors("more such namespaces"),
        "serviceSelectors": selectors("the Services that may use it"),
    }));
    let spec = fields(json!({
        "addresses": with(list("CIDRs, or ranges such as 192.0.2.10-192.0.2.20.", range), json!({ "minItems": 1, "maxItems": 1000 })),
        "autoAssign": with(flag("Whether Services get its addresses without asking for them."), json!({ "default": true })),
        "avoidBuggyIPs": with(flag("Whether IPv4 addresses that end in .0 or .255 are passed over."), json!({ "default": false })),
        "serviceAllocation": allocation,
    }));
    let count = json!({ "type": "integer", "format": "int64" });
    let status = fields(
        json!({ "assignedIPv4": count, "assignedIPv6": count, "availableIPv4": count, "availableIPv6": count }),
    );
    let columns = [
        ("Auto Assign", ".spec.autoAssign", "boolean"),
        ("Avoid Buggy IPs", ".spec.avoidBuggyIPs", "boolean"),
        ("Addresses", ".spec.addresses", "string"),
    ];
    simple(
        "IPAddressPool",
        "Addresses for Services of the type LoadBalancer.",
        with(spec, json!({ "required": ["addresses"] })),
        status,
        &columns,
    )
}

fn advertisement(own: Value) -> Value {
    let shared = json!({
        "ipAddressPools": names("The pools that it covers. With neither names nor selectors, all."),
        "ipAddressPoolSelectors": selectors("more pools"),
        "nodeSelectors": selectors("the Nodes that announce"),
        "serviceSelectors": selectors("the Services that are announced"),
    });
    fields(with(shared, own))
}

fn advertisement_columns(own: Column) -> [Column; 4] {
    let (pools, selected) = (
        ("IPAddressPools", ".spec.ipAddressPools", "string"),
        ("IPAddressPool Selectors", ".spec.ipAddressPoolSelectors", "string"),
    );
    [pools, selected, own, ("Node Selectors+", ".spec.nodeSelectors", "string")]
}

fn layer2() -> Value {
    let preference = fields(
        json!({ "weight": integer("Nodes with the highest sum come first.", 1, 100), "preference": selector() }),
    );
    let spec = advertisement(json!({
        "interfaces": names("The interfaces that announce. Without any, all."),
        "preferredNodeSelectors": list("The Nodes that should announce, if they can.", with(preference, json!({ "required": ["weight", "preference"] }))),
    }));
    let columns = advertisement_columns(("Interfaces", ".spec.interfaces", "string"));
    simple(
        "L2Advertisement",
        "Has one Node answer ARP and NDP for each address.",
        spec,
        fields(json!({})),
        &columns,
    )
}

fn bgp() -> Value {
    let spec = advertisement(json!({
        "peers": names("The BGPPeers that are told. Without any, all."),
        "aggregationLength": with(integer("The prefix length of IPv4 routes.", 1, 32), json!({ "default": 32 })),
        "aggregationLengthV6": with(integer("The prefix length of IPv6 routes.", 1, 128), json!({ "default": 128 })),
        "localPref": integer("The local preference, for peers in the same AS.", 0, u32::MAX),
        "communities": names("Each A:B, large:A:B:C, or a name from a Community."),
    }));
    let rule = "!has(self.serviceSelectors) || size(self.serviceSelectors) == 0 || self.aggregationLength == 32 && self.aggregationLengthV6 == 128";
    let spec = checked(
        spec,
        &[(rule, "an aggregate would also cover the Services that serviceSelectors leaves out")],
    );
    let columns = advertisement_columns(("Peers", ".spec.peers", "string"));
    simple(
        "BGPAdvertisement",
        "Has each Node announce a route for each address.",
        spec,
        fields(json!({})),
        &columns,
    )
}

fn peer() -> Value {
    let duration = |description| with(text(description), json!({ "pattern": DURATION, "maxLength": 32 }));
    let address = |description| {
        checked(
            with(text(description), json!({ "maxLength": 64 })),
            &[("self == '' || isIP(self)", "give an IP address")],
        )
    };
    let hold =
        [("duration(self) == duration('0s') || duration(self) >= duration('3s')", "give 0s, or at least 3s")];
    let whole = "duration(self).getSeconds() >= 1 && duration(self).getSeconds() <= 65535 && duration(self).getMilliseconds() % 1000 == 0";
    let properties = json!({
        "myASN": integer("The Nodes' AS.", 0, MAX_ASN),
        "peerASN": integer("The router's AS.", 0, MAX_ASN),
        "dynamicASN": with(text("In place of peerASN: the same AS, or any other."), json!({ "enum": ["internal", "external"] })),
        "localASN": integer("The AS that this router is shown, in place of myASN.", 1, MAX_ASN),
        "peerAddress": address("The router's address."),
        "interface": text("In place of peerAddress: the link on which the router is found."),
        "peerPort": with(integer("The router's port.", 1, 16384), json!({ "default": 179 })),
        "sourceAddress": address("The address from which a Node connects."),
        "routerID": address("The Nodes' router ID."),
        "holdTime": checked(duration("How long the router may be silent."), &hold),
        "keepaliveTime": duration("How often it is sent a sign of life."),
        "connectTime": checked(duration("The pause between attempts to connect."), &[(whole, "give 1 to 65535 whole seconds")]),
        "password": text("The session's TCP-MD5 password."),
        "passwordSecret": fields(json!({ "name": text("A Secret of the type kubernetes.io/basic-auth."), "namespace": text("This object's own.") })),
        "nodeSelectors": selectors("the Nodes that connect"),
        "bfdProfile": text("The BFDProfile, if BFD watches the session."),
        "ebgpMultiHop": flag("Whether a router of another AS may be several hops away."),
        "vrf": text("The VRF of the session."),
        "enableGracefulRestart": checked(flag("Whether the router keeps the routes while FRR restarts."), &[("self == oldSelf", "it cannot be changed")]),
        "dualStackAddressFamily": flag("Whether routes of both families go over this session."),
        "disableMP": flag("Accepted, and not used: a session carries its own family alone by default."),
    });
    let old = serde_json::Map::from_iter(
        OLD_PEER_FIELDS
            .into_iter()
            .filter_map(|field| Some((field.to_owned(), properties.get(field)?.clone()))),
    );
    let rules = [
        (
            "(has(self.peerASN) && self.peerASN != 0) != has(self.dynamicASN)",
            "give either peerASN or dynamicASN",
        ),
        (
            "(has(self.peerAddress) && self.peerAddress != '') != (has(self.interface) && self.interface != '')",
            "give either peerAddress or interface",
        ),
        (
            "!has(self.password) || self.password == '' || !has(self.passwordSecret) || !has(self.passwordSecret.name)",
            "give password or passwordSecret, not both",
        ),
        (
            "!has(self.ebgpMultiHop) || !self.ebgpMultiHop || !has(self.peerASN) || self.peerASN != self.myASN",
            "ebgpMultiHop is for a router of another AS",
        ),
        (
            "!has(self.holdTime) || !has(self.keepaliveTime) || duration(self.keepaliveTime) <= duration(self.holdTime)",
            "keepaliveTime may not exceed holdTime",
        ),
    ];
    let session =
        fields(json!({ "node": text("The Node."), "state": text("As FRR gives it, such as Established.") }));
    let status = fields(
        json!({ "established": text("How many of its sessions are."), "sessions": list("One for each Node that connects.", session) }),
    );
    let columns = [
        ("Address", ".spec.peerAddress", "string"),
        ("ASN", ".spec.peerASN", "string"),
        ("BFD Profile", ".spec.bfdProfile", "string"),
        ("Multi Hops", ".spec.ebgpMultiHop", "string"),
        ("Established", ".status.established", "string"),
    ];
    let described = "A router that the Nodes connect to.";
    let new = checked(with(fields(properties), json!({ "required": ["myASN"] })), &rules);
    // Without a conversion webhook, a write through the old version must not drop the fields that only the new one has.
    let old = with(
        fields(old.into()),
        json!({ "required": ["myASN", "peerASN", "peerAddress"], "x-kubernetes-preserve-unknown-fields": true }),
    );
    let deprecation = json!({ "storage": false, "deprecated": true, "deprecationWarning": "metallb.io/v1beta1 BGPPeer is deprecated; use v1beta2" });
    let old = with(version("v1beta1", described, old, status.clone(), &columns), deprecation);
    definition("BGPPeer", &[old, version("v1beta2", described, new, status, &columns)])
}

fn bfd() -> Value {
    let interval = |description| integer(description, 10, 60_000);
    let spec = fields(json!({
        "receiveInterval": interval("The least milliseconds between the router's packets; 300 by default."),
        "transmitInterval": interval("The least milliseconds between a Node's packets; 300 by default."),
        "echoInterval": interval("The least milliseconds between echoes; 50 by default."),
        "detectMultiplier": integer("How many packets may be lost; 3 by default.", 2, 255),
        "minimumTtl": integer("The least TTL of a packet that has come several hops.", 1, 254),
        "echoMode": flag("Whether echoes are sent. Only for IPv4."),
        "passiveMode": flag("Whether a Node waits for the router to begin."),
    }));
    let columns = [
        ("Passive Mode", ".spec.passiveMode", "boolean"),
        ("Transmit Interval", ".spec.transmitInterval", "integer"),
        ("Receive Interval", ".spec.receiveInterval", "integer"),
        ("Multiplier", ".spec.detectMultiplier", "integer"),
    ];
    simple("BFDProfile", "How quickly a lost BGP session is noticed.", spec, fields(json!({})), &columns)
}

fn community() -> Value {
    let alias = fields(
        json!({ "name": text("What advertisements call it."), "value": with(text("A:B, or large:A:B:C."), json!({ "pattern": COMMUNITY })) }),
    );
    let aliases = with(
        list("The names.", with(alias, json!({ "required": ["name"] }))),
        json!({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] }),
    );
    simple(
        "Community",
        "Names for BGP communities.",
        fields(json!({ "communities": aliases })),
        fields(json!({})),
        &[],
    )
}

fn announcement(kind: &str) -> Value {
    let own = match kind {
        "ServiceL2Status" => {
            json!({ "interfaces": list("Where it answers. Without any, everywhere.", fields(json!({ "name": text("An interface.") }))) })
        }
        _ => json!({ "peers": names("The BGPPeers that it tells.") }),
    };
    let status = with(
        json!({ "node": text("The Node."), "serviceName": text("The Service."), "serviceNamespace": text("Its namespace.") }),
        own,
    );
    let columns = [
        ("Node", ".status.node", "string"),
        ("Service Name", ".status.serviceName", "string"),
        ("Service Namespace", ".status.serviceNamespace", "string"),
    ];
    simple(kind, "Says that a Node announces a Service.", fields(json!({})), fields(status), &columns)
}

fn state() -> Value {
    let status = fields(
        json!({ "result": text("Valid or Invalid."), "errorSummary": text("What is not in force, and why."), "conditions": list("Not used.", anything("A condition.")) }),
    );
    let columns =
        [("Result", ".status.result", "string"), ("Error Summary", ".status.errorSummary", "string")];
    simple(
        "ConfigurationState",
        "Says whether all of the configuration is in force.",
        fields(json!({})),
        status,
        &columns,
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_definition_parses_and_has_its_plural() {
        let names = Vec::from_iter(super::crds().into_iter().map(|crd| crd.spec.names.plural)).join(" ");
        let expected = "metallbs ipaddresspools l2advertisements bgpadvertisements bgppeers bfdprofiles communities servicel2statuses servicebgpstatuses configurationstates";
        assert_eq!(names, expected);
    }
}
