//! What is known of how some code was built, for the advice on building it again with lines.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The compiler that made some code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Producer {
    Nvcc,
    Clang,
    Triton,
    /// Or another of NVIDIA's libraries that compile in the running program.
    Nvrtc,
}

/// The CUDA release that built some code, if it is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release(pub Option<(u32, u32)>);

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some((major, minor)) => write!(f, "CUDA {major}.{minor}"),
            None => f.write_str("its toolkit"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// `None` if nothing tells.
    pub producer: Option<Producer>,
    pub release: Release,
    /// The source file: its path if it was found, and else the name that the binary records.
    pub source: Option<String>,
    /// Of no use for code that was made at run time.
    pub rebuild: Rebuild,
}

/// A value for [`Options::rebuild`](crate::Options::rebuild).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rebuild {
    /// The build that lies near the binary.
    Project(String),
    /// A compiler's command, with the flags that the binary records.
    Command(String),
    /// The same, for a source that was not found.
    Pattern(String),
}

impl Provenance {
    pub fn is_made_at_run_time(&self) -> bool {
        matches!(self.producer, Some(Producer::Triton | Producer::Nvrtc))
    }

    pub fn may_be_of_nvcc(&self) -> bool {
        self.producer.is_none_or(|producer| producer == Producer::Nvcc)
    }

    /// The advice for code that was made at run time. `with` names the setting for other builds.
    pub fn how_to_run_with_lines(&self, with: &str) -> String {
        match self.producer {
            Some(Producer::Triton) => format!(
                "Triton compiled it with its lines turned off. For exact lines, run the program \
                 again after\n  unset TRITON_DISABLE_LINE_INFO\nwhich leaves the code as it is. If \
                 that run's Triton cache is not found by itself, give it to {with}"
            ),
            _ => format!(
                "NVRTC or a library like it compiled it at run time, so it has no nvcc command. For \
                 exact lines, add -lineinfo to the options of nvrtcCompileProgram, or of what made \
                 its PTX, and run the program again. That leaves the code as it is, so {with} \
                 takes the new cubin too"
            ),
        }
    }
}
