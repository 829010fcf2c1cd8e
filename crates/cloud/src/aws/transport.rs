//! One attempt at one call: signs it, sends it and reads the answer.

use std::{io, time::Duration};

use futures::TryStreamExt;
use jiff::Timestamp;
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;

use super::{
    endpoint::{Endpoints, Region},
    failure::Failure,
    query::Query,
    sign::{Headers, Keys, Signer},
    xml::{self, Element, Records},
};
use crate::http::{self, Clients};

/// How long a call may take, and how many bytes its answer may have.
const CALL_LIMITS: (Duration, u64) = (Duration::from_secs(30), 2 << 20);
/// The same for a page of a listing, which is not kept.
const PAGE_LIMITS: (Duration, u64) = (Duration::from_secs(90), 128 << 20);

pub(super) struct Transport {
    endpoints: Endpoints,
    clients: Clients,
}

impl Transport {
    pub(super) fn new(endpoints: Endpoints) -> Self {
        Self { endpoints, clients: Clients::default() }
    }

    /// Without `keys`, the request is not signed.
    pub(super) async fn send(
        &self,
        region: &Region,
        keys: Option<&Keys>,
        query: &Query,
        records: Option<&mut Records<'_>>,
    ) -> Result<Element, Failure> {
        let unanswered = |why: &str| Failure::unanswered(query, why);
        let url = self.endpoints.url(query.service, region).map_err(|why| unanswered(&why))?;
        let host = http::host(&url);
        let unreachable = |error: reqwest::Error| unanswered(&http::silence(&host, &error));

        let body = query.body();
        let form = "application/x-www-form-urlencoded; charset=utf-8".to_owned();
        let mut headers = Headers::from([("host", host.clone()), ("content-type", form)]);
        if let Some(keys) = keys {
            let (region, service) = (region.as_str(), query.service.name());
            Signer { keys, region, service, time: Timestamp::now() }.sign(url.path(), &mut headers, &body);
        }
        let (deadline, size) = if records.is_some() { PAGE_LIMITS } else { CALL_LIMITS };
        let request = self.clients.to(&url).map_err(unreachable)?.post(url).timeout(deadline).body(body);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let response = request.send().await.map_err(unreachable)?;

        let status = response.status();
        let mut source = StreamReader::new(response.bytes_stream().map_err(io::Error::other)).take(size);
        let answer = xml::read(&mut source, records.filter(|_| status.is_success())).await;
        // Only a connection that was read to its end is used again.
        if answer.is_ok() {
            let _ = tokio::io::copy_buf(&mut source, &mut tokio::io::sink()).await;
        }
        if !status.is_success() {
            let secrets =
                keys.map(|keys| [&keys.id, &keys.secret, keys.session_token.as_deref().unwrap_or("")]);
            return Err(Failure::refused(
                query,
                status.as_u16(),
                answer.ok().as_ref(),
                &secrets.unwrap_or_default(),
            ));
        }
        match answer {
            Ok(root) if root.name.strip_suffix("Response") == Some(query.action) => Ok(root),
            Ok(_) => Err(unanswered(&format!("what answers at {host} is not AWS"))),
            Err(why) => Err(unanswered(&format!("the answer from {host} cannot be read: {why}"))),
        }
    }
}
