//! Fuzz targets for the parsers that we wrote. Each panics if its parser does, or breaks a promise.
//!
//! `make fuzz` runs them under libFuzzer. An input that fails goes in `finds/TARGET/`, where the test replays it.
#![expect(clippy::indexing_slicing, clippy::unwrap_used, reason = "a target reports trouble by panicking")]

mod archives;
mod seeds;
mod targets;

/// One parser, or a family of them.
pub struct Target {
    /// What `make fuzz` calls it.
    pub name: &'static str,
    /// Tries one input.
    pub run: fn(&[u8]),
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub const TARGETS: [Target; 10] = [
    Target { name: "listings", run: targets::listing, seeds: seeds::listings },
    Target { name: "logs", run: targets::log, seeds: seeds::logs },
    Target { name: "dumps", run: targets::dump, seeds: seeds::dumps },
    Target { name: "manifests", run: targets::manifests, seeds: seeds::manifests },
    Target { name: "entries", run: targets::entries, seeds: seeds::entries },
    Target { name: "ranges", run: targets::range, seeds: seeds::ranges },
    Target { name: "catalogs", run: targets::catalog, seeds: seeds::catalogs },
    Target { name: "archives", run: archives::run, seeds: archives::seeds },
    Target { name: "requests", run: targets::request, seeds: seeds::requests },
    Target { name: "packets", run: targets::packet, seeds: seeds::packets },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_passes_its_seeds_and_all_that_was_ever_found() {
        for target in TARGETS {
            let seeds = (target.seeds)();
            assert!(!seeds.is_empty(), "{} has no seeds", target.name);
            for input in seeds.iter().chain(&seeds::files(&format!("crates/fuzz/finds/{}", target.name), ""))
            {
                println!("{}: {}", target.name, input[..input.len().min(200)].escape_ascii());
                (target.run)(input);
            }
        }
    }

    #[test]
    fn the_script_runs_every_target() {
        let names = TARGETS.map(|target| target.name).join(" ");
        assert!(include_str!("../../../scripts/fuzz.sh").contains(&names), "{names}");
    }
}
