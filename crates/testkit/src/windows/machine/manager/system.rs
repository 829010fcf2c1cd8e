//! CIM classes, the Containers feature, ACLs and firewall rules.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::Manager;
use super::processes::Process;
use crate::windows::machine::state::{Feature, Service, Status};

impl Manager {
    pub(super) fn cim(&self, class: &str) -> Result<Value> {
        Ok(match class.to_lowercase().as_str() {
            "win32_operatingsystem" => json!([{
                "LastBootUpTime": self.state.boot_milliseconds,
                "Caption": "Microsoft Windows Server 2022 Datacenter",
                "Version": "10.0.20348",
                "BuildNumber": "20348",
                "ProductType": 3,
            }]),
            "win32_service" => self.state.services.values().map(describe_service).collect(),
            "win32_process" => {
                // Windows' own first processes have no executable.
                let system = json!({
                    "ProcessId": 0,
                    "ParentProcessId": 0,
                    "Name": "System Idle Process",
                    "ExecutablePath": null,
                    "CommandLine": null,
                });
                [system].into_iter().chain(self.processes.iter().map(describe_process)).collect()
            }
            _ => bail!("{} {class}", self.settings.say("Invalid class", "Ungültige Klasse")),
        })
    }

    pub(super) fn install_feature(&mut self) -> Feature {
        if self.state.containers_feature == Feature::Available {
            self.state.containers_feature = Feature::InstallPending;
            self.folder.journal("feature Containers");
        }
        self.state.containers_feature
    }

    pub(super) fn set_acl(&mut self, path: &str, sddl: &str) -> Result<()> {
        let file = self.drive.existing(path)?;
        self.state.acls.set(&file, sddl)?;
        self.folder.journal(format!("acl {}", self.drive.windows_path(&file)));
        Ok(())
    }

    pub(super) fn new_rule(&mut self, name: &str, rule: Value) -> Result<()> {
        let exists = self.settings.say("The rule already exists.", "Die Regel ist bereits vorhanden.");
        ensure!(!self.state.firewall.contains_key(&name.to_lowercase()), exists);
        self.state.firewall.insert(name.to_lowercase(), rule);
        self.folder.journal(format!("firewall add {name}"));
        Ok(())
    }

    pub(super) fn remove_rule(&mut self, name: &str) -> Result<()> {
        let absent = self.settings.say("No such rule was found.", "Die Regel wurde nicht gefunden.");
        self.state.firewall.remove(&name.to_lowercase()).context(absent)?;
        self.folder.journal(format!("firewall remove {name}"));
        Ok(())
    }
}

fn describe_service(service: &Service) -> Value {
    json!({
        "Name": service.name,
        "DisplayName": service.display_name,
        "Description": service.description,
        "State": service.status.name(),
        "Started": service.status == Status::Running,
        "StartMode": service.start_mode,
        "PathName": service.command_line,
        "ProcessId": service.pid,
        "ExitCode": service.exit_code,
    })
}

fn describe_process(process: &Process) -> Value {
    json!({
        "ProcessId": process.child.id(),
        "ParentProcessId": process.parent.unwrap_or_else(std::process::id),
        "Name": process.path.rsplit('\\').next(),
        "ExecutablePath": process.path,
        "CommandLine": process.command_line,
    })
}
