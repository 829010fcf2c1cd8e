//! Reads a credentials Secret.
//!
//! Whoever writes the Secret need not be trusted with this process. So nothing in it can start a program,
//! choose a host, borrow the machine's identity or name an arbitrary file. No message quotes it.

use std::collections::BTreeMap;

use boatswain_manifests::decode_text;

use super::sign::Keys;
use crate::{CloudError, Credentials, ErrorClass};

pub(super) const TOKEN_FILE_VARIABLE: &str = "AWS_WEB_IDENTITY_TOKEN_FILE";
/// Where OpenShift and EKS mount the tokens that are meant for AWS.
const TOKEN_FILES: [&str; 2] = [
    "/var/run/secrets/openshift/serviceaccount/token",
    "/var/run/secrets/eks.amazonaws.com/serviceaccount/token",
];
const KEY_ID: &str = "aws_access_key_id";
const SECRET_KEY: &str = "aws_secret_access_key";
const SESSION_TOKEN: &str = "aws_session_token";
const OWN_ROLE: &str = "aws_role_arn";
const SESSION_NAME: &str = "boatswain";
const UNSUPPORTED: [&str; 9] = [
    "credential_process",
    "credential_source",
    "sso_session",
    "sso_start_url",
    "mfa_serial",
    "endpoint_url",
    "services",
    "ca_bundle",
    "use_fips_endpoint",
];
const MAX_ROLES: usize = 4;

pub(super) type Settings = BTreeMap<String, String>;

/// How to come by keys: a start, and the roles to assume from there, in order.
pub(super) struct Profile {
    pub source: Source,
    pub roles: Vec<Role>,
}

pub(super) enum Source {
    Keys(Keys),
    WebIdentity { role: Role, token_file: String },
}

pub(super) struct Role {
    pub arn: String,
    pub external_id: Option<String>,
    pub session_name: String,
}

impl Role {
    fn named(crate::Role { arn, external_id }: &crate::Role) -> Result<Self, CloudError> {
        if !is_role(arn) {
            let message = "the role's ARN is not like arn:aws:iam::ACCOUNT:role/NAME";
            return Err(CloudError::new(ErrorClass::Invalid, message));
        }
        Ok(Self { arn: arn.clone(), external_id: external_id.clone(), session_name: SESSION_NAME.to_owned() })
    }
}

impl Profile {
    /// `token_file` is one more file that the Secret may name.
    pub(super) fn read(credentials: &Credentials, token_file: Option<&str>) -> Result<Self, CloudError> {
        Self::from_entries(credentials, token_file).map_err(|why| {
            CloudError::new(ErrorClass::Credentials, format!("cannot use the credentials Secret: {why}"))
        })
    }

    /// For a CloudAccount without a Secret: this process's keys or its own role, and from there `role`. With
    /// neither, its token is shown for `role` itself.
    pub(super) fn of_process(
        own: &Settings,
        token_file: Option<&str>,
        role: Option<&crate::Role>,
    ) -> Result<Self, CloudError> {
        let refuse =
            |why: &str| CloudError::new(ErrorClass::Credentials, format!("cannot sign in to AWS: {why}"));
        let starting = |source| Self { source, roles: Vec::new() };
        if setting(own, KEY_ID).is_some() {
            let keys = keys(own).map_err(|why| refuse(&format!("in boatswain's environment, {why}")))?;
            return starting(Source::Keys(keys)).assuming(role);
        }
        let mounted = TOKEN_FILES.into_iter().find(|file| std::path::Path::new(file).exists());
        let own_role =
            setting(own, OWN_ROLE).map(|arn| crate::Role { arn: arn.to_owned(), external_id: None });
        let Some((first, token_file)) = own_role.as_ref().or(role).zip(token_file.or(mounted)) else {
            return Err(refuse(
                "there is no credentialsSecret, and boatswain has no keys or web identity of its own",
            ));
        };
        let source = Source::WebIdentity { role: Role::named(first)?, token_file: token_file.to_owned() };
        starting(source).assuming(role.filter(|role| role.arn != first.arn))
    }

    pub(super) fn assuming(mut self, role: Option<&crate::Role>) -> Result<Self, CloudError> {
        self.roles.extend(role.map(Role::named).transpose()?);
        Ok(self)
    }

    fn from_entries(credentials: &Credentials, token_file: Option<&str>) -> Result<Self, String> {
        let entry = |name: &str| {
            let text = decode_text(credentials.get(name).map_or(&[], Vec::as_slice));
            text.map(|text| text.trim().to_owned())
                .map_err(|_| format!("{name} is not text; save it as UTF-8"))
        };
        let file = entry("credentials")?;
        if !file.is_empty() {
            return Self::from_file(&sections(&file)?, token_file);
        }
        let mut settings = Settings::new();
        for name in [KEY_ID, SECRET_KEY, SESSION_TOKEN] {
            settings.insert(name.to_owned(), entry(name)?);
        }
        let keys = keys(&settings).map_err(|why| format!("it has no entry `credentials`, and {why}"))?;
        Ok(Self { source: Source::Keys(keys), roles: Vec::new() })
    }

    fn from_file(sections: &BTreeMap<String, Settings>, own_file: Option<&str>) -> Result<Self, String> {
        let (mut name, mut roles) = ("default", Vec::new());
        let source = loop {
            let settings = sections.get(name).ok_or(if roles.is_empty() {
                "it has no [default] profile; give the one to use that name"
            } else {
                "source_profile names a profile that it lacks; add that profile"
            })?;
            let get = |key: &str| setting(settings, key);
            if let Some(key) = UNSUPPORTED.iter().find(|key| get(key).is_some_and(|value| value != "false")) {
                return Err(format!(
                    "{key} is not supported; remove it, and give keys, a role or a web identity"
                ));
            }
            // As in AWS's tools, the keys of a source profile come before its role.
            let Some(arn) = get("role_arn").filter(|_| roles.is_empty() || get(KEY_ID).is_none()) else {
                break Source::Keys(keys(settings)?);
            };
            if !is_role(arn) {
                return Err("role_arn is not like arn:aws:iam::ACCOUNT:role/NAME; correct it".into());
            }
            let role = Role {
                arn: arn.to_owned(),
                external_id: get("external_id").map(String::from),
                session_name: get("role_session_name").unwrap_or(SESSION_NAME).to_owned(),
            };
            match (get("web_identity_token_file"), get("source_profile")) {
                (Some(file), None) if TOKEN_FILES.contains(&file) || Some(file) == own_file => {
                    break Source::WebIdentity { role, token_file: file.to_owned() };
                }
                (Some(_), None) => {
                    return Err(format!(
                        "web_identity_token_file may only be {}, or the file that {TOKEN_FILE_VARIABLE} names in \
                         boatswain's environment",
                        TOKEN_FILES.join(" or ")
                    ));
                }
                (None, Some(_)) if roles.len() == MAX_ROLES => {
                    return Err(format!(
                        "source_profile leads in a circle, or through over {MAX_ROLES} roles"
                    ));
                }
                (None, Some(source)) => name = source,
                (None, None) if get(KEY_ID).is_some() => {}
                _ => return Err("role_arn needs either source_profile or web_identity_token_file".into()),
            }
            roles.insert(0, role);
        };
        Ok(Self { source, roles })
    }
}

/// What the environment says of this process's identity, under the names that a profile uses.
pub(super) fn own_identity(variable: &dyn Fn(&str) -> Option<String>) -> Settings {
    let names = [KEY_ID, SECRET_KEY, SESSION_TOKEN, OWN_ROLE].into_iter();
    names.filter_map(|name| Some((name.to_owned(), variable(&name.to_uppercase())?))).collect()
}

fn is_role(arn: &str) -> bool {
    arn.starts_with("arn:") && arn.contains(":role/")
}

fn setting<'a>(settings: &'a Settings, key: &str) -> Option<&'a str> {
    settings.get(key).map(String::as_str).filter(|value| !value.is_empty())
}

fn keys(settings: &Settings) -> Result<Keys, String> {
    let word = |key: &str| match setting(settings, key) {
        Some(value) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(format!("{key} has spaces or special characters in it; copy it again"))
        }
        value => Ok(value.map(String::from)),
    };
    let required = |key: &str| word(key)?.ok_or_else(|| format!("{key} is missing; add it"));
    Ok(Keys { id: required(KEY_ID)?, secret: required(SECRET_KEY)?, session_token: word(SESSION_TOKEN)? })
}

/// The profiles of an INI file, in the style of either `credentials` or `config`.
fn sections(file: &str) -> Result<BTreeMap<String, Settings>, String> {
    let (mut sections, mut name) = (BTreeMap::<String, Settings>::new(), "default");
    for (number, line) in (1..).zip(file.split(['\n', '\r'])) {
        let comment = [" #", " ;", "\t#", "\t;"].iter().filter_map(|mark| line.find(mark)).min();
        let line = comment.and_then(|start| line.get(..start)).unwrap_or(line).trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(header) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) {
            name = header.trim().trim_start_matches("profile ").trim();
            continue;
        }
        let (key, value) = line
            .split_once(['=', ':'])
            .ok_or_else(|| format!("line {number} of `credentials` is neither [profile] nor key = value"))?;
        let value = value.trim().trim_matches(['"', '\'']).to_owned();
        sections.entry(name.to_owned()).or_default().insert(key.trim().to_lowercase(), value);
    }
    Ok(sections)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: &str = "aws_access_key_id = AKID\naws_secret_access_key = hunter2\n";
    const ROLE: &str = "role_arn = arn:aws:iam::1:role/a\n";

    fn read(file: impl Into<Vec<u8>>) -> Result<Profile, CloudError> {
        Profile::read(&[("credentials".to_owned(), file.into())].into(), Some("/own/token"))
    }

    fn source(profile: &Profile) -> String {
        match &profile.source {
            Source::Keys(keys) => format!("{}/{}", keys.id, keys.secret),
            Source::WebIdentity { token_file, .. } => token_file.clone(),
        }
    }

    #[test]
    fn keys_are_read_as_people_save_them() {
        let file = "\u{feff}# ours\r\n [ default ] \r\n\tAWS_Access_Key_ID=AKID ; old\r\n\r\n\
                    aws_secret_access_key = \"hunter2\"  \r\nregion=x\r\n[other]\r\ncredential_process=x";
        let utf16: Vec<u8> = file.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [file.into(), utf16, KEYS.into()] {
            assert_eq!(source(&read(file).unwrap()), "AKID/hunter2");
        }
        let entries =
            [(KEY_ID.to_owned(), b"AKID\n".into()), (SECRET_KEY.to_owned(), b" hunter2\r\n".into())];
        assert_eq!(source(&Profile::read(&entries.into(), None).unwrap()), "AKID/hunter2");
    }

    #[test]
    fn without_a_secret_the_process_starts_from_its_keys_or_its_token() {
        let role = crate::Role { arn: "arn:aws:iam::2:role/b".to_owned(), external_id: None };
        let way = |variables: &[(&str, &str)], token_file| {
            let variable = |name: &str| Some(variables.iter().find(|(held, _)| *held == name)?.1.to_owned());
            let profile = Profile::of_process(&own_identity(&variable), token_file, Some(&role))?;
            Ok::<_, CloudError>((source(&profile), profile.roles.len()))
        };
        let keys = [("AWS_ACCESS_KEY_ID", "AKID"), ("AWS_SECRET_ACCESS_KEY", "hunter2")];
        assert_eq!(way(&keys, Some("/token")), Ok(("AKID/hunter2".to_owned(), 1)));
        assert_eq!(
            way(&[("AWS_ROLE_ARN", "arn:aws:iam::1:role/a")], Some("/token")),
            Ok(("/token".to_owned(), 1))
        );
        assert_eq!(way(&[], Some("/token")), Ok(("/token".to_owned(), 0)));
        assert_eq!(way(&keys[..1], None).unwrap_err().class, ErrorClass::Credentials);
    }

    #[test]
    fn roles_are_assumed_from_the_source_outwards() {
        let file = format!(
            "[default]\n{ROLE}source_profile=hub\n[profile hub]\nrole_arn=arn:aws:iam::2:role/b\nexternal_id=e\n\
             source_profile=base\n[base]\n{KEYS}"
        );
        let profile = read(file).unwrap();
        let roles: Vec<_> =
            profile.roles.iter().map(|role| (&*role.arn, role.external_id.as_deref())).collect();
        assert_eq!(roles, [("arn:aws:iam::2:role/b", Some("e")), ("arn:aws:iam::1:role/a", None)]);
        for own_source in ["source_profile=default", ""] {
            let profile = read(format!("{KEYS}{ROLE}{own_source}")).unwrap();
            assert_eq!((source(&profile), profile.roles.len()), ("AKID/hunter2".to_owned(), 1));
        }
        for file in [TOKEN_FILES[0], "/own/token"] {
            assert_eq!(source(&read(format!("{ROLE}web_identity_token_file={file}")).unwrap()), file);
        }
    }

    #[test]
    fn what_is_refused_is_named_and_never_quoted() {
        for (file, named) in [
            (String::new(), "aws_access_key_id is missing"),
            (format!("[hunter2]\n{KEYS}"), "no [default] profile"),
            ("[default]\nhunter2".to_owned(), "line 2"),
            (KEYS.replace("AKID", "hunter2 é"), "aws_access_key_id has spaces"),
            (format!("{KEYS}credential_process=hunter2"), "credential_process"),
            (format!("{KEYS}endpoint_url=http://hunter2.test"), "endpoint_url"),
            (format!("{ROLE}credential_source=Ec2InstanceMetadata"), "credential_source"),
            (format!("{ROLE}web_identity_token_file=/hunter2"), "may only be"),
            (format!("{ROLE}web_identity_token_file={}/../../hunter2", TOKEN_FILES[0]), "may only be"),
            (format!("{ROLE}source_profile=default"), "circle"),
            (format!("{ROLE}source_profile=hunter2"), "lacks"),
            (ROLE.to_owned(), "needs either"),
        ] {
            let error = read(file).err().unwrap();
            assert_eq!(error.class, ErrorClass::Credentials);
            assert!(error.message.contains(named) && !error.message.contains("hunter2"), "{error}");
        }
    }
}
