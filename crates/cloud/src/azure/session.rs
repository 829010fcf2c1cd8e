//! Signs in at Microsoft Entra, and keeps the access token fresh.

use std::{sync::Arc, time::Duration};

use reqwest::{Method, Url, header::CONTENT_TYPE};
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use super::{
    endpoint::{Endpoints, under},
    failure::without,
    identity::{Identity, Proof},
    transport,
};
use crate::{CloudError, ErrorClass, http::Clients};

const RENEWAL_MARGIN: Duration = Duration::from_mins(5);
/// A fleet whose credentials were revoked asks no more often than this.
const RENEWAL_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_LIFE: Duration = Duration::from_hours(24);

pub(super) struct Session {
    clients: Arc<Clients>,
    url: Url,
    scope: String,
    pub identity: Identity,
    state: Mutex<State>,
}

struct State {
    /// The token and when it expires, or why there is none.
    grant: Result<(Arc<str>, Instant), CloudError>,
    next_renewal: Instant,
}

impl Session {
    pub(super) async fn open(
        clients: Arc<Clients>,
        endpoints: &Endpoints,
        identity: Identity,
    ) -> Result<Self, CloudError> {
        let url = under(&endpoints.authority, &format!("/{}/oauth2/v2.0/token", identity.tenant));
        let state =
            Mutex::new(State { grant: Ok(("".into(), Instant::now())), next_renewal: Instant::now() });
        let session = Self { clients, url, scope: endpoints.scope.clone(), identity, state };
        session.token().await.map(|_| session)
    }

    pub(super) async fn token(&self) -> Result<Arc<str>, CloudError> {
        let State { grant, next_renewal } = &mut *self.state.lock().await;
        if Instant::now() >= *next_renewal {
            let mut pause = RENEWAL_PAUSE;
            match self.sign_in().await {
                Ok((token, life)) => {
                    pause = pause.max(life - RENEWAL_MARGIN.min(life / 2));
                    *grant = Ok((token, Instant::now() + life));
                }
                Err(error) if grant.as_ref().is_ok_and(|(_, expiry)| Instant::now() < *expiry) => {
                    tracing::warn!(client = self.identity.client, %error, "an Azure token will soon expire");
                }
                Err(error) => *grant = Err(error),
            }
            *next_renewal = Instant::now() + pause;
        }
        grant.clone().map(|(token, _)| token)
    }

    /// Gives up a token that Azure has refused.
    pub(super) async fn discard(&self, token: &Arc<str>) {
        let State { grant, next_renewal } = &mut *self.state.lock().await;
        if let Ok((held, expiry)) = grant
            && Arc::ptr_eq(held, token)
        {
            (*expiry, *next_renewal) = (Instant::now(), Instant::now());
        }
    }

    async fn sign_in(&self) -> Result<(Arc<str>, Duration), CloudError> {
        let fail = |class, why: &str| CloudError::new(class, format!("cannot sign in to Azure: {why}"));
        let mut fields = vec![
            ("grant_type", "client_credentials"),
            ("client_id", self.identity.client.as_str()),
            ("scope", self.scope.as_str()),
        ];
        let (name, proof) = match &self.identity.proof {
            Proof::Secret(secret) => ("client_secret", secret.clone()),
            Proof::TokenFile(file) => {
                fields.push((
                    "client_assertion_type",
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                ));
                // The kubelet replaces the token long before it expires, so it is read each time.
                let token = tokio::fs::read_to_string(file).await.map_err(|error| {
                    fail(
                        ErrorClass::Credentials,
                        &format!("{file}: {error}; mount the workload identity token there"),
                    )
                })?;
                ("client_assertion", token.trim().to_owned())
            }
        };
        fields.push((name, &proof));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let answer = transport::send(&self.clients, (Method::POST, &self.url), |request| {
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        });
        let answer = answer.await.map_err(|why| fail(ErrorClass::Transient, &why))?;
        let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let text = |name: &str| body.get(name)?.as_str();
        if let Some(token) = text("access_token").filter(|_| answer.status.is_success()) {
            let seconds =
                body.get("expires_in").and_then(|life| life.as_u64().or_else(|| life.as_str()?.parse().ok()));
            return Ok((token.into(), seconds.map_or(RENEWAL_MARGIN, Duration::from_secs).min(LONGEST_LIFE)));
        }
        let class = match answer.status.as_u16() {
            429 => ErrorClass::Throttled,
            400..500 => ErrorClass::Credentials,
            _ => ErrorClass::Transient,
        };
        let why = text("error_description").or(text("error")).map(|why| without(why, &[&proof]));
        Err(fail(class, &why.unwrap_or_else(|| format!("HTTP {}", answer.status.as_u16()))))
    }
}
