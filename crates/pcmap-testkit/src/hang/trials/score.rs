//! Judges a snapshot in `pcmap hang --json` against a trial's truth.

use serde_json::Value;

use super::{Culprits, Truth};
use crate::agreement::offset_of;

/// Of 20 first findings, 18 must be right.
const MISSES_IN_20: usize = 2;

/// For one snapshot, or summed over many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Score {
    pub hangs: usize,
    pub first_right: usize,
    /// Wrong findings that are `likely` or `proved`.
    pub confidently_wrong: usize,
    pub healthy: usize,
    /// Healthy snapshots with a cause above `possible`.
    pub confidently_blamed: usize,
    /// Healthy snapshots with any cause.
    pub blamed: usize,
    /// Snapshots that got no report.
    pub failures: usize,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

fn is_cause(finding: &Value) -> bool {
    !matches!(text(&finding["kind"]), "no_hang_evident" | "no_verdict")
}

fn is_confident(finding: &Value) -> bool {
    text(&finding["certainty"]) != "possible"
}

/// Each finding's kind and certainty.
pub fn findings(snapshot: &Value) -> String {
    let name = |it: &Value| format!("{} ({})", text(&it["kind"]), text(&it["certainty"]));
    list(&snapshot["findings"]).iter().map(name).collect::<Vec<_>>().join(", ")
}

impl Culprits {
    /// By its instruction, or by a line of its own or of a caller.
    fn include(&self, site: &Value) -> bool {
        let is_marked = |frame: &Value| {
            text(&frame["file"]).rsplit('/').next() == Some(&self.file)
                && frame["line"].as_u64().is_some_and(|line| self.lines.contains(&line))
        };
        let own = Some(&site["location"]).filter(|location| !location.is_null());
        own.into_iter().chain(list(&site["callers"])).any(|location| {
            let instruction = (text(&location["kernel"]).to_owned(), offset_of(location));
            let mut frames = location["source"]["frames"].as_array().into_iter().flatten();
            self.instructions.contains(&instruction) || frames.any(is_marked)
        })
    }
}

impl Score {
    /// A cause is wrong if the truth does not list its kind. The first is also wrong if it has the
    /// right kind and blames none of the culprits.
    pub fn of_hang(snapshot: &Value, truth: &Truth, culprits: &Culprits) -> Self {
        let mut score = Self { hangs: 1, ..Self::default() };
        let site = |index: &Value| &list(&snapshot["sites"])[index.as_u64().unwrap() as usize];
        for (place, finding) in list(&snapshot["findings"]).iter().enumerate() {
            let kind = text(&finding["kind"]);
            let is_wrong = if place == 0 && truth.first.contains(&kind) {
                let is_right = list(&finding["sites"]).iter().any(|it| culprits.include(site(it)));
                score.first_right = is_right.into();
                !is_right
            } else {
                is_cause(finding) && !truth.first.contains(&kind) && !truth.later.contains(&kind)
            };
            score.confidently_wrong += usize::from(is_wrong && is_confident(finding));
        }
        score
    }

    pub fn of_healthy(snapshot: &Value) -> Self {
        let causes = || list(&snapshot["findings"]).iter().filter(|it| is_cause(it));
        Self {
            healthy: 1,
            confidently_blamed: causes().any(is_confident).into(),
            blamed: causes().next().is_some().into(),
            ..Self::default()
        }
    }

    pub fn of_failure(is_hang: bool) -> Self {
        Self { hangs: is_hang.into(), healthy: (!is_hang).into(), failures: 1, ..Self::default() }
    }

    /// For one snapshot.
    pub fn verdict(self) -> &'static str {
        match self {
            Self { failures: 1.., .. } => "NO REPORT",
            Self { first_right: 1.., confidently_wrong: 1.., .. } => {
                "right, then CONFIDENTLY WRONG"
            }
            Self { confidently_wrong: 1.., .. } => "CONFIDENTLY WRONG",
            Self { first_right: 1.., .. } => "right",
            Self { hangs: 1.., .. } => "MISSED",
            Self { confidently_blamed: 1.., .. } => "CONFIDENTLY BLAMED",
            Self { blamed: 1.., .. } => "possible cause",
            _ => "no cause",
        }
    }

    /// A part of the trial may miss its share, rounded down.
    pub fn first_right_goal(self) -> usize {
        self.hangs - self.hangs * MISSES_IN_20 / 20
    }

    pub fn meets_goals(self) -> bool {
        self.first_right >= self.first_right_goal()
            && self.confidently_wrong + self.confidently_blamed + self.failures == 0
    }
}

impl std::ops::AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.hangs += other.hangs;
        self.first_right += other.first_right;
        self.confidently_wrong += other.confidently_wrong;
        self.healthy += other.healthy;
        self.confidently_blamed += other.confidently_blamed;
        self.blamed += other.blamed;
        self.failures += other.failures;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TRUTH: Truth = Truth {
        bug: "Made up.",
        first: &["wait_cycle"],
        overlap: None,
        later: &["mbarrier_wait"],
        marks: &[],
    };

    /// Sites 0 to 2 are culprits: by line, by instruction and by caller. The rest are not.
    fn snapshot(findings: &[(&str, &str, usize)]) -> Value {
        let at = |file: &str, line: u32| {
            let frames = json!([{"file": "/lib/wait.h", "line": 3}, {"file": file, "line": line}]);
            json!({"kernel": "k", "offset": "0x10", "source": {"frames": frames}})
        };
        let bare = |kernel: &str| json!({"kernel": kernel, "offset": "0x40", "source": null});
        let sites = json!([
            {"location": at("/src/k.cu", 7), "callers": []},
            {"location": bare("k"), "callers": []},
            {"location": at("/src/k.cu", 2), "callers": [at("/src/k.cu", 7)]},
            {"location": at("/src/k.cu", 8), "callers": []},
            {"location": at("/src/fork.cu", 7), "callers": []},
            {"location": bare("other"), "callers": []},
            {"location": null, "callers": []},
        ]);
        let finding = |&(kind, certainty, site): &(&str, &str, usize)| {
            let sites = [site];
            json!({"kind": kind, "certainty": certainty, "sites": sites})
        };
        json!({"sites": sites, "findings": Vec::from_iter(findings.iter().map(finding))})
    }

    fn hang(findings: &[(&str, &str, usize)]) -> Score {
        let culprits = Culprits {
            file: "k.cu".into(),
            lines: [7].into(),
            instructions: [("k".into(), 0x40)].into(),
        };
        Score::of_hang(&snapshot(findings), &TRUTH, &culprits)
    }

    #[test]
    fn a_first_finding_must_blame_a_culprit() {
        for site in 0..7 {
            let verdict = if site < 3 { "right" } else { "CONFIDENTLY WRONG" };
            assert_eq!(hang(&[("wait_cycle", "likely", site)]).verdict(), verdict, "site {site}");
        }
    }

    #[test]
    fn kinds_count_by_their_place_and_certainty() {
        let right = ("wait_cycle", "possible", 0);
        for (findings, verdict) in [
            (&[][..], "MISSED"),
            (&[("no_verdict", "likely", 0)], "MISSED"),
            (&[("self_loop", "possible", 0)], "MISSED"),
            (&[("mbarrier_wait", "likely", 0), right], "MISSED"),
            (&[("self_loop", "proved", 0)], "CONFIDENTLY WRONG"),
            (&[right, ("mbarrier_wait", "likely", 3)], "right"),
            (&[right, ("self_loop", "likely", 0)], "right, then CONFIDENTLY WRONG"),
        ] {
            assert_eq!(hang(findings).verdict(), verdict, "{findings:?}");
        }
    }

    #[test]
    fn a_healthy_snapshot_may_have_a_possible_cause() {
        for (kind, certainty, verdict, is_met) in [
            ("no_hang_evident", "likely", "no cause", true),
            ("no_verdict", "possible", "no cause", true),
            ("wait_cycle", "possible", "possible cause", true),
            ("wait_cycle", "likely", "CONFIDENTLY BLAMED", false),
        ] {
            let score = Score::of_healthy(&snapshot(&[(kind, certainty, 0)]));
            assert_eq!((score.verdict(), score.meets_goals()), (verdict, is_met));
        }
    }

    #[test]
    fn two_of_twenty_may_be_missed() {
        let total = |right: usize, more: Score| {
            let mut total = more;
            (0..right).for_each(|_| total += hang(&[("wait_cycle", "likely", 0)]));
            (total.hangs..20).for_each(|_| total += hang(&[]));
            total.meets_goals()
        };
        assert!(total(18, Score::default()));
        assert!(!total(17, Score::default()));
        assert!(!total(19, hang(&[("self_loop", "likely", 0)])));
        assert!(!total(20, Score::of_failure(false)));
    }
}
