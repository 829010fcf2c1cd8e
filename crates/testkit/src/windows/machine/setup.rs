//! Makes a booting Debian system look like Windows to an SSH client, before sshd starts.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::HOME;
use super::drive::ROOT;
use super::state::Folder;

pub(super) const GUEST: &str = "guest";
const ADMINISTRATORS: [&str; 3] = ["Administrator", "capi", r"CORP\ops"];
const ECDSA_KEY: &str = "/etc/ssh/ssh_host_ecdsa_key";
const SSHD_SETTINGS: &str = "\
UsePAM no
StrictModes no
PasswordAuthentication no
DenyUsers root core
AuthorizedKeysFile /etc/ssh/authorized_keys
";

pub(super) fn run() -> Result<()> {
    let host_name = Folder::inside().settings()?.host_name;
    nix::unistd::sethostname(&host_name)?;
    if Path::new(ECDSA_KEY).exists() {
        return Ok(());
    }
    symlink(ROOT, "/C:")?;
    fs::write("/etc/hostname", &host_name)?;
    fs::write("/etc/ssh/sshd_config.d/windows.conf", SSHD_SETTINGS)?;
    fs::write("/etc/ssh/authorized_keys", fs::read("/root/.ssh/authorized_keys")?)?;
    fs::create_dir("/home/guest")?;
    fs::set_permissions("/home/guest", Permissions::from_mode(0o777))?;

    let mut users = fs::read_to_string("/etc/passwd")?;
    let administrators = ADMINISTRATORS.map(|name| (name, 0, "/root"));
    for (name, id, home) in administrators.into_iter().chain([(GUEST, 2000, "/home/guest")]) {
        for spelling in spellings(name) {
            users += &format!("{spelling}:*:{id}:{id}::{home}:{HOME}/login\n");
        }
    }
    fs::write("/etc/passwd", users)?;

    let made = Command::new("ssh-keygen").args(["-q", "-t", "ecdsa", "-N", "", "-f", ECDSA_KEY]).status()?;
    ensure!(made.success(), "cannot make a host key");
    Ok(())
}

/// Windows ignores the case of a user's name. These are the ways in which people type one.
fn spellings(name: &str) -> [String; 4] {
    let mut letters = name.chars();
    let capitalised = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
    [name.to_owned(), name.to_lowercase(), name.to_uppercase(), capitalised]
}
