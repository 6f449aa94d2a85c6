//! The crate against NVIDIA's tools, PTX's meaning, and C++ that runs on the host.

mod effects;
mod tally;
mod text;
mod values;

use std::path::{Path, PathBuf};

use pcmap_sass::{Code, Layout, Sm};
use pcmap_testkit::{Toolkit, encoded, stdout_of};

/// Each toolkit, with the architectures that it builds for here.
fn targets() -> Vec<(Toolkit, &'static str)> {
    let archs = |toolkit: &Toolkit| match toolkit.release {
        (12, ..8) => ["sm_70", "sm_80"],
        (12, _) => ["sm_75", "sm_90a"],
        _ => ["sm_100a", "sm_120a"],
    };
    let with_archs = |toolkit: Toolkit| archs(&toolkit).map(|arch| (toolkit.clone(), arch));
    Toolkit::all().into_iter().flat_map(with_archs).collect()
}

fn build(toolkit: &Toolkit, source: &str, arch: &str, more: &[&str]) -> PathBuf {
    let arch = format!("-arch={arch}");
    toolkit.build(&[source], &[&["-cubin", "-std=c++17", "-w", &arch], more].concat(), "k.cubin")
}

fn listing(toolkit: &Toolkit, cubin: &Path) -> String {
    stdout_of(toolkit.command("cuobjdump").arg("-sass").arg(cubin))
}

/// Each kernel's name and code, from the encodings in cuobjdump's listing.
fn kernels(listing: &str, arch: &str) -> Vec<(String, Code)> {
    let sm = Sm(arch.trim_matches(|character: char| !character.is_ascii_digit()).parse().unwrap());
    let kernel = |text: &str| {
        let bytes: Vec<u8> = encoded::rows(text).flat_map(|row| row.word.to_le_bytes()).collect();
        (text.lines().next().unwrap().to_owned(), Code::new(sm, &bytes, &Layout::default()))
    };
    listing.split("Function : ").skip(1).map(kernel).collect()
}
