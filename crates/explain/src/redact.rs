//! Takes secrets out of text and objects that are shown or passed on. It goes by their shapes and their keys' names.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

const MARK: &str = "[removed]";
const SECRET_WORDS: &str = "password|passwd|passphrase|pwd|[-_]pass|token|secret|credentials?|key[-_]data|(?:api|access|private|account|secret|client)[-_]?key";

/// Of each match, the first group stays, and the second if there is one.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let value = r#"[^\s"'\\]+"#;
    [
        r"()-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\z)".to_owned(),
        r"([a-z]://)(?:[^/\s@:]*:[^/\s]+|[^/\s@:]{16,})(@)".to_owned(),
        r"([A-Za-z0-9_]:)[^\s:@]+(@(?:tcp|unix)\()".to_owned(),
        r#"((?:^|\s)(?:-u|--user)[ =]["']?[^\s:]+:)[^\s"']+"#.to_owned(),
        r"((?i-u:authorization[[:punct:] ]{1,6}basic |bearer ))[A-Za-z0-9._~+/=-]{12,}".to_owned(),
        r"()(?:eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*|sha256~[A-Za-z0-9_-]{20,}|A[KS]IA[A-Z0-9]{16}|(?:gh[pousr]_|github_pat_|glpat-|xox[abp]-)[A-Za-z0-9_-]{16,})".to_owned(),
        r"((?:^|[\s=:\x22'])[a-z0-9]{6}\.)[a-z0-9]{16}($|[\s\x22'])".to_owned(),
        format!(r#"((?i-u:{SECRET_WORDS}|"auth)\\?["']?\s*[:=]\s*\\?")(?:[^"\\]|\\[^"])+"#),
        format!(r#"((?i-u:{SECRET_WORDS})["']?\s*[:=]\s*')[^']+"#),
        format!(r#"((?i-u:{SECRET_WORDS}|signature|[?&]sig)(?:=| = )){value}"#),
        format!(r#"((?i-u:password|passwd|passphrase|[-_]pass|(?:api|secret|access)[-_]?key|key[-_]data): *|--[a-z-]*(?i-u:{SECRET_WORDS}) +["']?){value}"#),
        // A sentence may follow these words too. Its first word is short, or has only small letters.
        r#"((?i-u:token|secret|credentials?): *)(?:[^\s"']*[0-9A-Z+/=_][^\s"':]{7,}|[^\s"']{7,}[0-9A-Z+/=_][^\s"':]*|[^\s"']{8,}(?m:$))"#.to_owned(),
    ]
    .iter()
    .filter_map(|pattern| Regex::new(pattern).ok())
    .collect()
});

static SECRET_KEY: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("(?i-u)(?:{SECRET_WORDS}|userdata|customdata|^content)$")).ok());

pub(crate) fn redact(text: &str) -> Cow<'_, str> {
    PATTERNS.iter().fold(Cow::Borrowed(text), |text, pattern| {
        match pattern.replace_all(&text, format!("${{1}}{MARK}${{2}}")) {
            Cow::Owned(changed) => Cow::Owned(changed),
            Cow::Borrowed(_) => text,
        }
    })
}

fn is_secret_key(key: &str) -> bool {
    SECRET_KEY.as_ref().is_none_or(|pattern| pattern.is_match(key))
}

/// Removes the values of variables and headers, copies of the whole object, and whatever looks like a secret.
pub(crate) fn scrub(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(changed) = redact(text) {
                *text = changed;
            }
        }
        Value::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let is_flag = item
                    .as_str()
                    .is_some_and(|it| it.starts_with('-') && !it.contains('=') && is_secret_key(it));
                if std::mem::replace(&mut follows_flag, is_flag) {
                    *item = MARK.into();
                }
                scrub(item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|key, _| !key.ends_with("last-applied-configuration"));
            for (key, field) in fields {
                let variables = field.as_array_mut().filter(|_| key == "env" || key == "httpHeaders");
                variables
                    .into_iter()
                    .flatten()
                    .filter_map(|it| it.get_mut("value"))
                    .for_each(|it| *it = MARK.into());
                if field.is_string() && is_secret_key(key) {
                    *field = MARK.into();
                }
                scrub(field);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_go_and_their_surroundings_stay() {
        assert_eq!(PATTERNS.len(), 12);
        for (text, expected) in [
            ("proxy http://me:p@ss@host:3128/x", "proxy http://[removed]@host:3128/x"),
            ("Authorization: Bearer abcdefghijklmnop ok", "Authorization: Bearer [removed] ok"),
            ("--token abcdef.0123456789abcdef --v=2", "--token [removed] --v=2"),
            (r#"{"client_secret": "a b", "user": "me"}"#, r#"{"client_secret": "[removed]", "user": "me"}"#),
            (r#"DB_PASSWORD=hunter2 token="a b" x"#, r#"DB_PASSWORD=[removed] token="[removed]" x"#),
            ("a\n-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY-----\nb", "a\n[removed]\nb"),
            ("key AKIAABCDEFGHIJKLMNOP", "key [removed]"),
        ] {
            assert_eq!(redact(text), expected);
        }
        for text in
            [r#"secret "tls" not found"#, "https://host:6443/a@sha256:0", "failed to fetch token: timed out"]
        {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn a_secret_goes_whole_however_its_name_is_joined_to_it() {
        for form in [
            "SECRET_KEY=@",
            "--secret-key=@",
            r#"{"secretKey":"@"}"#,
            "DB_PASS=@",
            "aws_secret_access_key = @",
            "client_secret: @ ok",
            "X-Auth-Token: @",
            "client-key-data: @",
            "run --client-secret @ now",
            "{'password': 'a @'}",
            "{Password:@}",
            "password=a&@",
            "password='a @'",
            "curl -u admin:@ x",
            "ghp_@@",
        ] {
            assert!(!redact(&form.replace('@', "swordfish1")).contains("fish"), "{form}");
        }
        for text in ["root:swordfish@tcp(db:3306)/", "https://swordfishswordfish@example.com/a"] {
            assert!(!redact(text).contains("fish"), "{text}");
        }
    }

    #[test]
    fn an_object_keeps_the_names_of_its_secrets() {
        let object = |[a, b, c]: [&str; 3]| {
            json!({ "env": [{ "name": "A", "value": a }], "args": ["--password", b, "--v"], "password": c,
                "secretName": "tls", "secret": { "name": "tls" } })
        };
        let mut scrubbed = object(["a", "b", "c"]);
        scrubbed["kubectl.kubernetes.io/last-applied-configuration"] = json!("all of it");
        scrub(&mut scrubbed);
        assert_eq!(scrubbed, object([MARK; 3]));
    }
}
