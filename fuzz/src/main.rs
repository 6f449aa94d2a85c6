//! Runs the target that `PCMAP_FUZZ_TARGET` names under libFuzzer. Start it with `fuzz/run`.
#![no_main]

use std::sync::LazyLock;

use pcmap_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("PCMAP_FUZZ_TARGET").unwrap_or_default();
    Target::named(&name).unwrap_or_else(|| {
        println!("{}", TARGETS.map(|target| target.name).join(" "));
        std::process::exit(2)
    })
});

fn write_seeds() {
    for (index, seed) in (TARGET.seeds)().into_iter().enumerate() {
        let path = format!("corpus/{}/seed-{index}", TARGET.name);
        std::fs::write(path, seed).expect("fuzz/run makes the folder");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.run)(input);
});
