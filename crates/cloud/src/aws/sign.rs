//! Signature Version 4, for POST requests without a query string.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::query::encode;

/// An access key. It has no `Debug`, because it is secret.
#[derive(Clone)]
pub(super) struct Keys {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

/// By name, in lower case.
pub(super) type Headers = BTreeMap<&'static str, String>;

pub(super) struct Signer<'a> {
    pub keys: &'a Keys,
    pub region: &'a str,
    pub service: &'a str,
    pub time: Timestamp,
}

impl Signer<'_> {
    /// Signs all of `headers`, and adds those that make up the signature.
    pub(super) fn sign(&self, path: &str, headers: &mut Headers, body: &str) {
        let moment = self.time.strftime("%Y%m%dT%H%M%SZ").to_string();
        headers.insert("x-amz-date", moment.clone());
        if let Some(token) = &self.keys.session_token {
            headers.insert("x-amz-security-token", token.clone());
        }
        let names = headers.keys().copied().collect::<Vec<_>>().join(";");
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let path = path.split('/').map(encode).collect::<Vec<_>>().join("/");
        let canonical = format!("POST\n{path}\n\n{lines}\n{names}\n{}", digest(body));

        let scope = format!("{}/{}/{}/aws4_request", self.time.strftime("%Y%m%d"), self.region, self.service);
        let key = scope
            .split('/')
            .fold(format!("AWS4{}", self.keys.secret).into_bytes(), |key, part| mac(&key, part));
        let signature = mac(&key, &format!("AWS4-HMAC-SHA256\n{moment}\n{scope}\n{}", digest(&canonical)));
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={}",
            self.keys.id,
            hex::encode(signature)
        );
        headers.insert("authorization", authorization);
    }
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn mac(key: &[u8], text: &str) -> Vec<u8> {
    // HMAC takes a key of any length, so there is no error to report.
    let mac = Hmac::<Sha256>::new_from_slice(key);
    mac.map(|mac| mac.chain_update(text).finalize().into_bytes().to_vec()).unwrap_or_default()
}

/// The expected values are those of AWS's signing test suite, under the names of its cases.
#[cfg(test)]
mod tests {
    use super::*;

    const FORM: &str = "application/x-www-form-urlencoded";

    fn authorization(extra: &[(&'static str, &str)], body: &str, session_token: Option<&str>) -> String {
        let keys = Keys {
            id: "AKIDEXAMPLE".into(),
            secret: "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into(),
            session_token: session_token.map(String::from),
        };
        let time = "2015-08-30T12:36:00Z".parse().unwrap();
        let mut headers = Headers::from([("host", "example.amazonaws.com".to_owned())]);
        headers.extend(extra.iter().map(|(name, value)| (*name, value.to_string())));
        Signer { keys: &keys, region: "us-east-1", service: "service", time }.sign("/", &mut headers, body);
        headers["authorization"].clone()
    }

    #[test]
    fn post_vanilla() {
        assert_eq!(
            authorization(&[], "", None),
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, \
             SignedHeaders=host;x-amz-date, \
             Signature=5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"
        );
    }

    #[test]
    fn post_x_www_form_urlencoded() {
        let payload = "9095672bbd1f56dfc5b65f3e153adc8731a4a654192329106275f4c7b24d0b6e";
        let headers = [("content-type", FORM), ("content-length", "13"), ("x-amz-content-sha256", payload)];
        let signed = authorization(&headers, "Param1=value1", None);
        assert!(signed.ends_with("=d3875051da38690788ef43de4db0d8f280229d82040bfac253562e56c3f20e0b"));
        // The suite's earlier edition signs the same headers as boatswain does.
        let signed = authorization(&[("content-type", FORM)], "Param1=value1", None);
        assert!(signed.ends_with("=ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a"));
    }

    #[test]
    fn post_sts_header_before() {
        let token = "AQoDYXdzEPT//////////wEXAMPLEtc764bNrC9SAPBSM22wDOk4x4HIZ8j4FZTwdQWLWsKWHGBuFqwAeMicRXmxfpSP\
            fIeoIYRqTflfKD8YUuwthAx7mSEI/qkPpKPi/kMcGdQrmGdeehM4IC1NtBmUpp2wUE8phUZampKsburEDy0KPkyQDYwT7WZ0\
            wq5VSXDvp75YU9HFvlRd8Tx6q6fE8YQcHNVXAkiY9q6d+xo0rKwT38xVqr7ZD0u0iPPkUL64lIZbqBAz+scqKmlzm8FDrypN\
            C9Yjc8fPOLn9FX9KSYvKTr4rvx3iSIlTJabIQwj2ICCR/oLxBA==";
        let signed = authorization(&[], "", Some(token));
        assert!(signed.ends_with("=85d96828115b5dc0cfc3bd16ad9e210dd772bbebba041836c64533a82be05ead"));
    }
}
