//! What goes back to gdb: text for its user, and an exit status for the script.

use pcmap_server::gdb::{Session, Slot};

/// `pcmap--receive` reads digits in this base, each offset by one or two times the base.
const BASE: u64 = 32;

#[derive(Debug)]
pub struct Reply {
    pub text: String,
    pub next: Next,
}

/// What the script is to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Done,
    SendMoreFacts,
    DefineHook,
    Evaluate,
    EvaluateAllButLast,
    SendFocus,
    SendImages,
    /// Ascending.
    Receive(Vec<u64>),
    /// Of the numbers that it is receiving.
    TakeDigit(usize),
}

impl Next {
    /// The script takes 1 to mean that pcmap is not on PATH, and 2 is a failure.
    pub fn status(self, session: &Session) -> anyhow::Result<u8> {
        Ok(match self {
            Self::Done => 0,
            Self::SendMoreFacts => 3,
            Self::DefineHook => 4,
            Self::Evaluate => 5,
            Self::EvaluateAllButLast => 6,
            Self::SendFocus => 7,
            Self::SendImages => 8,
            Self::Receive(numbers) => {
                session.write(Slot::Digits, &digits(&numbers))?;
                9
            }
            Self::TakeDigit(index) => session.read(Slot::Digits)?.get(index).copied().unwrap_or(0),
        })
    }
}

/// Each digit costs the script a process, so it gets the steps between the numbers.
fn digits(numbers: &[u64]) -> Vec<u8> {
    let steps = numbers.iter().zip([&0].into_iter().chain(numbers)).map(|(to, from)| to - from);
    let digits = |step: u64| {
        let digit = move |place| step / BASE.pow(place) % BASE + BASE * (1 + u64::from(place == 0));
        (0..=step.checked_ilog(BASE).unwrap_or(0)).rev().map(move |place| digit(place) as u8)
    };
    steps.flat_map(digits).collect()
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self { text, next: Next::Done }
    }
}

impl From<Next> for Reply {
    fn from(next: Next) -> Self {
        Self { text: String::new(), next }
    }
}
