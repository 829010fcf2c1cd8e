//! What a new VM's operating system is given: its name, its administrator and its user data.

use std::sync::LazyLock;

use aws_lc_rs::{rsa, signature::KeyPair};
use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_manifests::decode_text;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{CloudError, ErrorClass, fields::invalid};

/// The account that OpenShift's tools expect.
const ADMINISTRATOR: &str = "capi";
const MAX_USER_DATA: usize = 65535;
/// Windows stores custom data and does not run it, so one automatic logon does.
const RUN_CUSTOM_DATA: &str = "<FirstLogonCommands><SynchronousCommand><Order>1</Order>\
    <Description>Run the user data</Description><CommandLine>powershell.exe -NoProfile -NonInteractive \
    -ExecutionPolicy Bypass -Command \"Copy-Item C:\\AzureData\\CustomData.bin C:\\AzureData\\CustomData.ps1; \
    C:\\AzureData\\CustomData.ps1\"</CommandLine></SynchronousCommand></FirstLogonCommands>";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "os", rename_all = "camelCase")]
pub(super) enum Guest {
    Linux { key: Option<String> },
    Windows,
}

/// An `osProfile`, and the secrets in it.
pub(super) struct Profile {
    pub value: Value,
    pub secrets: [String; 2],
}

impl Guest {
    /// A Machine's name becomes its computer's.
    pub(super) fn check_name(&self, name: &str) -> Result<(), CloudError> {
        let rule = match self {
            Self::Windows
                if name.len() > 15 || name.contains('.') || name.bytes().all(|b| b.is_ascii_digit()) =>
            {
                "on Windows has up to 15 characters, no dot and not only digits; a MachineSet's may have 9"
            }
            Self::Linux { .. } if name.len() > 64 => "has up to 64 characters; a MachineSet's may have 58",
            _ => return Ok(()),
        };
        Err(CloudError::new(ErrorClass::Invalid, format!("the name of a Machine on Azure {rule}")))
    }

    /// Azure insists on a way to log in. Unless the spec has a key, it gets one that nobody keeps.
    pub(super) fn profile(&self, name: &str, user_data: &[u8]) -> Result<Profile, CloudError> {
        let script = (*self == Self::Windows).then(|| without_tags(user_data)).flatten();
        let user_data = script.as_ref().map_or(user_data, String::as_bytes);
        if user_data.len() > MAX_USER_DATA {
            return Err(invalid("userDataSecret", "has over the 65,535 bytes that Azure takes; shorten it"));
        }
        let (encoded, mut password) = (STANDARD.encode(user_data), String::new());
        let mut profile = match self {
            Self::Linux { key } => {
                let path = format!("/home/{ADMINISTRATOR}/.ssh/authorized_keys");
                let keys = json!([{ "path": path, "keyData": key.clone().map_or_else(unowned_key, Ok)? }]);
                json!({ "linuxConfiguration": { "disablePasswordAuthentication": true, "ssh": { "publicKeys": keys } } })
            }
            Self::Windows => {
                password = unknown_password()?;
                let unattended = if user_data.is_empty() { Vec::new() } else { first_logon(&password) };
                // An update would reboot the Node without a drain.
                let windows =
                    json!({ "enableAutomaticUpdates": false, "additionalUnattendContent": unattended });
                json!({ "adminPassword": password, "windowsConfiguration": windows })
            }
        };
        if let Some(profile) = profile.as_object_mut() {
            let texts = [("computerName", name), ("adminUsername", ADMINISTRATOR), ("customData", &encoded)];
            let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
            profile.extend(texts.map(|(field, text)| (field.to_owned(), text.into())));
        }
        Ok(Profile { value: profile, secrets: [password, encoded] })
    }
}

/// The script within `<powershell>`, which is how EC2 wants it and how `windows-user-data` has it.
fn without_tags(user_data: &[u8]) -> Option<String> {
    let text = decode_text(user_data).ok()?;
    let (script, _) = text.trim_start().strip_prefix("<powershell>")?.rsplit_once("</powershell>")?;
    // Without this mark, Windows PowerShell reads a file in the system's code page.
    Some(if script.is_ascii() { script.to_owned() } else { format!("\u{feff}{script}") })
}

fn first_logon(password: &str) -> Vec<Value> {
    let logon = format!(
        "<AutoLogon><Enabled>true</Enabled><LogonCount>1</LogonCount><Username>{ADMINISTRATOR}</Username>\
         <Password><Value>{password}</Value></Password></AutoLogon>"
    );
    let setting = |(name, content): (&str, &str)| {
        let component = "Microsoft-Windows-Shell-Setup";
        json!({ "passName": "OobeSystem", "componentName": component, "settingName": name, "content": content })
    };
    [("AutoLogon", logon.as_str()), ("FirstLogonCommands", RUN_CUSTOM_DATA)].map(setting).into()
}

fn unknown_password() -> Result<String, CloudError> {
    let mut bytes = [0; 24];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| no_randomness())?;
    // The prefix has every class of character that Azure asks for.
    Ok(format!("Bw7-{}", hex::encode(bytes)))
}

/// RSA is the one kind that the specification names. Making a key takes long, so one serves all VMs.
fn unowned_key() -> Result<String, CloudError> {
    static KEY: LazyLock<Option<String>> = LazyLock::new(|| {
        let pair = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).ok()?;
        let der = pair.public_key().as_ref().strip_prefix(b"\x30\x82\x01\x0a\x02\x82\x01\x01")?;
        let modulus = der.strip_suffix(b"\x02\x03\x01\x00\x01")?;
        let blob = [b"\0\0\0\x07ssh-rsa\0\0\0\x03\x01\x00\x01\0\0\x01\x01", modulus].concat();
        Some(format!("ssh-rsa {}", STANDARD.encode(blob)))
    });
    KEY.clone().ok_or_else(no_randomness)
}

fn no_randomness() -> CloudError {
    CloudError::new(ErrorClass::Transient, "cannot get random bytes from the system")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn custom_data(guest: &Guest, user_data: &str) -> String {
        let profile = guest.profile("a", user_data.as_bytes()).unwrap().value;
        String::from_utf8(STANDARD.decode(profile["customData"].as_str().unwrap()).unwrap()).unwrap()
    }

    #[test]
    fn windows_gets_the_bare_script_and_linux_every_byte() {
        let wrapped = "<powershell>\nrun\n</powershell>\n<persist>true</persist>\n";
        assert_eq!(custom_data(&Guest::Windows, wrapped), "\nrun\n");
        assert_eq!(custom_data(&Guest::Windows, "run"), "run");
        assert_eq!(custom_data(&Guest::Linux { key: None }, wrapped), wrapped);
    }

    #[test]
    fn no_two_vms_share_a_password_and_the_default_key_has_2048_bits() {
        let password = || Guest::Windows.profile("a", b"").unwrap().value["adminPassword"].clone();
        assert_ne!(password(), password());
        let blob = STANDARD.decode(unowned_key().unwrap().strip_prefix("ssh-rsa ").unwrap()).unwrap();
        assert_eq!((blob.len(), blob[22], blob[23] >> 7), (23 + 256, 0, 1));
    }

    #[test]
    fn a_name_must_suit_its_system() {
        assert!(Guest::Windows.check_name("winworker-abcde").is_ok());
        assert!(Guest::Windows.check_name("winworkers-abcde").is_err());
        assert!(Guest::Linux { key: None }.check_name("winworkers-abcde").is_ok());
    }
}
