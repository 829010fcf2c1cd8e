//! Calls to one subscription: paced, retried, paged, and awaited if they run long.

use std::{collections::HashSet, sync::Arc, time::Duration};

use reqwest::{
    Method, StatusCode, Url,
    header::{CONTENT_TYPE, IF_NONE_MATCH},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    endpoint::{follow, under},
    failure::{Failure, Report, unanswered},
    resource::{Kind, Resource},
    session::Session,
    transport::{self, Answer},
};
use crate::{CloudError, ErrorClass, bucket::Bucket, http::Clients};

/// Few, because the caller tries again too, and shows a blocker meanwhile.
const ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// A call sits out a `Retry-After` up to this. During a longer one it fails, so that a blocker tells of it.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long to wait between looks at an operation, if Azure does not say.
const OPERATION_PAUSE: Duration = Duration::from_millis(500);
const OPERATION_DEADLINE: Duration = Duration::from_mins(2);
const MAX_PAGES: usize = 1000;

pub(super) struct Pace {
    reads: Bucket,
    writes: Bucket,
    deletes: Bucket,
}

impl Default for Pace {
    /// The rates are the Resource Manager's. The bursts are a fifth below, since calls may arrive together.
    fn default() -> Self {
        Self { reads: Bucket::new(200, 25), writes: Bucket::new(160, 10), deletes: Bucket::new(160, 10) }
    }
}

pub(super) struct Client {
    pub clients: Arc<Clients>,
    pub manager: Url,
    pub session: Session,
    pub pace: Arc<Pace>,
}

/// A request that is safe to repeat.
pub(super) struct Call<'a> {
    method: Method,
    url: Url,
    /// Completes "cannot".
    errand: String,
    body: Option<&'a Value>,
    /// Whether to refuse to change a resource that exists.
    pub only_new: bool,
    /// What the body holds that no message may.
    pub secrets: &'a [&'a str],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    value: Vec<T>,
    next_link: Option<String>,
}

#[derive(Deserialize)]
struct Operation {
    status: String,
    error: Option<Report>,
}

impl<'a> Call<'a> {
    fn read(url: Url, errand: String) -> Self {
        Self { method: Method::GET, url, errand, body: None, only_new: false, secrets: &[] }
    }

    /// The body of an answer to this.
    pub(super) fn parse<T: DeserializeOwned>(&self, answer: &Answer) -> Result<T, CloudError> {
        // The error's text could quote a value.
        serde_json::from_slice(&answer.body)
            .map_err(|_| unanswered(&self.errand, "the answer is not Azure's"))
    }
}

impl Client {
    pub(super) fn call<'a>(&self, method: Method, resource: &Resource, body: Option<&'a Value>) -> Call<'a> {
        let verb = match method {
            Method::GET => "read",
            Method::PUT => "create",
            Method::DELETE => "delete",
            _ => "update",
        };
        let url = self.url(resource.kind, &resource.id());
        Call { method, body, ..Call::read(url, format!("{verb} {resource}")) }
    }

    /// Nothing, if Azure says that there is no such resource.
    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        resource: &Resource,
    ) -> Result<Option<T>, CloudError> {
        let mut call = self.call(Method::GET, resource, None);
        if resource.kind == Kind::Vm {
            call.url.query_pairs_mut().append_pair("$expand", "instanceView");
        }
        match self.send(&call).await {
            Err(failure) if failure.is_absent() => Ok(None),
            answer => call.parse(&answer?).map(Some),
        }
    }

    /// What `keep` makes of each resource of a kind in the subscription. If any page fails, the whole does.
    pub(super) async fn list<T: DeserializeOwned, U>(
        &self,
        (kind, option): (Kind, Option<(&str, &str)>),
        keep: impl Fn(T) -> Option<U>,
    ) -> Result<Vec<U>, CloudError> {
        let path = format!("/subscriptions/{}/providers/{}", self.session.identity.subscription, kind.path());
        let mut call = Call::read(self.url(kind, &path), format!("list the {}s", kind.noun()));
        call.url.query_pairs_mut().extend_pairs(option);
        let (mut kept, mut links) = (Vec::new(), HashSet::new());
        loop {
            let Page { value, next_link } = call.parse(&self.send(&call).await?)?;
            kept.extend(value.into_iter().filter_map(&keep));
            let Some(link) = next_link.filter(|link| !link.is_empty()) else { return Ok(kept) };
            let next = follow(&self.manager, &link).filter(|_| links.len() < MAX_PAGES && links.insert(link));
            call.url = next.ok_or_else(|| unanswered(&call.errand, "the pages have no end"))?;
        }
    }

    /// Makes a call, and waits for the operation that it begins.
    pub(super) async fn complete(&self, call: &Call<'_>) -> Result<(), Failure> {
        let mut answer = self.send(call).await?;
        let (link, reports) = match (answer.header("azure-asyncoperation"), answer.header("location")) {
            (Some(link), _) => (link, true),
            (None, Some(link)) if answer.status == StatusCode::ACCEPTED => (link, false),
            _ => return Ok(()),
        };
        let url = follow(&self.manager, link)
            .ok_or_else(|| unanswered(&call.errand, "its operation has no URL"))?;
        let (look, deadline) = (Call::read(url, call.errand.clone()), Instant::now() + OPERATION_DEADLINE);
        loop {
            let pause = answer.retry_after().unwrap_or(OPERATION_PAUSE).max(RETRY_PAUSE / 5);
            if Instant::now() + pause > deadline {
                return Err(unanswered(&call.errand, "Azure is still at it").into());
            }
            sleep(pause).await;
            // The operation goes on, whatever keeps us from seeing it.
            let in_doubt = |failure: Failure| CloudError { class: ErrorClass::Transient, ..failure.error };
            answer = self.send(&look).await.map_err(in_doubt)?;
            if !reports && answer.status != StatusCode::ACCEPTED {
                return Ok(());
            }
            if reports {
                let Operation { status, error } = look.parse(&answer)?;
                match status.to_ascii_lowercase().as_str() {
                    "succeeded" => return Ok(()),
                    "failed" | "canceled" => {
                        // It was accepted, so the request itself is sound.
                        return Err(Failure::reported(
                            &call.errand,
                            409,
                            error.unwrap_or_default(),
                            call.secrets,
                        ));
                    }
                    _ => {}
                }
            }
        }
    }

    pub(super) async fn send(&self, call: &Call<'_>) -> Result<Answer, Failure> {
        let bucket = match call.method {
            Method::GET => &self.pace.reads,
            Method::DELETE => &self.pace.deletes,
            _ => &self.pace.writes,
        };
        let (mut attempt, mut in_doubt) = (0, false);
        let mut failure = loop {
            attempt += 1;
            if bucket.pause() > PATIENCE {
                break Failure::refused(&call.errand, 429, &[], &[]);
            }
            bucket.take().await;
            let token = match self.session.token().await {
                Ok(token) => token,
                Err(error) => break error.into(),
            };
            let (failure, wait) = match self.attempt(call, &token).await {
                Ok(answer) if answer.status.is_success() => {
                    bucket.accepted();
                    return Ok(answer);
                }
                Ok(answer) => {
                    let secrets = [call.secrets, &[&token]].concat();
                    let failure =
                        Failure::refused(&call.errand, answer.status.as_u16(), &answer.body, &secrets);
                    (failure, answer.retry_after())
                }
                Err(why) => (unanswered(&call.errand, &why).into(), None),
            };
            in_doubt |= failure.error.class == ErrorClass::Transient;
            let again = match (failure.error.class, wait) {
                (ErrorClass::Throttled | ErrorClass::Transient, Some(wait)) => {
                    bucket.pause_for(wait);
                    true
                }
                (ErrorClass::Throttled, None) => {
                    bucket.throttled();
                    true
                }
                _ if failure.status == 401 && attempt == 1 => {
                    self.session.discard(&token).await;
                    true
                }
                (class, _) => class == ErrorClass::Transient,
            };
            if !again || attempt == ATTEMPTS {
                break failure;
            }
            sleep(RETRY_PAUSE * attempt).await;
        };
        // A refusal says nothing about the attempt before it, which may have taken effect.
        if in_doubt && call.method != Method::GET {
            failure.error.class = ErrorClass::Transient;
        }
        Err(failure)
    }

    async fn attempt(&self, call: &Call<'_>, token: &str) -> Result<Answer, String> {
        let sending = transport::send(&self.clients, (call.method.clone(), &call.url), |mut request| {
            if let Some(body) = call.body {
                request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
            }
            if call.only_new {
                request = request.header(IF_NONE_MATCH, "*");
            }
            request.bearer_auth(token)
        });
        sending.await
    }

    fn url(&self, kind: Kind, path: &str) -> Url {
        let mut url = under(&self.manager, path);
        url.query_pairs_mut().append_pair("api-version", kind.api_version());
        url
    }
}
