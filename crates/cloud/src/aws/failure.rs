//! What came of a call that failed, and the class of each of AWS's error codes.

use super::{query::Query, xml::Element};
use crate::{CloudError, ErrorClass};

const THROTTLED: [&str; 5] = [
    "RequestLimitExceeded",
    "Throttling",
    "ThrottlingException",
    "RequestThrottled",
    "TooManyRequestsException",
];
/// AWS's own text for these quotes the request, or the time.
const BAD_KEYS: [&str; 7] = [
    "AuthFailure",
    "InvalidClientTokenId",
    "SignatureDoesNotMatch",
    "IncompleteSignature",
    "MissingAuthenticationToken",
    "UnrecognizedClientException",
    "InvalidIdentityToken",
];
const EXPIRED: [&str; 3] = ["ExpiredToken", "ExpiredTokenException", "RequestExpired"];
const DENIED: [&str; 3] = ["UnauthorizedOperation", "AccessDenied", "AccessDeniedException"];
const NOT_ENTITLED: [&str; 7] = [
    "Blocked",
    "OptInRequired",
    "PendingVerification",
    "IDPRejectedClaim",
    "RegionDisabledException",
    "AuthFailure.ServiceLinkedRoleCreationNotPermitted",
    "UnauthorizedAccess",
];
const NO_ROOM: [&str; 6] = [
    "Unsupported",
    "UnfulfillableCapacity",
    "SpotMaxPriceTooLow",
    "InvalidAMIID.Unavailable",
    "InvalidPlacementGroup.Unknown",
    "TooManyTargets",
];
const NEVER_WORKS: [&str; 11] = [
    "InvalidParameter",
    "InvalidParameterValue",
    "InvalidParameterCombination",
    "InvalidParameterDependency",
    "InvalidBlockDeviceMapping",
    "InvalidInstanceType",
    "InvalidFilter",
    "InvalidCharacter",
    "MissingParameter",
    "UnknownParameter",
    "UnsupportedOperation",
];

pub(super) struct Failure {
    pub class: ErrorClass,
    /// AWS's name for it; empty if AWS gave none.
    pub code: String,
    message: String,
}

impl Failure {
    /// No answer, or none that can be trusted.
    pub(super) fn unanswered(query: &Query, why: &str) -> Self {
        Self {
            class: ErrorClass::Transient,
            code: String::new(),
            message: format!("{}: {why}", attempt(query)),
        }
    }

    /// An answer with an error's status. `secrets` are what it must not be allowed to quote.
    pub(super) fn refused(query: &Query, status: u16, answer: Option<&Element>, secrets: &[&str]) -> Self {
        let error = answer.and_then(|root| [root.all("Errors/Error"), root.all("Error")].concat().pop());
        let Some((error, code)) = error.and_then(|error| Some((error, error.text("Code")?))) else {
            let failure = Self::unanswered(query, &format!("the answer has HTTP status {status}"));
            return if status == 429 { Self { class: ErrorClass::Throttled, ..failure } } else { failure };
        };
        let said = error.text("Message").unwrap_or_default();
        let text = if BAD_KEYS.contains(&code) && !said.starts_with("Not authorized for") {
            "AWS does not accept the credentials, or this machine's clock is wrong"
        } else if EXPIRED.contains(&code) {
            "the credentials have expired, or this machine's clock is wrong"
        } else {
            // What follows differs in every answer.
            said.split("Encoded authorization failure message").next().unwrap_or_default().trim()
        };
        let secrets = query.secrets().chain(secrets.iter().copied()).filter(|secret| !secret.is_empty());
        let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "(hidden)"));
        let message = format!("{}: {code}: {text}", attempt(query));
        Self { class: class(code, said), code: code.to_owned(), message }
    }

    /// Whether fresh keys might do better.
    pub(super) fn blames_keys(&self) -> bool {
        BAD_KEYS.contains(&self.code.as_str()) || EXPIRED.contains(&self.code.as_str())
    }

    pub(super) fn is_denial(&self) -> bool {
        DENIED.contains(&self.code.as_str())
    }

    pub(super) fn is_not_found(&self) -> bool {
        self.code.ends_with("NotFound")
    }

    /// Whether the same call is worth making again at once.
    pub(super) fn is_passing(&self) -> bool {
        let passing = ["", "InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable"];
        self.class == ErrorClass::Transient && passing.contains(&self.code.as_str())
    }
}

impl From<CloudError> for Failure {
    fn from(error: CloudError) -> Self {
        Self { class: error.class, code: String::new(), message: error.message }
    }
}

impl From<Failure> for CloudError {
    fn from(failure: Failure) -> Self {
        Self::new(failure.class, failure.message)
    }
}

/// The error for a successful answer that lacks what it must have.
pub(super) fn lacking(action: &str, what: &str) -> CloudError {
    CloudError::new(ErrorClass::Transient, format!("cannot read the answer to {action}: it has no {what}"))
}

/// In the words of an IAM policy.
fn attempt(query: &Query) -> String {
    format!("cannot call {}:{}", query.service.name(), query.action)
}

/// A code that is not known here promises nothing, so it is transient.
fn class(code: &str, message: &str) -> ErrorClass {
    let among = |codes: &[&str]| codes.contains(&code);
    // What is missing may yet be made, and IAM takes a while to tell EC2 of a new instance profile.
    let missing = code.ends_with("NotFound")
        || message.contains("Invalid IAM Instance Profile")
        || message.contains("no associated IAM Roles");
    if among(&THROTTLED) {
        ErrorClass::Throttled
    } else if among(&BAD_KEYS) || among(&EXPIRED) || among(&DENIED) || among(&NOT_ENTITLED) {
        ErrorClass::Credentials
    } else if missing || among(&NO_ROOM) || code.starts_with("Insufficient") || code.ends_with("Exceeded") {
        ErrorClass::Capacity
    } else if among(&NEVER_WORKS) || code.ends_with(".Malformed") {
        ErrorClass::Invalid
    } else {
        ErrorClass::Transient
    }
}

#[cfg(test)]
mod tests {
    use super::{super::xml, *};

    async fn refusal(code: &str, message: &str) -> CloudError {
        let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        let answer = format!("<Response><Errors>{error}</Errors><RequestID>r-1</RequestID></Response>");
        let query = Query::ec2("RunInstances").with("UserData", "c2VjcmV0");
        Failure::refused(&query, 400, xml::parse(&answer).await.ok().as_ref(), &["session-token"]).into()
    }

    #[tokio::test]
    async fn only_what_can_never_work_is_invalid() {
        use ErrorClass::*;
        for (code, message, class) in [
            ("InvalidParameterValue", "Invalid value for InstanceType", Invalid),
            ("InvalidAMIID.Malformed", "", Invalid),
            ("InvalidParameterValue", "Value (w) is invalid. Invalid IAM Instance Profile name", Capacity),
            ("InvalidGroup.NotFound", "", Capacity),
            ("InsufficientInstanceCapacity", "", Capacity),
            ("VcpuLimitExceeded", "", Capacity),
            ("Unsupported", "", Capacity),
            ("RequestLimitExceeded", "", Throttled),
            ("AuthFailure", "", Credentials),
            ("UnauthorizedOperation", "", Credentials),
            ("InternalError", "", Transient),
            ("IdempotentParameterMismatch", "", Transient),
            ("InventedTomorrow", "", Transient),
            ("", "", Transient),
        ] {
            assert_eq!(refusal(code, message).await.class, class, "{code}");
        }
    }

    #[tokio::test]
    async fn a_message_holds_no_secret_and_nothing_that_varies() {
        let denied =
            refusal("UnauthorizedOperation", "Not allowed. Encoded authorization failure message: x1");
        assert_eq!(denied.await.message, "cannot call ec2:RunInstances: UnauthorizedOperation: Not allowed.");
        let quoted = refusal("InvalidParameterValue", "c2VjcmV0 with session-token").await;
        assert!(quoted.message.ends_with(": (hidden) with (hidden)"), "{quoted}");
        assert!(!refusal("SignatureDoesNotMatch", "x-amz-date:2026").await.message.contains("2026"));
    }
}
