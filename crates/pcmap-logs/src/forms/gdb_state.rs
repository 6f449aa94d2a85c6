//! The lines in which cuda-gdb describes devices, launches and the focus, and the commands that it echoes.

use std::path::PathBuf;
use std::sync::LazyLock;

use pcmap_core::internal::{ArchExt, parse_hex};
use pcmap_core::{Arch, VirtualPc};

use super::form::{Form, FormSet, Match};
use crate::record::{Thread, Triple};

#[derive(Debug, PartialEq, Eq)]
pub enum State {
    /// A row of `info cuda devices`.
    Device(Device),
    /// A row of `info cuda kernels`, with cuda-gdb's number for the launch.
    Kernel(u32, Kernel),
    /// A frame of the kernel in focus.
    KernelFrame {
        name: String,
        grid_dim: Option<Triple>,
        block_dim: Option<Triple>,
    },
    Focus {
        thread: Thread,
        grid: Option<u64>,
        device: u32,
    },
    /// Starts the table of threads.
    ThreadTable,
    /// The rows of threads below are this kernel's.
    KernelHeading(u32),
    /// The rows of warps below are on this SM.
    SmHeading {
        device: u32,
        sm: Option<u32>,
    },
    NoThreads,
    /// Output is missing here: the pager or the user cut it, or a number is too large to be cuda-gdb's.
    Gap,
    /// In lower case, and without its scope: `illegal address`.
    Exception(String),
    /// SIGTRAP, which the host gets too.
    Trap,
    /// A relocated image in `maintenance info bfds`.
    ImageFile(PathBuf),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Device {
    pub id: u32,
    pub name: String,
    pub arch: Arch,
    pub sms: Option<u32>,
    pub warps_per_sm: Option<u32>,
    pub is_focus: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    pub device: u32,
    pub grid: Option<u64>,
    pub name: Option<String>,
    pub grid_dim: Option<Triple>,
    pub block_dim: Option<Triple>,
    /// How many SMs it runs on.
    pub sms: Option<u32>,
    pub is_pending: bool,
}

const FORMS: &[Form<State>] = &[
    Form(r"^Kernel (?<kernel>\d+) *$", |found| {
        Some(State::KernelHeading(found.decimal("kernel")?))
    }),
    Form(r"^Device (?<device>\d+) SM (?<sm>\d+) *$", |found| {
        Some(State::SmHeading { device: found.decimal("device")?, sm: found.decimal("sm") })
    }),
    Form(r"BlockIdx +ThreadIdx .*PC", |_| Some(State::ThreadTable)),
    Form(
        r"^Quit *$|^[\[(<]?(?:\.\.\.|\xe2\x80\xa6|snip)[^<>]*>? *$|^[\[(<]\d+ (?:more|similar|other|rows|lines)|--Quit|paging--q *$",
        |_| Some(State::Gap),
    ),
    Form(r"^No CUDA (?:threads|kernels|[Ww]arps)\.", |_| Some(State::NoThreads)),
    Form(
        r"^[* ]*(?<kernel>\d+) +(?:-|\d+) +(?<device>\d+) +(?<grid>\d+) +(?<status>[A-Za-z]+) +0x(?<sms>[0-9a-f]+) +(?<grid_dim>XYZ) +(?<block_dim>XYZ) +(?<call>.*)",
        kernel,
    ),
    Form(
        r"^[* ]*(?<id>\d+) +(?:[0-9a-f]+:[0-9a-f:.]+ +)?(?<name>.*?) +\S+ +sm_(?<arch>\d+)[af]? +(?<sms>\d+) +(?<warps>\d+) +32 ",
        device,
    ),
    Form(
        r"focus (?:set )?to CUDA kernel (?<kernel>\d+), grid (?<grid>\d+), .*?block (?<block>XYZ), thread (?<thread>XYZ), device (?<device>\d+)",
        focus,
    ),
    Form(
        r"^(?:#\d+ +)?(?:0x[0-9a-f]+ in )?(?<call>.+?)<<<(?<grid_dim>XYZ),(?<block_dim>XYZ)>>>",
        |found| {
            let (grid_dim, block_dim) = (found.triple("grid_dim"), found.triple("block_dim"));
            Some(State::KernelFrame {
                name: without_arguments(found.get("call")?),
                grid_dim,
                block_dim,
            })
        },
    ),
    Form(r"^CUDA Exception: *(?<name>.+?) *$", exception),
    Form(r"signal CUDA_EXCEPTION_\d+, (?<name>.+?)\.? *$", exception),
    Form(r"signal SIGTRAP, ", |_| Some(State::Trap)),
    Form(r"^\d+ +0x[0-9a-f]+ +(?<path>.*/cuda-dbg/.*?) *$", |found| {
        Some(State::ImageFile(found.get("path")?.into()))
    }),
];

impl State {
    /// `text` has no prompt.
    pub fn parse(text: &str) -> Option<Self> {
        static ALL: LazyLock<FormSet<State>> = LazyLock::new(|| FormSet::of(&[FORMS]));
        ALL.matches(text.trim_start()).next().map(|state| state.unwrap_or(Self::Gap))
    }
}

fn kernel(found: &Match<'_>) -> Option<State> {
    let digits = found.get("sms")?.chars().filter_map(|digit| digit.to_digit(16));
    let name = without_arguments(found.get("call")?);
    let kernel = Kernel {
        device: found.decimal("device")?,
        grid: found.decimal("grid"),
        is_pending: found.get("status")? != "Active",
        sms: Some(digits.map(u32::count_ones).sum()),
        grid_dim: found.triple("grid_dim"),
        block_dim: found.triple("block_dim"),
        name: Some(name).filter(|name| !name.is_empty() && name != "??"),
    };
    Some(State::Kernel(found.decimal("kernel")?, kernel))
}

fn device(found: &Match<'_>) -> Option<State> {
    Some(State::Device(Device {
        id: found.decimal("id")?,
        name: found.get("name")?.to_owned(),
        arch: Arch::new(found.decimal("arch")?, None),
        sms: found.decimal("sms"),
        warps_per_sm: found.decimal("warps"),
        is_focus: found.text.starts_with('*'),
    }))
}

fn focus(found: &Match<'_>) -> Option<State> {
    let (block, thread) = (found.triple("block")?, found.triple("thread")?);
    let thread = Thread { kernel: found.decimal("kernel")?, block, thread };
    Some(State::Focus { thread, grid: found.decimal("grid"), device: found.decimal("device")? })
}

fn exception(found: &Match<'_>) -> Option<State> {
    Some(State::Exception(exception_name(found.get("name")?)))
}

/// "illegal address", for cuda-gdb's "Warp Illegal Address".
pub fn exception_name(printed: &str) -> String {
    let name = printed.to_lowercase();
    let bare = ["warp ", "lane ", "device "].iter().find_map(|scope| name.strip_prefix(scope));
    bare.unwrap_or(&name).to_owned()
}

/// `relax(out=0x7f00, n=4)` without its arguments, which no symbol has.
fn without_arguments(call: &str) -> String {
    let call = call.trim();
    let mut depth = 0;
    let opens = |&(_, character): &(usize, char)| {
        depth += i64::from(character == ')') - i64::from(character == '(');
        depth == 0
    };
    let start = call.char_indices().rev().find(opens).filter(|found| found.1 == '(');
    call[..start.map_or(call.len(), |(at, _)| at)].to_owned()
}

/// What a command means for the output below it.
#[derive(Debug, Default, PartialEq, Eq)]
pub enum Command {
    /// `info symbol 0x…`.
    SymbolAt(VirtualPc),
    /// `info symbol` with an expression, such as `$pc`.
    SymbolOf(String),
    /// It picks out only some blocks or threads.
    Filtered,
    #[default]
    Other,
}

impl Command {
    /// A line with a prompt, or from `set trace-commands on`. The text after the prompt is returned
    /// too: piped commands are not echoed, so it may be output.
    pub fn parse(line: &str) -> Option<(Self, &str)> {
        let line = line.trim_start();
        let traced = || line.strip_prefix('+').filter(|rest| rest.starts_with("info "));
        let mut text = line.strip_prefix("(cuda-gdb)").or_else(traced)?.trim_start();
        while let Some(rest) = text.strip_prefix("(cuda-gdb)") {
            text = rest.trim_start();
        }
        let words = Vec::from_iter(text.split_whitespace().skip(3));
        let narrows = |pair: &[&str]| {
            ["block", "thread", "sm", "warp", "lane", "breakpoint"].contains(&pair[0])
                && !["any", "all"].contains(&pair[1])
        };
        let command = match text.rsplit_once("info symbol").map(|(_, operand)| operand.trim()) {
            Some(operand) => match operand.strip_prefix("0x").and_then(parse_hex) {
                Some(address) => Self::SymbolAt(VirtualPc(address)),
                None => Self::SymbolOf(operand.to_owned()),
            },
            None if words.windows(2).any(narrows) => Self::Filtered,
            None => Self::Other,
        };
        Some((command, text))
    }
}
