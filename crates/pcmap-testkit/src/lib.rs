//! Fixtures and oracles for pcmap's tests.
//!
//! It depends on none of pcmap's crates, so that it can't share their mistakes.

pub mod agreement;
mod baseline;
pub mod dump;
pub mod encoded;
pub mod hang;
mod library;
pub mod machine;
pub mod oracle;
mod sandbox;
pub mod toolkit;
pub mod truth;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use library::{Library, cutlass_gemm_ptx, kernel_compilers};
pub use sandbox::{Run, Sandbox};
pub use toolkit::Toolkit;

/// A path in the repository.
pub fn repo(relative: &str) -> PathBuf {
    let crate_folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    crate_folder.ancestors().nth(2).expect("the crate is in crates/").join(relative)
}

/// A committed file under `tests/fixtures`.
pub fn fixture(name: &str) -> PathBuf {
    repo("tests/fixtures").join(name)
}

/// `text` as PowerShell's `>` saves it, after a byte-order mark. `order` is `u16::to_le_bytes` or its twin.
pub fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(order).collect()
}

/// Runs a command that must succeed, and returns what it printed.
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {stderr}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
