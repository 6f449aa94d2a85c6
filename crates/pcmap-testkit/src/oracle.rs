//! What NVIDIA's tools print about a binary, parsed with none of pcmap's code.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::{Toolkit, stdout_of};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static INSTRUCTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s+/\*([0-9a-f]{4,})\*/\s+\{?\s*([@A-Z].*?)\s*(?:;|/\*|\s\}|$)"));

fn instruction(line: &str) -> Option<SassInstruction> {
    let found = INSTRUCTION.captures(line)?;
    let text = found[2].split_whitespace().collect::<Vec<_>>().join(" ");
    Some(SassInstruction { offset: u64::from_str_radix(&found[1], 16).ok()?, text })
}

#[derive(Clone, Debug)]
pub struct SassFunction {
    pub name: String,
    pub instructions: Vec<SassInstruction>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SassInstruction {
    pub offset: u64,
    /// With single spaces and no semicolon.
    pub text: String,
}

impl SassFunction {
    pub fn at(&self, offset: u64) -> Option<&SassInstruction> {
        self.instructions.iter().find(|instruction| instruction.offset == offset)
    }
}

impl SassInstruction {
    pub fn opcode(&self) -> &str {
        let mut words = self.text.split([' ', '.']);
        words.find(|word| !word.starts_with('@')).unwrap_or_default()
    }
}

/// Parses the output of `cuobjdump -sass`.
pub fn parse_sass(listing: &str) -> Vec<SassFunction> {
    let mut functions: Vec<SassFunction> = Vec::new();
    for line in listing.lines() {
        if let Some(name) = line.trim().strip_prefix("Function : ") {
            functions.push(SassFunction { name: name.to_owned(), instructions: Vec::new() });
        } else if let Some(function) = functions.last_mut() {
            function.instructions.extend(instruction(line));
        }
    }
    functions
}

pub fn sass(toolkit: &Toolkit, binary: &Path) -> Vec<SassFunction> {
    parse_sass(&stdout_of(toolkit.command("cuobjdump").arg("-sass").arg(binary)))
}

/// The `//## File` comments in force at an instruction.
#[derive(Clone, Debug, Default)]
pub struct Annotation {
    pub instruction: SassInstruction,
    /// Paths and lines, innermost first.
    pub frames: Vec<(String, u32)>,
    /// Whether they stand right before this instruction. If not, the callers may be stale.
    pub is_fresh: bool,
    /// Under a `$__internal_…` label.
    pub is_in_compiler_routine: bool,
    /// Under a `$kernel$__internal_…` label: a function of libdevice, which has PTX and no source.
    pub is_in_libdevice: bool,
}

/// By section name without `.text.`, and offset.
pub type Annotations = BTreeMap<String, BTreeMap<u64, Annotation>>;

/// Parses the output of `nvdisasm -c` with `-gi` for source lines, or `-gp` for PTX lines.
pub fn parse_annotations(listing: &str) -> Annotations {
    static SECTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^\s*\.section\s+\.text\.([^,]+),"));
    static FILE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^\s*//## File "([^"]*)", line (\d+)"#));
    let mut all = Annotations::new();
    let (mut name, mut current) = (String::new(), Annotation::default());
    for line in listing.lines() {
        if let Some(found) = SECTION.captures(line) {
            (name, current) = (found[1].to_owned(), Annotation::default());
        } else if let Some(found) = FILE.captures(line) {
            if !std::mem::replace(&mut current.is_fresh, true) {
                current.frames.clear();
            }
            current.frames.push((found[1].to_owned(), found[2].parse().expect("digits")));
        } else if let Some(label) = line.strip_prefix('$') {
            current.is_in_compiler_routine = label.starts_with("__internal_");
            current.is_in_libdevice = label.contains("$__internal_");
        } else if let Some(instruction) = instruction(line) {
            current.instruction = instruction;
            all.entry(name.clone())
                .or_default()
                .insert(current.instruction.offset, current.clone());
            current.is_fresh = false;
        }
    }
    all
}

pub fn annotations(toolkit: &Toolkit, cubin: &Path, flag: &str) -> Annotations {
    parse_annotations(&stdout_of(toolkit.command("nvdisasm").args(["-c", flag]).arg(cubin)))
}
