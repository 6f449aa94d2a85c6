//! Where instructions really came from, without the source line table: nvdisasm names each one's
//! PTX line, and the `.loc` lines of the PTX give its chain.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use regex::Regex;

use crate::oracle::{self, SassInstruction};
use crate::{Toolkit, stdout_of};

/// Paths and lines, innermost first.
pub type Chain = Vec<(String, u32)>;

#[derive(Clone, Debug)]
pub struct Truth {
    pub instruction: SassInstruction,
    pub ptx_line: u32,
    /// Several if the `.loc` names a call site that several copies of its function have.
    pub chains: Vec<Chain>,
}

impl Truth {
    pub fn is_mbarrier_wait(&self) -> bool {
        self.instruction.text.contains("SYNCS.PHASECHK")
    }

    pub fn is_wait_or_access(&self) -> bool {
        is_wait_or_access(self.instruction.opcode())
    }
}

pub fn is_wait_or_access(opcode: &str) -> bool {
    const KINDS: [&str; 14] = [
        "BAR",
        "UCGABAR",
        "USETMAXREG",
        "NANOSLEEP",
        "SYNCS",
        "LD",
        "ST",
        "ATOM",
        "RED",
        "UTMA",
        "UBLK",
        "UTCBAR",
        "UTCCP",
        "ACQBULK",
    ];
    KINDS.iter().any(|kind| opcode.starts_with(kind)) && !["LDC", "LDCU", "REDUX"].contains(&opcode)
}

/// By kernel and offset.
pub type Truths = BTreeMap<String, BTreeMap<u64, Truth>>;

/// It lacks the instructions that came from no statement, or no line.
pub fn of(toolkit: &Toolkit, cubin: &Path, ptx: &Path) -> Truths {
    let text = std::fs::read_to_string(ptx).expect("the PTX is there");
    let lines: Vec<&str> = text.lines().collect();
    let chains = chains_by_line(&lines);
    let holds = |line: u32, word: &str| lines[line as usize - 1].contains(word);
    let is_wait = |line: u32| holds(line, "_wait");
    let listing = stdout_of(toolkit.command("nvdisasm").args(["-c", "-gp"]).arg(cubin));
    let mut all = BTreeMap::new();
    for (kernel, annotations) in oracle::parse_annotations(&listing) {
        let mut truths = BTreeMap::new();
        // The predicate of a first try whose branch is yet to come, and its wait.
        let mut tried: Option<(String, u32)> = None;
        for (offset, annotation) in annotations {
            let (instruction, Some(&(_, mut ptx_line))) =
                (annotation.instruction, annotation.frames.first())
            else {
                continue;
            };
            let words: Vec<&str> = instruction.text.split([' ', ',']).collect();
            // ptxas gives a try that it peels off a loop the line of the statement before.
            // For two blocks, it also makes waits of its own out of `tcgen05.alloc`.
            let has_own = is_wait(ptx_line) || holds(ptx_line, "alloc.cta_group::2");
            if instruction.text.contains("SYNCS.PHASECHK") && !has_own {
                ptx_line = (ptx_line..).find(|&line| is_wait(line)).expect("a wait follows");
                tried = Some((words[1].to_owned(), ptx_line));
            } else if instruction.opcode() == "BRA"
                && let Some((_, wait)) = tried.take().filter(|(it, _)| words[0].ends_with(it))
            {
                ptx_line = wait;
            }
            let has_no_statement = ["YIELD", "BSSY", "NOP"].contains(&instruction.opcode())
                || lines[ptx_line as usize - 1].trim() == "{"
                || annotation.is_in_compiler_routine;
            let chains = chains[ptx_line as usize - 1].clone();
            if !has_no_statement && chains.first().is_some_and(|chain| chain[0].1 != 0) {
                truths.insert(offset, Truth { instruction, ptx_line, chains });
            }
        }
        all.insert(kernel, truths);
    }
    all
}

/// For each line of PTX, every chain that the `.loc` in force can mean.
fn chains_by_line(lines: &[&str]) -> Vec<Vec<Chain>> {
    let pattern = |text| Regex::new(text).expect("a valid pattern");
    let file = pattern(r#"^\s*\.file\s+(\d+)\s+"([^"]*)""#);
    let loc = pattern(
        r"^\s*\.loc\s+((\d+) (\d+) \d+)(?:, function_name ([^,]+), inlined_at (\d+ \d+ \d+))?",
    );
    let files: HashMap<String, String> = (lines.iter().filter_map(|line| file.captures(line)))
        .map(|found| (found[1].to_owned(), found[2].to_owned()))
        .collect();
    let mut latest_at: HashMap<String, Vec<Chain>> = HashMap::new();
    // By call site and callee.
    let mut copies: HashMap<(String, String), Vec<Chain>> = HashMap::new();
    let (mut current, mut line_before, mut is_in_asm) = (Vec::new(), String::new(), false);
    let mut with_line = String::new();
    let chains_of = |line: &&str| {
        is_in_asm =
            line.contains("// begin inline asm") || is_in_asm && !line.contains("// end inline");
        if line.contains(".entry") || line.contains(".func") {
            (current, latest_at, copies) = Default::default();
        }
        let place = std::mem::take(&mut line_before);
        // Inside an `asm`, they count the lines of its text.
        let Some(found) = loc.captures(line).filter(|_| !is_in_asm) else { return current.clone() };
        let callers = match (found.get(5), found.get(4)) {
            (Some(site), Some(callee)) => {
                let latest = latest_at[site.as_str()].clone();
                let is_unused = copies.iter().all(|((other, _), known)| {
                    other != site.as_str() || !known.iter().any(|it| latest.contains(it))
                });
                let known =
                    copies.entry((site.as_str().into(), callee.as_str().into())).or_default();
                // A site with a statement of its own is not printed again for its call.
                if place == site.as_str()
                    || known.is_empty()
                    || is_unused && with_line == site.as_str()
                {
                    known.retain(|chain| !latest.contains(chain));
                    known.extend(latest.clone());
                    latest
                } else {
                    known.extend(latest.into_iter().filter(|_| is_unused));
                    known.clone()
                }
            }
            // Where LLVM comes back to a line from line 0, it leaves the callers out.
            _ if current.first().is_some_and(|it: &Chain| it[0].1 == 0)
                && with_line == found[1] =>
            {
                latest_at[&with_line].iter().map(|chain| chain[1..].to_vec()).collect()
            }
            _ => vec![Vec::new()],
        };
        let own = [(files[&found[2]].clone(), found[3].parse().expect("digits"))];
        current = callers.iter().map(|callers| [&own[..], callers].concat()).collect();
        line_before = found[1].to_owned();
        if own[0].1 != 0 {
            with_line.clone_from(&line_before);
        }
        latest_at.insert(line_before.clone(), current.clone());
        current.clone()
    };
    lines.iter().map(chains_of).collect()
}
