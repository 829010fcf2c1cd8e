//! `ctr.exe`, over lists of images and containers. Nothing is pulled or run.

use std::fs::File;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Manager;
use crate::windows::machine::protocol::Console;

impl Manager {
    pub(super) fn ctr(&mut self, arguments: &[String]) -> Console {
        match self.perform_ctr(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
            Ok(stdout) => Console { stdout, ..Console::default() },
            Err(error) => Console { code: 1, stdout: Vec::new(), stderr: vec![format!("ctr: {error:#}")] },
        }
    }

    fn perform_ctr(&mut self, arguments: &[&str]) -> Result<Vec<String>> {
        ensure!(self.is_serving("containerd"), r"cannot dial \\.\pipe\containerd-containerd");
        let ["-n" | "--namespace", "k8s.io", command @ ..] = arguments else {
            bail!("the stand-in has only the namespace k8s.io")
        };
        let containers = &mut self.state.containers;
        match *command {
            ["images", "list" | "ls", "-q"] => return Ok(self.state.images.iter().cloned().collect()),
            ["containers", "list" | "ls", "-q"] => return Ok(containers.keys().cloned().collect()),
            ["tasks", "list" | "ls", "-q"] => {
                return Ok(containers.iter().filter(|(_, runs)| **runs).map(|(id, _)| id.clone()).collect());
            }
            ["tasks", "delete", "--force", id] => {
                *containers.get_mut(id).filter(|runs| **runs).context("no running task found")? = false;
            }
            ["containers", "delete", id] => {
                ensure!(!containers.get(id).context("container not found")?, "the container is not stopped");
                containers.remove(id);
            }
            ["images", "import", path] => {
                let names = image_names(File::open(self.drive.existing(path)?)?);
                self.state.images.extend(names.context("unrecognized image format")?);
            }
            ["images", "pull", image] | ["images", "pull", "--hosts-dir", _, image] => {
                let (registry, rest) = image.split_once('/').unwrap_or_default();
                let qualified =
                    (registry.contains(['.', ':']) || registry == "localhost") && rest.contains(':');
                ensure!(qualified, "cannot resolve {image:?}: it needs a registry and a tag or digest");
                self.state.images.insert(image.to_owned());
            }
            _ => bail!("the stand-in does not know {command:?}"),
        }
        self.folder.journal(format!("ctr {}", command.join(" ")));
        Ok(Vec::new())
    }
}

fn image_names(archive: File) -> Result<Vec<String>> {
    for entry in tar::Archive::new(archive).entries()? {
        let entry = entry?;
        if entry.path()?.ends_with("manifest.json") {
            let images: Vec<Value> = serde_json::from_reader(entry)?;
            let tags = images.iter().filter_map(|image| image["RepoTags"].as_array()).flatten();
            return Ok(tags.filter_map(Value::as_str).map(str::to_owned).collect());
        }
    }
    bail!("it has no manifest.json")
}
