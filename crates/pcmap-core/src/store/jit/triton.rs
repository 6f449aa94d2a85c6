//! What Triton records of a kernel in the `NAME.json` beside its cubin and PTX.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::binary::FunctionRef;
use crate::io::jit_caches::planted_part;
use crate::io::span::Span;
use crate::{TritonVariant, names};

/// Real ones take a kilobyte or two.
const MOST_BYTES: u64 = 1 << 20;

/// Triton does not mangle a kernel's name, so C++ code need not wait for its caches.
pub fn may_have_made(function: &FunctionRef) -> bool {
    let name = &function.summary.name;
    !name.starts_with("_Z") || names::demangle(name) == *name
}

fn metadata<T: DeserializeOwned>(beside: &Path) -> Option<T> {
    let path = Some(beside.with_extension("json")).filter(|path| planted_part(path).is_none())?;
    serde_json::from_slice(&Span::open(&path).ok()?.clamped(0, MOST_BYTES).bytes().ok()?).ok()
}

/// Those of these cubins, sorted, and each once.
pub fn variants<'a>(cubins: impl IntoIterator<Item = &'a Path>) -> Vec<TritonVariant> {
    cubins.into_iter().filter_map(metadata).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The options that Triton gave ptxas for this PTX. Before sm_90 its cubins record none.
pub(super) fn ptxas_options(ptx: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Options {
        enable_fp_fusion: bool,
        ptx_options: Option<String>,
    }
    let Options { enable_fp_fusion, ptx_options } = metadata(ptx)?;
    Some(format!("--fmad={enable_fp_fusion} {}", ptx_options.unwrap_or_default()))
}
