//! One attempt at one call: sends it and reads the answer.

use std::time::Duration;

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{
    Method, RequestBuilder, StatusCode, Url,
    header::{HeaderMap, RETRY_AFTER},
};

use crate::http::{self, Clients};

const DEADLINE: Duration = Duration::from_secs(90);
/// A page of 1,000 VMs has some 5 MiB, and a region's sizes about as much.
const MAX_BYTES: usize = 64 << 20;
/// Azure's longest window for a limit is an hour. A longer wait is a mistake.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

pub(super) struct Answer {
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        wait(self.header(RETRY_AFTER.as_str())?, Timestamp::now())
    }
}

/// The error says why there is no answer.
pub(super) async fn send(
    clients: &Clients,
    (method, url): (Method, &Url),
    complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
) -> Result<Answer, String> {
    let host = http::host(url);
    let silence = |error: reqwest::Error| http::silence(&host, &error);
    let request = clients.to(url).map_err(silence)?.request(method, url.clone()).timeout(DEADLINE);
    let mut response = complete(request).send().await.map_err(silence)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(silence)? {
        if body.len() + chunk.len() > MAX_BYTES {
            return Err(format!("the answer from {host} has over {} MiB", MAX_BYTES >> 20));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Answer { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

/// `Retry-After` is a number of seconds, or a date.
fn wait(header: &str, now: Timestamp) -> Option<Duration> {
    let until = || {
        let date = DateTimeParser::new().parse_timestamp(header.trim()).ok()?;
        Some(date.duration_since(now).try_into().unwrap_or_default())
    };
    header.trim().parse().ok().map(Duration::from_secs).or_else(until).map(|wait| wait.min(LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        let seconds = |header| wait(header, now).map(|wait| wait.as_secs());
        assert_eq!(seconds(" 17"), Some(17));
        assert_eq!(seconds("Tue, 01 Jan 2030 00:00:30 GMT"), Some(30));
        assert_eq!(seconds("Mon, 31 Dec 2029 00:00:00 GMT"), Some(0));
        assert_eq!(seconds("18446744073709551615"), Some(3600));
        assert_eq!(seconds("soon"), None);
    }
}
