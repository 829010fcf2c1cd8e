//! Access control lists in SDDL, with inheritance. They are recorded, and not enforced.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::drive::Drive;

const DRIVE_DEFAULT: &str = "D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;0x1200a9;;;BU)";

/// Descriptors by the identity of their file, so that each follows a rename and ends with its file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Acls(BTreeMap<String, Descriptor>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Descriptor {
    owner: Option<String>,
    group: Option<String>,
    protected: bool,
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    kind: String,
    flags: String,
    rights: String,
    trustee: String,
}

impl Acls {
    pub(crate) fn set(&mut self, file: &Path, sddl: &str) -> Result<()> {
        let mut descriptor = parse(sddl).with_context(|| format!("the SDDL {sddl:?} is invalid"))?;
        descriptor.entries.retain(|entry| !entry.flags.ends_with("ID"));
        if !file.is_dir() {
            descriptor.entries.iter_mut().for_each(|entry| entry.flags.clear());
        }
        self.0.insert(identity(file)?, descriptor);
        Ok(())
    }

    /// As Windows gives it back: marked as automatically inheriting, with inherited entries last.
    pub(crate) fn sddl(&self, drive: &Drive, file: &Path) -> Result<String> {
        let Descriptor { owner, group, protected, entries } = self.effective(drive, file)?;
        let (owner, group) = (owner.as_deref().unwrap_or("BA"), group.as_deref().unwrap_or("SY"));
        let mut sddl = format!("O:{owner}G:{group}D:{}AI", if protected { "P" } else { "" });
        for Entry { kind, flags, rights, trustee } in entries {
            sddl += &format!("({kind};{flags};{rights};;;{trustee})");
        }
        Ok(sddl)
    }

    fn effective(&self, drive: &Drive, file: &Path) -> Result<Descriptor> {
        let own = self.0.get(&identity(file)?).cloned();
        let Some(parent) = file.parent().filter(|_| file != drive.0) else {
            return own.map_or_else(|| parse(DRIVE_DEFAULT), Ok);
        };
        let mut descriptor = own.unwrap_or_default();
        if !descriptor.protected {
            for entry in self.effective(drive, parent)?.entries {
                let flags = match (file.is_dir(), entry.flags.contains("OI"), entry.flags.contains("CI")) {
                    (_, false, false) | (false, false, true) => continue,
                    (false, true, _) => "ID",
                    (true, true, true) => "OICIID",
                    (true, true, false) => "OIIOID",
                    (true, false, true) => "CIID",
                };
                descriptor.entries.push(Entry { flags: flags.to_owned(), ..entry });
            }
        }
        Ok(descriptor)
    }
}

/// An inode's number is reused, but not with the same time of birth.
fn identity(file: &Path) -> Result<String> {
    let metadata = file.symlink_metadata().with_context(|| format!("cannot find {}", file.display()))?;
    Ok(format!("{} {:?}", metadata.ino(), metadata.created().ok()))
}

fn parse(sddl: &str) -> Result<Descriptor> {
    let (names, list) = sddl.split_once("D:").context("it has no access list")?;
    let (owner, group) = names.split_once("G:").map_or((names, None), |(owner, group)| (owner, Some(group)));
    let owner = match owner.strip_prefix("O:") {
        Some(owner) => Some(trustee(owner)?),
        None if owner.is_empty() => None,
        None => bail!("it starts with {owner:?}"),
    };
    let mut parts = list.split('(');
    let control = parts.next().unwrap_or_default();
    ensure!(matches!(control, "" | "P" | "AI" | "PAI" | "AR" | "PAR"), "{control:?} are no control flags");
    let entry = |text: &str| {
        let fields: Vec<_> = text.strip_suffix(')').unwrap_or_default().split(';').collect();
        let [kind @ ("A" | "D"), flags, rights, "", "", who] = fields[..] else {
            bail!("({text} is no entry")
        };
        Ok(Entry { kind: kind.into(), flags: flags.into(), rights: rights.into(), trustee: trustee(who)? })
    };
    let (group, protected) = (group.map(trustee).transpose()?, control.starts_with('P'));
    Ok(Descriptor { owner, group, protected, entries: parts.map(entry).collect::<Result<_>>()? })
}

fn trustee(text: &str) -> Result<String> {
    let short = match text {
        "S-1-5-18" => "SY",
        "S-1-5-32-544" => "BA",
        "S-1-5-32-545" => "BU",
        other => other,
    };
    ensure!(short.len() == 2 || short.starts_with("S-1-"), "{text:?} is no security identifier");
    Ok(short.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_inherited_and_follows_a_rename() {
        let folder = tempfile::tempdir().unwrap();
        let (drive, mut acls) = (Drive(folder.path().to_owned()), Acls::default());
        drive.write(r"C:\k\key", "").unwrap();
        let at = |path| drive.locate(path).unwrap();
        assert!(acls.sddl(&drive, &at(r"C:\k\key")).unwrap().ends_with("(A;ID;0x1200a9;;;BU)"));

        acls.set(&at(r"C:\k"), "D:P(A;OICI;FA;;;S-1-5-18)").unwrap();
        std::fs::rename(at(r"C:\k"), at(r"C:\moved")).unwrap();
        assert_eq!(acls.sddl(&drive, &at(r"C:\moved")).unwrap(), "O:BAG:SYD:PAI(A;OICI;FA;;;SY)");
        assert_eq!(acls.sddl(&drive, &at(r"C:\moved\key")).unwrap(), "O:BAG:SYD:AI(A;ID;FA;;;SY)");
        assert!(acls.set(&at(r"C:\moved"), "D:P(A;;FA;;;Administrators)").is_err());
    }
}
