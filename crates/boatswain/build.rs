//! Has the linker keep a long-lived process small, chiefly by putting side by side the code that it runs.
//!
//! Linux maps 64 KiB around each page of a program that is touched. An idle controller runs an eighth of the code, but
//! strewn as the compiler leaves it, that keeps three quarters resident. `make hot-code` writes the list.

use std::{env, fmt::Write, fs, io, path::Path, process::Command};

const HOT_CODE: &str = "hot-code.txt";
const READS_PACKED_RELOCATIONS: (u32, u32) = (2, 36);

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={HOT_CODE}");
    let setting = |name| env::var(name).unwrap_or_default();
    // mold and gold cannot read such a script.
    let has_usual_linker =
        setting("RUSTC_LINKER").is_empty() && !setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if setting("PROFILE") == "release" && setting("TARGET") == "x86_64-unknown-linux-gnu" && has_usual_linker
    {
        let script = Path::new(&setting("OUT_DIR")).join("hot-code.ld");
        fs::write(&script, linker_script(&fs::read_to_string(HOT_CODE)?))?;
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
        // The loader reads every relocation, and they stay resident: 1 MiB of them unless they are packed.
        if setting("HOST") == setting("TARGET")
            && glibc_version().is_some_and(|it| it >= READS_PACKED_RELOCATIONS)
        {
            println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        }
    }
    Ok(())
}

fn glibc_version() -> Option<(u32, u32)> {
    let said =
        String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = said.trim().strip_prefix("glibc ")?.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// Each paragraph of `list` becomes one stretch of code. A name that no longer exists does no harm.
fn linker_script(list: &str) -> String {
    let mut script = String::from("SECTIONS { .text.hot : {\n");
    for paragraph in list.split("\n\n") {
        script += "*(\n";
        for prefix in paragraph.lines().filter(|line| !line.starts_with('#')) {
            let _ = writeln!(script, ".text.{prefix}* .text.unlikely.{prefix}*");
        }
        script += ")\n";
    }
    script + "} } INSERT BEFORE .text;\n"
}
