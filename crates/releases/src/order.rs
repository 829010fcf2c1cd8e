//! Lays a release's objects out in stages. The chains of one stage run side by side. No I/O happens here.

use std::ops::Range;

use crate::selection::{Role, Step};

/// How a release is gone through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Nothing has ever been completed. Levels are ignored, and workloads are not waited for.
    Install,
    /// Level by level, waiting for each workload.
    Update,
}

#[derive(Debug, Default)]
pub(crate) struct Route {
    pub(crate) steps: Vec<Step>,
    /// The chains of each stage, as ranges of `steps`.
    pub(crate) stages: Vec<Vec<Range<usize>>>,
}

/// The run level and component of a file that is named `0000_<level>_<component>_<rest>`.
pub(crate) fn place(file: &str) -> Option<(&str, &str)> {
    let (level, rest) = file.strip_prefix("0000_")?.split_once('_')?;
    let (component, _) = rest.split_once('_')?;
    (!level.is_empty() && level.chars().all(|c| c.is_ascii_digit()) && is_component(component))
        .then_some((level, component))
}

pub(crate) fn is_component(name: &str) -> bool {
    name.split('-').all(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric()))
}

impl Route {
    pub(crate) fn new(steps: &[Step], mode: Mode) -> Self {
        let shares_stage = |a: &Step, b: &Step| match (place(&a.manifest.origin), place(&b.manifest.origin)) {
            _ if a.is_job() || b.is_job() => false,
            (Some((first, _)), Some((second, _))) => mode == Mode::Install || first == second,
            (first, second) => first == second,
        };
        let mut route = Self::default();
        for stage in steps.chunk_by(shares_stage) {
            let chains = stage.chunk_by(|a, b| place(&a.manifest.origin) == place(&b.manifest.origin));
            let chains = chains.map(|chain| route.add(chain)).collect();
            route.stages.push(chains);
        }
        route
    }

    fn add(&mut self, chain: &[Step]) -> Range<usize> {
        let start = self.steps.len();
        let gates = chain.iter().filter(|step| step.role == Role::Gate);
        self.steps.extend(gates.map(|gate| Step { role: Role::Announce, ..gate.clone() }));
        self.steps.extend_from_slice(chain);
        start..self.steps.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        selection::{Context, select},
        testing::{config_map, object, payload},
    };

    fn layout(mode: Mode) -> String {
        let manifests = [
            ("0000_10_a_1.yaml", config_map("a1", "")),
            ("0000_10_a_2.yaml", object("config.openshift.io/v1", "ClusterOperator", "", "co", "")),
            ("0000_10_b-c_1.yaml", config_map("b", "")),
            ("0000_20_a_1.yaml", config_map("c", "")),
            ("0000_20_a_2.yaml", object("batch/v1", "Job", "ns", "job", "")),
            ("0000_20_a_3.yaml", config_map("d", "")),
            ("x.yaml", config_map("x", "")),
            ("z.yaml", config_map("z", "")),
        ];
        let route =
            Route::new(&select(&payload("1.0.0", &manifests), &Context::plain("p", "Default")).steps, mode);
        let chain = |chain: &Range<usize>| {
            Vec::from_iter(route.steps[chain.clone()].iter().map(|step| &*step.manifest.id.name)).join(",")
        };
        Vec::from_iter(route.stages.iter().map(|stage| Vec::from_iter(stage.iter().map(chain)).join(" ")))
            .join(" | ")
    }

    #[test]
    fn an_update_goes_by_level_an_install_does_not_and_a_job_stands_alone_in_both() {
        assert_eq!(layout(Mode::Update), "co,a1,co b | c | job | d | x,z");
        assert_eq!(layout(Mode::Install), "co,a1,co b c | job | d | x,z");
    }
}
