//! The stand-in refuses what Azure would, so that a provider which passes has shown something.

use reqwest::Method;

use super::wire::text;
use super::*;
use crate::form::encode;

struct Caller {
    azure: AzureStandIn,
    http: reqwest::Client,
    token: String,
}

impl Caller {
    async fn sign_in() -> Self {
        let azure = AzureStandIn::start(std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let entries = azure.credentials(SUBSCRIPTION);
        let form = [
            ("grant_type", "client_credentials"),
            ("scope", "https://management.azure.com/.default"),
            ("client_id", &entries["azure_client_id"]),
            ("client_secret", &entries["azure_client_secret"]),
        ];
        let request = http.post(format!("{}/{TENANT}/oauth2/v2.0/token", azure.url()));
        let request = request.body(encode(&form.map(|(name, value)| (name.into(), value.into())).into()));
        let answer =
            request.header("content-type", "application/x-www-form-urlencoded").send().await.unwrap();
        let answer: Value = serde_json::from_str(&answer.text().await.unwrap()).unwrap();
        Self { azure, http, token: text(&answer["access_token"]).to_owned() }
    }

    fn url(&self, kind: Kind, name: &str) -> String {
        format!("{}{}?api-version={}", self.azure.url(), id(kind, name), kind.api_version())
    }

    async fn send(&self, method: Method, url: &str, body: &Value) -> (u16, Value) {
        let request = self.http.request(method, url).bearer_auth(&self.token).body(body.to_string());
        let answer = request.header("content-type", "application/json").send().await.unwrap();
        (answer.status().as_u16(), serde_json::from_str(&answer.text().await.unwrap()).unwrap_or_default())
    }

    /// The status, and any error code.
    async fn says(&self, method: Method, url: &str, body: &Value) -> String {
        let (status, answer) = self.send(method, url, body).await;
        format!("{status} {}", text(&answer["error"]["code"])).trim().to_owned()
    }

    /// Makes a public address and an interface, and returns the body of a VM that would use them.
    async fn prepare(&self) -> Value {
        let address = json!({
            "location": REGION, "sku": { "name": "Standard" }, "properties": { "publicIPAllocationMethod": "Static" },
        });
        assert_eq!(self.says(Method::PUT, &self.url(Kind::PublicIp, "ip"), &address).await, "201");
        let nic = json!({ "location": REGION, "properties": { "ipConfigurations": [{ "name": "one", "properties": {
            "subnet": { "id": id(Kind::Subnet, "TEST-VNET/subnets/test-subnet") },
            "publicIPAddress": { "id": id(Kind::PublicIp, "ip") },
        } }] } });
        assert_eq!(self.says(Method::PUT, &self.url(Kind::Nic, "nic"), &nic).await, "201");
        json!({ "location": REGION, "tags": {}, "properties": {
            "hardwareProfile": { "vmSize": "Standard_B2ms" },
            "storageProfile": {
                "imageReference": { "publisher": "MicrosoftWindowsServer", "offer": "a", "sku": "b", "version": "latest" },
                "osDisk": { "name": "system", "createOption": "FromImage", "deleteOption": "Delete" },
                "dataDisks": [{ "name": "kept", "lun": 0, "createOption": "Empty", "diskSizeGB": 4 }],
            },
            "osProfile": { "computerName": "a", "adminUsername": "capi", "adminPassword": "Long-enough", "customData": "aGk=" },
            "networkProfile": {
                "networkInterfaces": [{ "id": id(Kind::Nic, "nic"), "properties": { "deleteOption": "Delete" } }],
            },
        } })
    }
}

fn id(kind: Kind, name: &str) -> String {
    kind.id(SUBSCRIPTION, GROUP, name)
}

#[tokio::test]
async fn a_wrong_call_is_refused_and_makes_nothing() {
    let caller = Caller::sign_in().await;
    let (vm, url) = (caller.prepare().await, caller.url(Kind::Vm, "a"));
    for (pointer, value, expected) in [
        (
            "/properties/hardwareProfile",
            json!({ "vmSize": "Standard_B2ms", "cpus": 2 }),
            "400 InvalidRequestContent",
        ),
        ("/properties/osProfile/computerName", json!("sixteen-letters-"), "400 InvalidParameter"),
        ("/properties/osProfile/adminPassword", Value::Null, "400 InvalidParameter"),
        ("/properties/osProfile/customData", json!("#!/bin/sh"), "400 InvalidParameter"),
        ("/properties/networkProfile/networkInterfaces/0/id", json!(id(Kind::Nic, "none")), "404 NotFound"),
        ("/tags", json!({ "kubernetes.io/cluster/a": "owned" }), "400 InvalidTagNameCharacters"),
    ] {
        let mut wrong = vm.clone();
        *wrong.pointer_mut(pointer).unwrap() = value;
        assert_eq!(caller.says(Method::PUT, &url, &wrong).await, expected, "{pointer}");
    }
    for (from, to, expected) in [
        ("api-version", "version", "400 MissingApiVersionParameter"),
        (GROUP, "another", "404 ResourceGroupNotFound"),
        (SUBSCRIPTION, OTHER_SUBSCRIPTION, "403 AuthorizationFailed"),
        (SUBSCRIPTION, TENANT, "404 SubscriptionNotFound"),
    ] {
        assert_eq!(caller.says(Method::PUT, &url.replace(from, to), &vm).await, expected);
    }
    caller.azure.revoke_credentials(SUBSCRIPTION);
    assert_eq!(caller.says(Method::PUT, &url, &vm).await, "401 InvalidAuthenticationToken");
    assert_eq!(caller.azure.console(SUBSCRIPTION).billed(), ["nic", "ip"]);
}

#[tokio::test]
async fn a_vm_holds_its_parts_and_takes_along_only_those_marked_for_it() {
    let caller = Caller::sign_in().await;
    let (mut vm, url, none) = (caller.prepare().await, caller.url(Kind::Vm, "a"), &Value::Null);
    let (status, made) = caller.send(Method::PUT, &url, &vm).await;
    assert_eq!((status, text(&made["properties"]["provisioningState"])), (201, "Creating"));
    assert_eq!(made["properties"]["osProfile"], json!({ "computerName": "a", "adminUsername": "capi" }));
    vm["properties"]["osProfile"]["customData"] = "aG8=".into();
    assert_eq!(caller.says(Method::PUT, &url, &vm).await, "409 PropertyChangeNotAllowed");
    for (kind, name, expected) in [
        (Kind::Nic, "nic", "400 NicInUse"),
        (Kind::PublicIp, "ip", "400 PublicIPAddressCannotBeDeleted"),
        (Kind::Disk, "kept", "409 OperationNotAllowed"),
        (Kind::Vm, "A", "202"),
        (Kind::Vm, "a", "204"),
    ] {
        assert_eq!(caller.says(Method::DELETE, &caller.url(kind, name), none).await, expected);
    }
    assert_eq!(caller.says(Method::GET, &url, none).await, "404 ResourceNotFound");
    assert_eq!(caller.azure.console(SUBSCRIPTION).billed(), ["ip", "kept"]);
}

#[tokio::test]
async fn a_listing_comes_in_pages_with_its_groups_in_capitals() {
    let caller = Caller::sign_in().await;
    let ids = ["a", "b", "c", "d"].map(|name| caller.azure.console(SUBSCRIPTION).launch(name));
    let path = format!("subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/virtualMachines");
    let url = format!("{}/{path}?api-version=2024-07-01&statusOnly=true", caller.azure.url());
    let (_, first) = caller.send(Method::GET, &url, &Value::Null).await;
    let (_, last) = caller.send(Method::GET, text(&first["nextLink"]), &Value::Null).await;
    assert_eq!((first["value"].as_array().unwrap().len(), last.get("nextLink")), (3, None));
    assert_eq!(last["value"][0]["id"], ids[3].replace(GROUP, "TEST-RG"));
    assert_eq!(last["value"][0]["properties"]["instanceView"]["statuses"][1]["code"], "PowerState/running");
}
