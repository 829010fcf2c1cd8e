//! The few registry keys that matter to a node. Only services' keys can be written.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::Manager;
use crate::windows::Shell;
use crate::windows::machine::state::Service;

const SERVICES: &str = r"hklm:\system\currentcontrolset\services\";
/// The service control manager reads these at boot, and goes by its own copy afterwards.
const CACHED_VALUES: [&str; 4] = ["ImagePath", "DependOnService", "Start", "Description"];

fn normalised(path: &str) -> String {
    path.to_lowercase().replace('/', r"\").trim_end_matches('\\').to_owned()
}

impl Manager {
    pub(super) fn registry_key(&mut self, path: &str) -> Result<Value> {
        let settings = &self.settings;
        Ok(match normalised(path).as_str() {
            r"hklm:\system\hardwareconfig" => {
                json!({ "LastConfig": format!("{{{}}}", settings.uuid.to_lowercase()) })
            }
            r"hklm:\system\currentcontrolset\services\tcpip\parameters" => {
                json!({ "Hostname": settings.host_name, "Domain": "" })
            }
            r"hklm:\software\openssh" if settings.shell == Shell::PowerShell => {
                json!({ "DefaultShell": r"C:\Windows\System32\WindowsPowerShell\v1.0\powershell.exe" })
            }
            _ => {
                let service = self.service_at(path)?;
                let mut values = json!(service.values);
                values["ImagePath"] = json!(service.command_line);
                if !service.dependencies.is_empty() {
                    values["DependOnService"] = json!(service.dependencies);
                }
                values
            }
        })
    }

    pub(super) fn set_value(&mut self, path: &str, name: String, value: Value, force: bool) -> Result<()> {
        if CACHED_VALUES.iter().any(|cached| cached.eq_ignore_ascii_case(&name)) {
            bail!("the stand-in changes {name} only through sc.exe");
        }
        let exists =
            self.settings.say("The property already exists.", "Die Eigenschaft ist bereits vorhanden.");
        let service = self.service_at(path)?;
        ensure!(force || !service.values.contains_key(&name), exists);
        let line = format!("registry {} {name}", service.name);
        service.values.insert(name, value);
        self.folder.journal(line);
        Ok(())
    }

    pub(super) fn remove_value(&mut self, path: &str, name: &str) -> Result<()> {
        let absent =
            self.settings.say("The property does not exist.", "Die Eigenschaft ist nicht vorhanden.");
        let service = self.service_at(path)?;
        service.values.remove(name).context(absent)?;
        let line = format!("registry {} {name}", service.name);
        self.folder.journal(line);
        Ok(())
    }

    fn service_at(&mut self, path: &str) -> Result<&mut Service> {
        let absent = self.settings.say("Cannot find the path", "Der Pfad wurde nicht gefunden:");
        let service =
            normalised(path).strip_prefix(SERVICES).and_then(|key| self.state.services.get_mut(key));
        service.with_context(|| format!("{absent} '{path}'"))
    }
}
