//! What to say when no cause was found.

use super::Inquiry;
use super::stall::State;
use super::words::count;
use crate::report::{Certainty, Finding, Kind, Role, Wait};

impl Inquiry<'_> {
    pub(super) fn verdict(&mut self, roles: &[Role]) {
        if !self.findings.is_empty() {
            return;
        }
        let scene = self.scene;
        let with =
            |state| Vec::from_iter((0..roles.len()).filter(|&b| self.stall.states[b] == state));
        let (working, spinning) = (with(State::Working), with(State::Spinning));
        let unknown = with(State::Unknown);
        let finding = if roles.is_empty() && scene.snapshot.is_complete {
            Finding::new(Kind::NoHangEvident, Certainty::Likely, "No kernel is running on the GPU.")
                .with_fix("If the job hangs, it does so on the host: look at its threads with gdb or py-spy.")
        } else if !scene.snapshot.is_complete || working.is_empty() && !unknown.is_empty() {
            let text = match self.threads(&unknown) {
                0 => "The snapshot is not complete enough to name a cause.".to_owned(),
                threads => format!(
                    "No cause can be named without knowing what {} wait for.",
                    count(threads, "thread")
                ),
            };
            Finding::new(Kind::NoVerdict, Certainty::Possible, text)
        } else {
            self.no_hang(&working, &spinning)
        };
        self.findings.push(finding);
    }

    fn no_hang(&self, working: &[usize], spinning: &[usize]) -> Finding {
        let sites = self.by_site(working);
        let second_look = "One snapshot can't tell slow from stuck. Take a second, and compare them with `--since`.";
        let mut finding = match &sites[..] {
            [(site, bundles)] if self.scene.sites[*site].wait == Wait::Loop => {
                let text = format!(
                    "Every thread that can move is in one loop, at {}, which waits for nothing.",
                    self.place(bundles[0])
                );
                let mut finding = Finding::new(Kind::NoHangEvident, Certainty::Possible, text)
                    .with_evidence(self.describe(bundles))
                    .with_fix(format!(
                        "If the job hangs, check that loop's exit test. {second_look}"
                    ));
                finding.sites.push(*site);
                finding
            }
            [] => Finding::new(
                Kind::NoHangEvident,
                Certainty::Possible,
                "The threads wait for things that are about to come.",
            )
            .with_fix(second_look),
            _ => {
                let text = format!(
                    "{} can move, at {}.",
                    count(self.threads(working), "thread"),
                    count(sites.len() as u64, "site")
                );
                Finding::new(Kind::NoHangEvident, Certainty::Likely, text).with_fix(second_look)
            }
        };
        finding.evidence.extend(self.describe(spinning));
        finding
    }
}
