//! Keeps a summary to a few kilobytes.

use std::collections::BTreeMap;

use crate::ranges::Ranges;
use crate::report::{Role, SmPattern, Summary};

/// In a hung GPU most SMs are alike. In a busy one, no two are.
const MOST_PATTERNS: usize = 16;

impl Summary {
    /// Drops the context of all but the first suspect, and where in its work each busy warp is.
    pub fn trim(&mut self) {
        for (index, site) in self.sites.iter_mut().enumerate() {
            let kept = usize::from(index == 0 && site.role == Role::Suspect);
            let locations = site.location.iter_mut().chain(&mut site.callers);
            let releasers = site.released_by.iter_mut().flatten().map(|it| &mut it.location);
            let locations =
                locations.skip(kept).chain(releasers).chain(site.initialized_at.as_deref_mut());
            locations.for_each(|location| location.context = Vec::new());
        }
        let blur = |mark: char| match mark.to_digit(36).and_then(|at| self.sites.get(at as usize)) {
            Some(site) if site.role == Role::Running => '+',
            _ => mark,
        };
        for device in self.devices.iter_mut().filter(|device| device.sms.len() > MOST_PATTERNS) {
            let mut ids_by_warps: BTreeMap<String, Ranges> = BTreeMap::new();
            for pattern in &device.sms {
                let ids =
                    ids_by_warps.entry(pattern.warps.chars().map(blur).collect()).or_default();
                ids.add(&pattern.ids);
            }
            device.sms =
                ids_by_warps.into_iter().map(|(warps, ids)| SmPattern { ids, warps }).collect();
        }
    }
}
