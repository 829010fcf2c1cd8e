//! The HTTP server: logs each call, and gives it the fate that a test has chosen.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response};
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

use super::entra::Entra;
use super::manager::{self, Ask};
use super::route::{Route, route};
use super::store::Store;
use super::wire::{Answer, Call, Outcome, guid, refusal};
use crate::form;
use crate::hold::{Gate, Stage};

/// What becomes of one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is answered as usual.
    Pass,
    /// It is refused with this HTTP status and error code, and has no effect.
    Refuse(u16, &'static str),
    /// It is refused with 429 and a `Retry-After` of so many seconds. So is every call of the same action
    /// that comes sooner, with the code `TooSoon`.
    Throttle(u64),
    /// It is accepted, and its operation fails with this code. The resource stays, as `Failed`.
    Fail(&'static str),
    /// The connection closes, and the call has no effect.
    LoseRequest,
    /// The call takes effect, and the connection closes.
    LoseAnswer,
    /// The call takes effect, and only the first half of its answer is sent.
    CutAnswer,
}

#[derive(Default)]
pub(super) struct Server {
    pub url: String,
    pub entra: Mutex<Entra>,
    pub resources: Mutex<Store>,
    pub log: Mutex<Vec<Call>>,
    /// By action, as are the next two.
    pub fates: Mutex<HashMap<String, VecDeque<Fate>>>,
    pub gates: Mutex<HashMap<String, Gate>>,
    pub throttled_until: Mutex<HashMap<String, Instant>>,
}

impl Server {
    /// The resources, with every operation finished whose time has come.
    pub(super) fn store(&self) -> MutexGuard<'_, Store> {
        let mut store = self.resources.lock();
        store.settle();
        store
    }

    pub(super) async fn serve(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> io::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let (action, route) = route(head.method.as_str(), head.uri.path()).unzip();
        let form = match route {
            Some(Route::Token { .. }) => String::from_utf8_lossy(&body),
            _ => head.uri.query().unwrap_or_default().into(),
        };
        let call = Call {
            action: action.unwrap_or_default(),
            path: head.uri.path().to_owned(),
            parameters: form::decode(&form),
            body: serde_json::from_slice(&body).unwrap_or_default(),
            error: None,
        };
        // A call that has arrived goes on even if its caller dies.
        let answer = tokio::spawn(async move {
            let position = {
                let mut log = self.log.lock();
                log.push(call.clone());
                log.len() - 1
            };
            let fate = self.fate(&call.action);
            let answer = self.meet_fate(fate, &call, route, &head.headers).await?;
            self.log.lock()[position].error = answer.error();
            Some((answer, fate))
        });
        let (answer, fate) = answer.await?.ok_or_else(|| io::Error::other("the call is lost"))?;
        let mut response = Response::builder().status(answer.status).header("x-ms-request-id", guid());
        for (name, value) in answer.headers {
            response = response.header(name, value);
        }
        let mut body = Vec::new();
        if !answer.body.is_null() {
            response = response.header("content-type", "application/json; charset=utf-8");
            body = answer.body.to_string().into_bytes();
        }
        if fate == Fate::CutAnswer {
            body.truncate(body.len() / 2);
        }
        response.body(body.into()).map_err(io::Error::other)
    }

    fn fate(&self, action: &str) -> Fate {
        let mut throttled_until = self.throttled_until.lock();
        if throttled_until.get(action).is_some_and(|until| Instant::now() < *until) {
            return Fate::Refuse(429, "TooSoon");
        }
        let fate = self.fates.lock().get_mut(action).and_then(VecDeque::pop_front).unwrap_or(Fate::Pass);
        if let Fate::Throttle(seconds) = fate {
            throttled_until.insert(action.to_owned(), Instant::now() + Duration::from_secs(seconds));
        }
        fate
    }

    async fn meet_fate(
        &self,
        fate: Fate,
        call: &Call,
        route: Option<Route>,
        headers: &HeaderMap,
    ) -> Option<Answer> {
        let failure = match fate {
            Fate::Refuse(429, code) => return Some(refusal(429, code, "Wait.").with("retry-after", 1)),
            Fate::Refuse(status, code) => return Some(refusal(status, code, "The stand-in refuses.")),
            Fate::Throttle(seconds) => return Some(throttled(call).with("retry-after", seconds)),
            Fate::LoseRequest => return None,
            Fate::Fail(code) => Some(code),
            Fate::Pass | Fate::LoseAnswer | Fate::CutAnswer => None,
        };
        let mut gate = self.gates.lock().remove(&call.action);
        if let Some(gate) = gate.take_if(|gate| gate.stage == Stage::Request) {
            gate.pass().await.then_some(())?;
        }
        let (Ok(answer) | Err(answer)) = self.answer(&Ask { url: &self.url, call, headers, failure }, route);
        if let Some(gate) = gate {
            gate.pass().await.then_some(())?;
        }
        (fate != Fate::LoseAnswer).then_some(answer)
    }

    fn answer(&self, ask: &Ask, route: Option<Route>) -> Outcome {
        match route
            .ok_or_else(|| refusal(400, "NotPlayed", format!("Nothing is played at {}.", ask.call.path)))?
        {
            Route::Token { tenant } => self.entra.lock().sign_in(&tenant, ask),
            Route::Manager { subscription, subject } => {
                let role = self.entra.lock().role(ask.header("authorization"))?;
                manager::answer(&mut self.store(), ask, role.as_deref(), &subscription, subject)
            }
        }
    }
}

/// Compute has limits of its own, and reports them with the code that it also has for quotas.
fn throttled(call: &Call) -> Answer {
    if !call.action.starts_with("VirtualMachines") {
        return refusal(429, "TooManyRequests", "The subscription has made too many requests.");
    }
    let mut answer = refusal(429, "OperationNotAllowed", "The subscription has made too many requests.");
    answer.body["error"]["details"] =
        json!([{ "code": "TooManyRequests", "target": call.action, "message": "{}" }]);
    answer
}
