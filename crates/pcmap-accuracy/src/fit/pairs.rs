//! The pairs of builds that the aligner learns from. All come from the tuning half.

use pcmap_core::internal::align::task::Task;
use pcmap_core::internal::{Function, ptx};

use super::Kind;
use crate::corpus::{self, Build, Half};

/// A build whose lines are to be found, and what to find them from.
#[derive(Debug)]
pub struct BuildPair {
    pub group: &'static str,
    pub kernels: Vec<Function>,
    pub reference: Reference,
    /// Whether both sides count PTX lines in one text, which names the very counterpart.
    pub shares_ptx: bool,
}

#[derive(Debug)]
pub enum Reference {
    Sass(Vec<Function>),
    Ptx(ptx::Module),
}

impl BuildPair {
    /// Kernel `ours` against the reference's build of kernel `theirs`.
    pub fn task(&self, ours: usize, theirs: usize) -> Task<'_> {
        let (target, name) = (&self.kernels[ours], &self.kernels[theirs].name);
        let task = match &self.reference {
            Reference::Sass(twins) => Task::with_sass(target, &twins[theirs]),
            Reference::Ptx(module) => Task::with_ptx(target, module, name, "kernels.ptx"),
        };
        task.expect("every build has every kernel")
    }
}

pub fn all(kind: Kind) -> Vec<BuildPair> {
    let is_ptx = kind == Kind::Ptx;
    let [old, middle, new] = corpus::toolkits();
    let build = |toolkit, arch| Build::new(&Half::Tune.source(), toolkit, arch);
    let (o1, few_registers) = (&["-Xptxas=-O1"], &["-Xptxas=-maxrregcount=32"]);
    let pair = |(group, target, reference): (&'static str, Build, Build)| BuildPair {
        group,
        kernels: target.kernels(),
        shares_ptx: target.ptx() == reference.ptx(),
        reference: if is_ptx {
            Reference::Ptx(reference.module())
        } else {
            Reference::Sass(reference.kernels())
        },
    };
    let mut pairs = Vec::new();
    let mut both_ways = |group, one: Build, other: Build| {
        pairs.push((group, one.clone(), other.clone()));
        pairs.push((group, other, one));
    };
    both_ways("edit", build(&middle, "sm_90"), build(&middle, "sm_90").edited(4));
    both_ways("edit", build(&new, "sm_120"), build(&new, "sm_120").edited(3));
    if is_ptx {
        both_ways("toolkit", build(&old, "sm_80"), build(&new, "sm_80"));
        let own = [
            (&old, &["sm_75", "sm_80", "sm_90"][..]),
            (&middle, &["sm_86", "sm_90", "sm_100", "sm_120"]),
            (&new, &["sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]),
        ];
        for (toolkit, archs) in own {
            pairs.extend(
                archs.iter().map(|arch| ("own", build(toolkit, arch), build(toolkit, arch))),
            );
        }
        pairs.push(("flags", build(&new, "sm_90").with_flags(o1), build(&new, "sm_90")));
        let spilling = build(&new, "sm_90").with_flags(few_registers);
        pairs.push(("flags", spilling, build(&new, "sm_90")));
        let fast = build(&middle, "sm_86").with_flags(&["-use_fast_math"]);
        pairs.push(("own", fast.clone(), fast));
    } else {
        both_ways("toolkit", build(&old, "sm_80"), build(&new, "sm_80"));
        both_ways("toolkit", build(&old, "sm_90"), build(&middle, "sm_90"));
        both_ways("toolkit", build(&middle, "sm_86"), build(&new, "sm_86"));
        both_ways("toolkit", build(&middle, "sm_100"), build(&new, "sm_100"));
        both_ways("toolkit", build(&middle, "sm_120"), build(&new, "sm_120"));
        let archs = [
            (&old, "sm_75"),
            (&old, "sm_80"),
            (&new, "sm_90"),
            (&new, "sm_100"),
            (&middle, "sm_120"),
        ];
        for plain in archs.map(|(toolkit, arch)| build(toolkit, arch)) {
            both_ways("O1", plain.clone(), plain.with_flags(o1));
        }
        both_ways(
            "registers",
            build(&new, "sm_90"),
            build(&new, "sm_90").with_flags(few_registers),
        );
        let plain = build(&middle, "sm_86");
        both_ways("fast math", plain.with_flags(&["-use_fast_math"]), plain);
        both_ways("architecture", build(&old, "sm_75"), build(&old, "sm_90"));
        both_ways("architecture", build(&new, "sm_86"), build(&new, "sm_120"));
    }
    pairs.into_iter().map(pair).collect()
}
