//! Calls to one account and region: paced, retried and paged.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::{
    endpoint::Region,
    failure::{Failure, lacking},
    pace::Pace,
    query::Query,
    session::Session,
    transport::Transport,
    xml::{Element, Records},
};
use crate::ErrorClass;

/// Few, because the caller tries again too, and shows a blocker meanwhile.
const ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAGES: usize = 1000;

pub(super) struct Client {
    pub transport: Arc<Transport>,
    pub region: Region,
    pub session: Session,
    pub pace: Arc<Pace>,
}

impl Client {
    /// Makes a call that is safe to repeat.
    pub(super) async fn call(&self, query: &Query) -> Result<Element, Failure> {
        self.attempts(query, None).await
    }

    /// Gives `take` each item of `set`, on every page. It may see an item twice, and after a failure what it
    /// has seen is incomplete.
    pub(super) async fn each(
        &self,
        mut query: Query,
        set: &'static str,
        take: &mut (dyn FnMut(&Element) + Send),
    ) -> Result<(), Failure> {
        let (mut records, mut tokens) = (Records { set, take }, HashSet::new());
        loop {
            let page = self.attempts(&query, Some(&mut records)).await?;
            if page.all(set).is_empty() {
                return Err(lacking(query.action, set).into());
            }
            let Some(token) = page.text("nextToken") else { return Ok(()) };
            if !tokens.insert(token.to_owned()) || tokens.len() == MAX_PAGES {
                return Err(lacking(query.action, "last page").into());
            }
            query = query.with("NextToken", token);
        }
    }

    async fn attempts(
        &self,
        query: &Query,
        mut records: Option<&mut Records<'_>>,
    ) -> Result<Element, Failure> {
        let bucket = self.pace.bucket(query);
        let (mut attempt, mut in_doubt) = (0, false);
        let mut failure = loop {
            attempt += 1;
            bucket.take().await;
            let keys = match self.session.keys().await {
                Ok(keys) => keys,
                Err(error) => break error.into(),
            };
            let failure =
                match self.transport.send(&self.region, Some(&keys), query, records.as_deref_mut()).await {
                    Ok(answer) => {
                        bucket.accepted();
                        return Ok(answer);
                    }
                    Err(failure) => failure,
                };
            in_doubt |= failure.class == ErrorClass::Transient;
            let again = match failure.class {
                ErrorClass::Throttled => {
                    bucket.throttled();
                    true
                }
                _ if failure.blames_keys() => self.session.discard(&keys).await,
                _ => failure.is_passing(),
            };
            if !again || attempt == ATTEMPTS {
                break failure;
            }
            tokio::time::sleep(RETRY_PAUSE * attempt).await;
        };
        // A refusal says nothing about the attempt before it, which may have taken effect.
        if in_doubt {
            failure.class = ErrorClass::Transient;
        }
        Err(failure)
    }
}
