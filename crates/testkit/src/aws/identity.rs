//! The keys that exist, and the check of each request's signature.

use std::collections::HashMap;

use hmac::{Hmac, KeyInit, Mac};
use http::request::Parts;
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::wire::{Answer, Call, element, with_element};

pub(super) struct Key {
    pub secret: String,
    pub account: String,
    /// The token and the expiry of a role's session.
    pub session: Option<(String, Timestamp)>,
}

#[derive(Default)]
pub(super) struct Identities {
    pub keys: HashMap<String, Key>,
    pub session_lifetime: Option<SignedDuration>,
    /// The account of new sessions, whatever their role's.
    pub session_account: Option<String>,
}

impl Identities {
    /// Fills in who makes `call`, and where, or refuses it.
    pub(super) fn authenticate(&self, call: &mut Call, head: &Parts, body: &[u8]) -> Result<(), Answer> {
        let header =
            |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if call.action() == "AssumeRoleWithWebIdentity" {
            (call.service, call.region, call.account) =
                ("sts".into(), super::REGION.into(), role_account(call));
            return Ok(());
        }
        let part = |name| header("authorization").split([' ', ',']).find_map(|part| part.strip_prefix(name));
        let [credential, signed, signature] =
            ["Credential=", "SignedHeaders=", "Signature="].map(|name| part(name).unwrap_or_default());
        let [id, day, region, service, "aws4_request"] = credential.split('/').collect::<Vec<_>>()[..] else {
            return Err(call.refuse(403, "MissingAuthenticationToken", "The request is not signed."));
        };
        (call.service, call.region) = (service.to_owned(), region.to_owned());
        let refuse = |ec2_code, code, message: &str| {
            call.refuse(403, if service == "ec2" { ec2_code } else { code }, message)
        };
        let token = header("x-amz-security-token");
        let key =
            self.keys.get(id).filter(|key| key.session.as_ref().map_or("", |(token, _)| token) == token);
        let key = key.ok_or_else(|| refuse("AuthFailure", "InvalidClientTokenId", "No such key."))?;
        if key.session.as_ref().is_some_and(|(_, expiry)| *expiry < Timestamp::now()) {
            return Err(refuse("RequestExpired", "ExpiredToken", "The session has expired."));
        }

        let mut canonical = format!("{}\n{}\n\n", head.method, head.uri.path());
        canonical.extend(signed.split(';').map(|name| format!("{name}:{}\n", header(name))));
        canonical += &format!("\n{signed}\n{}", hex::encode(Sha256::digest(body)));
        let (moment, digest) = (header("x-amz-date"), hex::encode(Sha256::digest(&canonical)));
        let text = format!("AWS4-HMAC-SHA256\n{moment}\n{day}/{region}/{service}/aws4_request\n{digest}");
        let mut expected = format!("AWS4{}", key.secret).into_bytes();
        for step in [day, region, service, "aws4_request", &text] {
            let mac = Hmac::<Sha256>::new_from_slice(&expected).expect("HMAC takes any key");
            expected = mac.chain_update(step).finalize().into_bytes().to_vec();
        }
        if hex::encode(expected) != signature || !signed.contains("host") || !moment.starts_with(day) {
            // As AWS does, it quotes the request, session token and all.
            return Err(refuse(
                "AuthFailure",
                "SignatureDoesNotMatch",
                &format!("It should have been {canonical}"),
            ));
        }
        call.account = key.account.clone();
        Ok(())
    }

    /// Lets in the keys that moto has issued for a role.
    pub(super) fn admit(&mut self, call: &Call, answer: &mut Answer) {
        let part = |name| element(&answer.body, name).expect("moto's credentials are incomplete").to_owned();
        let expiry = Timestamp::now() + self.session_lifetime.unwrap_or(SignedDuration::from_hours(1));
        let account = self.session_account.clone().unwrap_or_else(|| role_account(call));
        let key =
            Key { secret: part("SecretAccessKey"), account, session: Some((part("SessionToken"), expiry)) };
        self.keys.insert(part("AccessKeyId"), key);
        answer.body = with_element(&answer.body, "Expiration", &expiry.to_string());
    }
}

fn role_account(call: &Call) -> String {
    call.get("RoleArn").split(':').nth(4).unwrap_or_default().to_owned()
}
