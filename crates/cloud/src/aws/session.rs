//! Keeps a profile's keys fresh, and makes sure that they stay one account's.

use std::{sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use tokio::{sync::Mutex, time::Instant};

use super::{
    endpoint::{Region, Service},
    failure::lacking,
    profile::{Profile, Role, Source},
    query::Query,
    sign::Keys,
    transport::Transport,
    xml::Element,
};
use crate::{CloudError, ErrorClass};

/// Long enough to ride out trouble at STS, and to cover a clock that is behind.
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_mins(10);
/// The least time between two renewals.
const RENEWAL_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Session {
    issuer: Issuer,
    caller: Caller,
    state: Mutex<State>,
}

/// Whose keys they are, as STS says.
struct Caller {
    account: String,
    arn: Option<String>,
}

struct State {
    /// The keys, or why there are none.
    grant: Result<Grant, CloudError>,
    renewed: Instant,
}

struct Grant {
    keys: Arc<Keys>,
    /// Static keys have none.
    expiry: Option<Timestamp>,
}

impl Grant {
    fn ends_within(&self, margin: SignedDuration) -> bool {
        self.expiry.is_some_and(|expiry| expiry.duration_since(Timestamp::now()) <= margin)
    }
}

impl Session {
    pub(super) async fn open(
        transport: Arc<Transport>,
        region: Region,
        profile: Profile,
    ) -> Result<Self, CloudError> {
        let issuer = Issuer { transport, region, profile };
        let (grant, caller) = issuer.issue().await?;
        Ok(Self { issuer, caller, state: Mutex::new(State { grant: Ok(grant), renewed: Instant::now() }) })
    }

    pub(super) fn account(&self) -> &str {
        &self.caller.account
    }

    pub(super) fn arn(&self) -> Option<&str> {
        self.caller.arn.as_deref()
    }

    /// Keys of [`Self::account`].
    pub(super) async fn keys(&self) -> Result<Arc<Keys>, CloudError> {
        let mut state = self.state.lock().await;
        let lasts =
            |state: &State, margin| state.grant.as_ref().is_ok_and(|grant| !grant.ends_within(margin));
        if !lasts(&state, RENEWAL_MARGIN) && state.renewed.elapsed() >= RENEWAL_PAUSE {
            match self.issuer.issue().await {
                Ok((grant, caller)) if caller.account == self.account() => state.grant = Ok(grant),
                Ok((_, Caller { account, .. })) => {
                    let own = self.account();
                    let message =
                        format!("cannot use the credentials: they are now of account {account}, not {own}");
                    state.grant = Err(CloudError::new(ErrorClass::Credentials, message));
                }
                Err(error) if lasts(&state, SignedDuration::ZERO) => {
                    tracing::warn!(account = self.account(), %error, "AWS credentials will soon expire");
                }
                Err(error) => state.grant = Err(error),
            }
            state.renewed = Instant::now();
        }
        state.grant.as_ref().map(|grant| grant.keys.clone()).map_err(Clone::clone)
    }

    /// Gives up keys that AWS has refused. Returns whether others may be had now.
    pub(super) async fn discard(&self, keys: &Arc<Keys>) -> bool {
        let State { grant, renewed } = &mut *self.state.lock().await;
        match grant {
            Ok(grant) if !Arc::ptr_eq(&grant.keys, keys) => true,
            Ok(Grant { expiry: Some(expiry), .. }) => {
                *expiry = Timestamp::UNIX_EPOCH;
                renewed.elapsed() >= RENEWAL_PAUSE
            }
            _ => false,
        }
    }
}

struct Issuer {
    transport: Arc<Transport>,
    region: Region,
    profile: Profile,
}

impl Issuer {
    async fn issue(&self) -> Result<(Grant, Caller), CloudError> {
        let mut grant = match &self.profile.source {
            Source::Keys(keys) => Grant { keys: Arc::new(keys.clone()), expiry: None },
            Source::WebIdentity { role, token_file } => {
                // The kubelet replaces the token long before it expires, so it is read each time.
                let token = tokio::fs::read_to_string(token_file).await.map_err(|error| {
                    let message =
                        format!("cannot read {token_file}: {error}; mount the web identity token there");
                    CloudError::new(ErrorClass::Credentials, message)
                })?;
                let query =
                    assumption("AssumeRoleWithWebIdentity", role).with("WebIdentityToken", token.trim());
                self.assume(None, &query).await?
            }
        };
        for role in &self.profile.roles {
            let mut query = assumption("AssumeRole", role);
            query.parameters.extend(role.external_id.clone().map(|id| ("ExternalId".to_owned(), id)));
            grant = self.assume(Some(&grant.keys), &query).await?;
        }
        let query = Query::new(Service::Sts, "GetCallerIdentity");
        let identity = self.ask(Some(&grant.keys), &query).await?;
        let account = identity.text("GetCallerIdentityResult/Account");
        let account = account.ok_or_else(|| lacking(query.action, "account"))?.to_owned();
        Ok((grant, Caller { account, arn: identity.text("GetCallerIdentityResult/Arn").map(String::from) }))
    }

    async fn assume(&self, keys: Option<&Keys>, query: &Query) -> Result<Grant, CloudError> {
        let answer = self.ask(keys, query).await?;
        let part = |name: &str| {
            let text = answer.text(&format!("{}Result/Credentials/{name}", query.action));
            text.map(String::from).ok_or_else(|| lacking(query.action, name))
        };
        let expiry = part("Expiration")?.parse().map_err(|_| lacking(query.action, "valid Expiration"))?;
        let session_token = Some(part("SessionToken")?);
        let keys = Keys { id: part("AccessKeyId")?, secret: part("SecretAccessKey")?, session_token };
        Ok(Grant { keys: Arc::new(keys), expiry: Some(expiry) })
    }

    async fn ask(&self, keys: Option<&Keys>, query: &Query) -> Result<Element, CloudError> {
        self.transport.send(&self.region, keys, query, None).await.map_err(|mut failure| {
            // All that STS is told comes from the Secret, so its objections must fail no Machine.
            if matches!(failure.class, ErrorClass::Invalid | ErrorClass::Capacity)
                || failure.code == "ValidationError"
            {
                failure.class = ErrorClass::Credentials;
            }
            failure.into()
        })
    }
}

fn assumption(action: &'static str, role: &Role) -> Query {
    Query::new(Service::Sts, action).with("RoleArn", &role.arn).with("RoleSessionName", &role.session_name)
}
