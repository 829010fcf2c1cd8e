//! Gives libFuzzer the target that `BOATSWAIN_FUZZ` names, and first writes its seeds to the folder of that name.
#![no_main]
#![expect(clippy::expect_used, reason = "a fuzzer that is not set up must not seem to pass")]

use std::sync::LazyLock;

use boatswain_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("BOATSWAIN_FUZZ").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("BOATSWAIN_FUZZ names no target")
});

libfuzzer_sys::fuzz_target!(
    init: for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        std::fs::write(format!("{}/seed-{number}", TARGET.name), seed).expect("cannot write a seed");
    },
    |input: &[u8]| (TARGET.run)(input)
);
