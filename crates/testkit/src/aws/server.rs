//! The proxy in front of moto: checks and logs each call, and gives it the fate that a test has chosen.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response};
use parking_lot::Mutex;

use super::ec2::{self, Ec2};
use super::identity::Identities;
use super::moto::Moto;
use super::wire::{self, Answer, Call};
use crate::form;
use crate::hold::{Gate, Stage};

/// What becomes of one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is answered as usual.
    Pass,
    /// It is refused with this HTTP status and error code, and has no effect.
    Refuse(u16, &'static str),
    /// The connection closes, and the call has no effect.
    LoseRequest,
    /// The call takes effect, and the connection closes.
    LoseAnswer,
    /// The call takes effect, and only the first half of its answer is sent.
    CutAnswer,
}

impl Fate {
    /// EC2's way of asking for fewer requests.
    pub const THROTTLE: Self = Self::Refuse(503, "RequestLimitExceeded");
}

pub(super) struct Server {
    pub moto: Moto,
    pub identities: Mutex<Identities>,
    pub ec2: Mutex<Ec2>,
    pub log: Mutex<Vec<Call>>,
    /// By action.
    pub fates: Mutex<HashMap<String, VecDeque<Fate>>>,
    pub gates: Mutex<HashMap<String, Gate>>,
    /// Keeps two calls with one token from both being the first.
    pub turn: tokio::sync::Mutex<()>,
}

impl Server {
    pub(super) async fn serve(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> io::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let mut call = Call { parameters: form::decode(&String::from_utf8_lossy(&body)), ..Call::default() };
        let verdict = self.identities.lock().authenticate(&mut call, &head, &body);
        // A call that has arrived goes on even if its caller dies.
        let answer = tokio::spawn(async move {
            let position = {
                let mut log = self.log.lock();
                log.push(call.clone());
                log.len() - 1
            };
            let answer = match verdict {
                Ok(()) => self.meet_fate(&call).await?,
                Err(refusal) => refusal,
            };
            if answer.status != 200 {
                self.log.lock()[position].error =
                    Some(wire::element(&answer.body, "Code").unwrap_or_default().into());
            }
            Some(answer)
        });
        let Answer { status, body } = answer.await?.ok_or_else(|| io::Error::other("the call is lost"))?;
        Response::builder().status(status).body(body.into()).map_err(io::Error::other)
    }

    async fn meet_fate(&self, call: &Call) -> Option<Answer> {
        let fate = self.fates.lock().get_mut(call.action()).and_then(VecDeque::pop_front);
        let is_over_limit = || call.service == "ec2" && !self.ec2.lock().admits(call);
        let fate = fate.unwrap_or_else(|| if is_over_limit() { Fate::THROTTLE } else { Fate::Pass });
        match fate {
            Fate::Refuse(status, code) => return Some(call.refuse(status, code, "The stand-in refuses.")),
            Fate::LoseRequest => return None,
            _ => {}
        }
        let mut gate = self.gates.lock().remove(call.action());
        if let Some(gate) = gate.take_if(|gate| gate.stage == Stage::Request) {
            gate.pass().await.then_some(())?;
        }
        let mut answer = self.answer(call).await;
        if let Some(gate) = gate {
            gate.pass().await.then_some(())?;
        }
        if fate == Fate::CutAnswer {
            answer.body.truncate(answer.body.floor_char_boundary(answer.body.len() / 2));
        }
        (fate != Fate::LoseAnswer).then_some(answer)
    }

    async fn answer(&self, call: &Call) -> Answer {
        let _turn = self.turn.lock().await;
        if call.service == "ec2" {
            return ec2::answer(&self.ec2, &self.moto, call).await;
        }
        // moto crashes on a classic balancer that does not exist, unless it is asked to describe it.
        if call.action().contains("Instances") {
            let mut lookup = call.clone();
            lookup.set("Action", "DescribeLoadBalancers");
            lookup.set("LoadBalancerNames.member.1", call.get("LoadBalancerName"));
            let found = self.moto.ask(&lookup).await;
            if found.status != 200 {
                return found;
            }
        }
        let mut answer = self.moto.ask(call).await;
        if call.action().starts_with("AssumeRole") && answer.status == 200 {
            self.identities.lock().admit(call, &mut answer);
        }
        answer
    }
}
