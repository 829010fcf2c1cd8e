//! Microsoft Entra: applications, and the tokens that the client credentials grant gives them.

use std::collections::HashMap;

use serde_json::json;

use super::TENANT;
use super::manager::Ask;
use super::wire::{Answer, Outcome, guid, refusal};

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

pub(super) struct Application {
    secret: Option<String>,
    pub assertion: Option<String>,
    /// Where it has a role.
    pub subscription: Option<String>,
}

#[derive(Default)]
pub(super) struct Entra {
    /// By client ID.
    pub applications: HashMap<String, Application>,
    /// The client ID of each access token.
    pub tokens: HashMap<String, String>,
}

impl Entra {
    /// Returns the client ID, and a secret that survives only if it is encoded for a form.
    pub(super) fn register(&mut self, subscription: &str) -> (String, String) {
        let (client, secret) = (guid(), format!("secret~{:032x}+&=", rand::random::<u128>()));
        let subscription = Some(subscription.to_owned());
        let application = Application { secret: Some(secret.clone()), assertion: None, subscription };
        self.applications.insert(client.clone(), application);
        (client, secret)
    }

    pub(super) fn revoke(&mut self, subscription: &str) {
        for (client, application) in &mut self.applications {
            if application.subscription.as_deref() == Some(subscription) {
                (application.secret, application.assertion) = (None, None);
                self.tokens.retain(|_, owner| owner != client);
            }
        }
    }

    pub(super) fn sign_in(&mut self, tenant: &str, ask: &Ask) -> Outcome {
        let form = ask.call;
        let is_form = ask.header("content-type").starts_with("application/x-www-form-urlencoded");
        check(is_form, 400, "invalid_request", 900_144, "The body must be a form.")?;
        check(
            tenant.eq_ignore_ascii_case(TENANT),
            400,
            "invalid_request",
            90_002,
            "There is no such tenant.",
        )?;
        let is_grant = form.get("grant_type") == "client_credentials";
        check(is_grant, 400, "unsupported_grant_type", 70_003, "The grant type is not supported.")?;
        let resource = form.get("scope").strip_suffix("/.default").unwrap_or_default().trim_end_matches('/');
        let is_manager = ["https://management.azure.com", ask.url].contains(&resource)
            || resource.starts_with("http://127.0.0.1:");
        check(is_manager, 400, "invalid_scope", 70_011, "The scope is not valid.")?;
        let client = form.get("client_id");
        let application = self.applications.get(client);
        let application = application.ok_or_else(|| {
            denial(400, "unauthorized_client", 700_016, "The tenant has no such application.")
        })?;
        match (form.parameters.get("client_secret"), form.parameters.get("client_assertion")) {
            (secret @ Some(_), None) => {
                let is_right = secret == application.secret.as_ref();
                check(is_right, 401, "invalid_client", 7_000_215, "The client secret is not valid.")?;
            }
            (None, assertion @ Some(_)) if form.get("client_assertion_type") == JWT_BEARER => {
                let is_right = assertion == application.assertion.as_ref();
                check(
                    is_right,
                    401,
                    "invalid_client",
                    700_211,
                    "No federated credential matches the assertion.",
                )?;
            }
            _ => return Err(denial(401, "invalid_client", 7_000_216, "Send one secret or one assertion.")),
        }
        let token = format!("access-token.{:032x}", rand::random::<u128>());
        self.tokens.insert(token.clone(), client.to_owned());
        let body = json!({ "token_type": "Bearer", "expires_in": 3599, "ext_expires_in": 3599, "access_token": token });
        Ok(Answer::new(200, body))
    }

    /// The subscription in which the bearer of this `Authorization` header has a role.
    pub(super) fn role(&self, authorization: &str) -> Outcome<Option<String>> {
        let token = authorization.strip_prefix("Bearer ");
        let token = token.ok_or_else(|| refusal(401, "AuthenticationFailed", "There is no bearer token."))?;
        let client = self.tokens.get(token);
        let client =
            client.ok_or_else(|| refusal(401, "InvalidAuthenticationToken", "The token is not valid."))?;
        Ok(self.applications[client].subscription.clone())
    }
}

fn check(condition: bool, status: u16, error: &str, number: u32, message: &str) -> Outcome<()> {
    if condition { Ok(()) } else { Err(denial(status, error, number, message)) }
}

/// As in Entra's own, the description differs each time.
fn denial(status: u16, error: &str, number: u32, message: &str) -> Answer {
    let (trace, correlation, time) = (guid(), guid(), jiff::Timestamp::now());
    let description = format!(
        "AADSTS{number}: {message} Trace ID: {trace} Correlation ID: {correlation} Timestamp: {time}"
    );
    let body = json!({
        "error": error, "error_description": description, "error_codes": [number],
        "timestamp": time, "trace_id": trace, "correlation_id": correlation,
    });
    Answer::new(status, body)
}
