//! The answer to "where is this PC?". Its fields are the JSON format of `docs/json.md`.

use pcmap_sass::waits::Loop;
use serde::{Deserialize, Serialize};

use crate::{Arch, Note, Offset, VirtualPc, headers};

/// One instruction, and all that is known of where it came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Location {
    /// The cubin that holds the instruction.
    pub image: ImageRef,
    /// The name that cuobjdump prints after `Function :`.
    pub kernel: String,
    /// The innermost symbol. It differs from `kernel` inside a callee that was not inlined.
    pub function: String,
    /// cuobjdump's offset under `kernel`.
    pub offset: Offset,
    /// The address in the process, where the load address is known.
    pub address: Option<VirtualPc>,
    /// The instruction.
    pub sass: Sass,
    /// The PTX statement that it came from.
    pub ptx: Option<PtxLine>,
    /// The source lines that it came from.
    pub source: Option<Source>,
    /// The innermost loop that it is in. In JSON it is `loop`.
    #[serde(default, rename = "loop")]
    pub in_loop: Option<Loop>,
    /// The configurations for which Triton made this code. Several can give the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triton_variants: Vec<TritonVariant>,
    /// Why something is missing or in doubt.
    pub notes: Vec<Note>,
    /// The instructions around it, itself included, if they were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub context: Vec<ContextRow>,
}

/// Names a cubin or PTX text within a binary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ImageRef {
    /// From the content, so it is the same on every machine and at every load address.
    pub id: String,
    /// As `cuobjdump -lelf` names it. Not unique.
    pub name: String,
    /// What it was compiled for.
    pub arch: Arch,
    /// The file that holds it: the binary, or one in its folder. `None` in the report on a dump.
    #[serde(default)]
    pub file: Option<String>,
}

impl ImageRef {
    /// Until a resolver gives it out, `file` is the path within a folder, which the cache can keep.
    pub(crate) fn of_content(
        content: &[u8],
        name: String,
        arch: Arch,
        file: Option<String>,
    ) -> Self {
        let id = format!("{:012x}", xxhash_rust::xxh3::xxh3_64(content) >> 16);
        Self { id, name, arch, file }
    }
}

/// One configuration of a Triton kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TritonVariant {
    /// Warps in a block.
    pub num_warps: u32,
    /// The depth of its software pipeline.
    pub num_stages: u32,
}

/// A machine instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sass {
    /// The mnemonic, without modifiers.
    pub opcode: Option<String>,
    /// The whole instruction as cuobjdump prints it. Before sm_70, or for a word that pcmap does
    /// not know, it takes an nvdisasm.
    pub text: Option<String>,
    /// The predicate that guards it, such as `@!P0`.
    pub guard: Option<String>,
    /// Where it branches to.
    pub target: Option<Offset>,
}

/// What an answer rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Basis {
    /// The binary's own tables.
    LineTable,
    /// The tables of another build whose code bytes are verified equal.
    IdenticalTwin,
    /// Alignment with a build whose code differs.
    AlignedSass,
    /// Alignment with PTX and its `.loc` lines.
    AlignedPtx,
    /// The code around the instruction, where the table is unreliable.
    Inferred,
}

impl Basis {
    /// Whether the line follows from what the compiler recorded for these very bytes.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::LineTable | Self::IdenticalTwin)
    }
}

/// A line of PTX.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PtxLine {
    /// What the line rests on.
    pub basis: Basis,
    /// The text that `line` counts in. Builds number their PTX differently.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// The statement.
    pub text: Option<String>,
}

/// The source position of an instruction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// What the frames rest on.
    pub basis: Basis,
    /// The chance that the user's line is right: 1 for an exact basis.
    pub confidence: f64,
    /// The innermost frame outside toolkit and library headers.
    pub user_frame: Option<usize>,
    /// The inline chain, innermost first.
    pub frames: Vec<Frame>,
    /// The chain in the compiler's table, where pcmap has corrected it. Other tools print this one.
    #[serde(default)]
    pub recorded: Option<Vec<Frame>>,
    /// Other chains that may be the right one, best first.
    pub alternatives: Vec<Alternative>,
    /// The build or PTX that the lines came from, unless it is the binary itself.
    pub origin: Option<String>,
}

impl Source {
    /// The index of the frame to lead with: the user's, or where all are a library's, the innermost
    /// that is more than a thin wrapper.
    pub fn lead(&self) -> usize {
        headers::lead_frame(self.user_frame, self.frames.iter().map(|frame| &*frame.file))
    }

    /// The frame at [`Self::lead`].
    pub fn lead_frame(&self) -> Option<&Frame> {
        self.frames.get(self.lead())
    }

    /// The user's frame, or else the innermost. `confidence` is about its line.
    pub fn main_frame(&self) -> Option<&Frame> {
        self.frames.get(self.user_frame.unwrap_or(0))
    }
}

/// One step of an inline chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    /// The path as it was at build time, after any source map.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// Demangled. `None` where the table has no name, or one known to be wrong.
    pub function: Option<String>,
    /// The line's text, where the file is at hand as it was built.
    pub text: Option<String>,
    /// Given instead of `text` if the file may have been edited since the build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unverified_text: Option<String>,
}

impl Frame {
    /// The last part of the path.
    pub fn file_name(&self) -> &str {
        self.file.rsplit(['/', '\\']).next().unwrap_or(&self.file)
    }

    /// `spin.cu:12`, or `~spin.cu:12` if it is approximate.
    pub(crate) fn position(&self, basis: Basis) -> String {
        format!("{}{}:{}", if basis.is_exact() { "" } else { "~" }, self.file_name(), self.line)
    }
}

/// A less likely answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alternative {
    /// The chance that this one is right.
    pub confidence: f64,
    /// Its inline chain, innermost first.
    pub frames: Vec<Frame>,
    /// The innermost frame outside toolkit and library headers.
    pub user_frame: Option<usize>,
}

impl Alternative {
    /// As [`Source::lead_frame`].
    pub fn lead_frame(&self) -> Option<&Frame> {
        let files = self.frames.iter().map(|frame| &*frame.file);
        self.frames.get(headers::lead_frame(self.user_frame, files))
    }

    /// The user's frame, or else the innermost. `confidence` is about its line.
    pub fn main_frame(&self) -> Option<&Frame> {
        self.frames.get(self.user_frame.unwrap_or(0))
    }
}

/// An instruction near the one asked about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContextRow {
    /// cuobjdump's offset.
    pub offset: Offset,
    /// The instruction.
    pub sass: Sass,
    /// Its PTX statement.
    pub ptx: Option<PtxLine>,
    /// Its innermost frame in the user's own code, or else its [lead](Source::lead).
    pub frame: Option<Frame>,
    /// What that frame rests on.
    pub basis: Option<Basis>,
}
