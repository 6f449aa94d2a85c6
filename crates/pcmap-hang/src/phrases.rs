//! The pieces of English that findings, changes and notes are made of.

use std::fmt::{self, Display};

use pcmap_core::Location;
use pcmap_core::internal::FrameExt;
use pcmap_core::internal::names::plain_name;

use crate::report::{
    ArgumentOffset, Awaits, Certainty, Comparison, Finding, Kind, MemorySpace, Needs, Site, Stage,
    Wait,
};

/// What a front end calls the settings that advice speaks of.
#[derive(Clone, Copy, Debug, Default)]
pub struct FlagNames {
    /// Gives earlier snapshots to compare with.
    pub since: &'static str,
    /// Gives the number of ranks.
    pub expect: &'static str,
    /// [`Options::with`](pcmap_core::Options::with).
    pub with: &'static str,
    /// This and the rest are the fields of a [`Query`](pcmap_core::Query).
    pub kernel: &'static str,
    pub base: &'static str,
    pub arch: &'static str,
    pub image: &'static str,
}

/// "1 block", or "2 blocks".
pub fn plural<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == N::from(1) { "" } else { "s" })
}

/// The form of a verb that goes with a number.
pub fn agree(number: u64, one: &'static str, many: &'static str) -> &'static str {
    if number == 1 { one } else { many }
}

/// "a, b and c".
pub fn listed(items: impl Iterator<Item = String>, conjunction: &str) -> String {
    match &Vec::from_iter(items)[..] {
        [first @ .., last] if !first.is_empty() => {
            format!("{} {conjunction} {last}", first.join(", "))
        }
        few => few.concat(),
    }
}

pub fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

/// A word of 32 bits that has wrapped round reads best as a negative number.
pub fn signed(value: u64) -> i64 {
    u32::try_from(value).map_or(value.cast_signed(), |it| it.cast_signed().into())
}

/// Counters read best in decimal, and everything else in hex. One just below 0 may be signed.
pub fn number(value: u64) -> String {
    match signed(value) {
        0..0x100_0000 => value.to_string(),
        signed @ -0xffff..0 => format!("{value:#x} ({signed})"),
        _ => format!("{value:#x}"),
    }
}

/// "at least 8".
impl Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let test = match self.test {
            Comparison::Eq => "",
            Comparison::Ne => "anything but ",
            Comparison::Lt => "less than ",
            Comparison::Le => "at most ",
            Comparison::Gt => "more than ",
            Comparison::Ge => "at least ",
        };
        write!(f, "{test}{}", number(self.value.0))
    }
}

/// "stage 2 of 4".
impl Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stage {}", self.index)?;
        self.of.map_or(Ok(()), |count| write!(f, " of {count}"))
    }
}

/// "0x40 past argument 1", or "the pointer at +16 in argument 0".
impl Display for ArgumentOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = self.offset.filter(|offset| offset.0 != 0);
        match (self.member, offset) {
            (None, None) => write!(f, "argument {}", self.index),
            (None, Some(offset)) => write!(f, "{offset} past argument {}", self.index),
            (Some(member), _) => {
                offset.map_or(Ok(()), |offset| write!(f, "{offset} past "))?;
                write!(f, "the pointer at +{} in argument {}", member.0, self.index)
            }
        }
    }
}

/// `spin.cu:12`, or else `relax+0x9e0`.
pub fn position(location: &Location) -> String {
    let line = location.source.as_ref().and_then(|it| Some(it.lead_frame()?.position(it.basis)));
    line.unwrap_or_else(|| format!("{}+{}", plain_name(&location.kernel), location.offset))
}

pub fn capitalized(mut text: String) -> String {
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

/// A finding's sentences.
pub struct Sentences {
    pub text: String,
    pub evidence: Vec<String>,
    pub fix: Option<String>,
}

impl Sentences {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), evidence: Vec::new(), fix: None }
    }

    pub fn evidence(mut self, lines: impl IntoIterator<Item: Into<String>>) -> Self {
        self.evidence.extend(lines.into_iter().map(Into::into));
        self
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// With no labels and no sites yet.
    pub fn into_finding(self, kind: Kind, certainty: Certainty) -> Finding {
        let Self { text, evidence, fix } = self;
        Finding { kind, certainty, text, evidence, fix, labels: Vec::new(), sites: Vec::new() }
    }
}

impl Site {
    /// What its threads wait on, as in "a poll of `arrived`".
    pub fn waiting_on(&self) -> String {
        let Some(awaits) = self.awaits.as_ref().filter(|awaits| awaits.address_varies) else {
            return self.wait.phrase(self.awaits.as_ref());
        };
        let within = match (&awaits.symbol, awaits.argument) {
            (Some(symbol), _) => {
                format!(" in `{}`", symbol.split(['+', '-']).next().unwrap_or(symbol))
            }
            (_, Some(argument)) => {
                format!(" behind {}", ArgumentOffset { offset: None, ..argument })
            }
            _ => String::new(),
        };
        match self.wait {
            Wait::Mbarrier => "several mbarriers".into(),
            Wait::Lock => format!("several locks{within}"),
            _ => format!("a poll of several words{within}"),
        }
    }
}

impl Wait {
    pub fn phrase(self, awaits: Option<&Awaits>) -> String {
        let unknown = Awaits::default();
        let awaits = awaits.unwrap_or(&unknown);
        let named = |with: &str, without: &str| {
            awaits.memory().map_or(without.to_owned(), |memory| format!("{with} {memory}"))
        };
        match self {
            Self::Fault => format!("a fault: {}", awaits.exception.as_deref().unwrap_or("unknown")),
            Self::Lock => named("the lock at", "a lock"),
            Self::Poll if awaits.space == Some(MemorySpace::Shared) => {
                named("a poll of", "a poll of shared memory")
            }
            Self::Poll => named("a poll of", "a poll"),
            Self::Mbarrier => named("the mbarrier at", "an mbarrier"),
            Self::RegisterPool => {
                awaits.registers.map_or("registers".into(), |count| format!("{count} registers"))
            }
            Self::TensorMemory => "tensor memory".into(),
            Self::DependentLaunch => "the grid before".into(),
            Self::Loop => "a loop".into(),
            Self::WarpSync => "the rest of their warp".into(),
            Self::Barrier => match (awaits.barrier, awaits.count) {
                (Some(id), Some(count)) => format!("barrier {id}, for {count}"),
                (Some(id), None) => format!("barrier {id}"),
                (None, _) => "a barrier".into(),
            },
            Self::ClusterBarrier => "the cluster's barrier".into(),
            Self::None => "nothing".into(),
            Self::Unknown => "unknown".into(),
        }
    }
}

impl Awaits {
    /// The variable, or else the address.
    pub fn memory(&self) -> Option<String> {
        let space = if self.space == Some(MemorySpace::Shared) { "shared " } else { "" };
        let name = self.symbol.as_ref().map(|symbol| format!("`{symbol}`"));
        let place = name.or_else(|| Some(format!("{space}{}", self.address?)));
        let place = place.or_else(|| self.argument.map(|argument| argument.to_string()))?;
        Some(place + &self.stage.map_or(String::new(), |stage| format!(" ({stage})")))
    }
}
