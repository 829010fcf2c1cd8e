//! Classes Azure's errors by what the caller does next.

use serde::Deserialize;

use crate::{CloudError, ErrorClass};

/// Each says that the resource in the URL is not there. Any other 404 may come from anything on the way.
const ABSENT: [&str; 3] = ["ResourceNotFound", "NotFound", "ResourceGroupNotFound"];
const CREDENTIALS: [&str; 6] = [
    "ScopeLocked",
    "SubscriptionNotFound",
    "InvalidSubscriptionId",
    "ReadOnlyDisabledSubscription",
    "DisabledSubscription",
    "MissingSubscriptionRegistration",
];
/// Something else is being done to the resource, or was a moment ago.
const BUSY: [&str; 8] = [
    "AnotherOperationInProgress",
    "RetryableError",
    "OperationPreempted",
    "CanceledAndSupersededDueToAnotherOperation",
    "ReferencedResourceNotProvisioned",
    "NicReservedForAnotherVm",
    "InternalExecutionError",
    "InternalServerError",
];
/// Parts of the codes for a lack of room, and for something that may yet be made.
const NO_ROOM: [&str; 8] = [
    "Allocation",
    "Quota",
    "LimitReached",
    "IsFull",
    "NotAvailable",
    "NotFound",
    "InvalidResourceReference",
    "InUse",
];
/// What follows each of these differs from one attempt to the next.
const TRACES: [&str; 4] = ["Trace ID", "Correlation ID", "correlation id", "Activity Id"];

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub error: CloudError,
    pub status: u16,
    pub code: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Report {
    code: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    error: Report,
}

impl Failure {
    /// `errand` completes "cannot".
    pub(super) fn refused(errand: &str, status: u16, body: &[u8], secrets: &[&str]) -> Self {
        let Envelope { error } = serde_json::from_slice(body).unwrap_or_default();
        Self::reported(errand, status, error, secrets)
    }

    pub(super) fn reported(
        errand: &str,
        status: u16,
        Report { code, message }: Report,
        secrets: &[&str],
    ) -> Self {
        let class = class(status, &code);
        let why = match class {
            // The rest of it counts the calls.
            ErrorClass::Throttled => "Azure asks for fewer requests".to_owned(),
            _ if code.is_empty() => format!("HTTP {status}"),
            _ => without(&format!("{code}: {message}"), secrets),
        };
        Self { error: CloudError::new(class, format!("cannot {errand}: {why}")), status, code }
    }

    pub(super) fn is_absent(&self) -> bool {
        self.status == 404 && ABSENT.contains(&self.code.as_str())
    }
}

impl From<CloudError> for Failure {
    fn from(error: CloudError) -> Self {
        Self { error, status: 0, code: String::new() }
    }
}

impl From<Failure> for CloudError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// For a call whose outcome is unknown.
pub(super) fn unanswered(errand: &str, why: &str) -> CloudError {
    CloudError::new(ErrorClass::Transient, format!("cannot {errand}: {why}"))
}

/// `text` without secrets, and without the IDs that Azure gives each request.
pub(super) fn without(text: &str, secrets: &[&str]) -> String {
    let text = TRACES.iter().fold(text, |text, mark| text.split(mark).next().unwrap_or(text));
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    secrets.fold(text.trim().to_owned(), |text, secret| text.replace(secret, "(secret)"))
}

fn class(status: u16, code: &str) -> ErrorClass {
    match status {
        _ if BUSY.contains(&code) => ErrorClass::Transient,
        429 => ErrorClass::Throttled,
        // A policy's refusal has this status too, and like a role's is mended outside the Machine.
        401 | 403 => ErrorClass::Credentials,
        _ if CREDENTIALS.contains(&code) => ErrorClass::Credentials,
        _ if code.is_empty() => ErrorClass::Transient,
        // A conflict is with how things stand now, as when a quota is used up.
        404 | 409 | 412 => ErrorClass::Capacity,
        400 if NO_ROOM.iter().any(|part| code.contains(part)) => ErrorClass::Capacity,
        400 | 413 | 422 => ErrorClass::Invalid,
        _ => ErrorClass::Transient,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(status: u16, code: &str, message: &str) -> Failure {
        let body = serde_json::json!({ "error": { "code": code, "message": message } }).to_string();
        Failure::refused("act", status, body.as_bytes(), &["hunter2", ""])
    }

    #[test]
    fn only_what_can_never_work_is_invalid() {
        for (status, code, class) in [
            (400, "InvalidParameter", ErrorClass::Invalid),
            (400, "SubnetIsFull", ErrorClass::Capacity),
            (400, "InvalidResourceReference", ErrorClass::Capacity),
            (400, "NicReservedForAnotherVm", ErrorClass::Transient),
            (400, "", ErrorClass::Transient),
            (409, "OperationNotAllowed", ErrorClass::Capacity),
            (403, "AuthorizationFailed", ErrorClass::Credentials),
            (404, "SubscriptionNotFound", ErrorClass::Credentials),
            (429, "RetryableError", ErrorClass::Transient),
            (429, "OperationNotAllowed", ErrorClass::Throttled),
            (503, "ServiceUnavailable", ErrorClass::Transient),
        ] {
            assert_eq!(refusal(status, code, "").error.class, class, "{status} {code}");
        }
    }

    #[test]
    fn only_azures_own_word_denies_a_resource() {
        assert!(refusal(404, "ResourceNotFound", "").is_absent());
        assert!(!refusal(404, "SubscriptionNotFound", "").is_absent());
        assert!(!Failure::refused("act", 404, b"<html>", &[]).is_absent());
    }

    #[test]
    fn a_message_has_no_secret_and_no_trace() {
        let failure = refusal(400, "Bad", "hunter2 is weak.\r\nTrace ID: 1234");
        assert_eq!(failure.error.message, "cannot act: Bad: (secret) is weak.");
    }
}
