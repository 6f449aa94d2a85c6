//! One question to the resolver: a plain build, and what it is given beside it.

use std::collections::HashMap;
use std::path::PathBuf;

use pcmap_core::internal::WholeFunctions;
use pcmap_core::{Binary, Error, Location, Offset, Options, Query, Resolver};

use super::baseline::Baseline;
use super::ptx_lines;
use crate::corpus::Build;
use crate::score::{Answer, Tally, Truth};

#[derive(Debug)]
pub struct Trial {
    /// pcmap sees its plain build. The `.loc` lines of its `-lineinfo` build are the truth.
    pub target: Build,
    pub options: Options,
    pub asks: Asks,
    pub baseline: Option<Baseline>,
    /// The twin has another toolkit's headers, whose lines are not the truth's.
    pub has_other_headers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asks {
    SourceLine,
    PtxLine,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub pcmap: Tally,
    pub baseline: Tally,
}

impl Trial {
    /// With `--no-tools`, because a matching ptxas would turn most references into exact lines.
    pub fn with_file(target: &Build, reference: PathBuf) -> Self {
        let mut options = Options::default();
        (options.with, options.no_tools) = (vec![reference], true);
        Self {
            target: target.clone(),
            options,
            asks: Asks::SourceLine,
            baseline: None,
            has_other_headers: false,
        }
    }

    pub fn with_twin(target: &Build, twin: &Build) -> Self {
        let baseline = Some(Baseline::of_twin(&twin.kernels()));
        let has_other_headers = twin.toolkit.root != target.toolkit.root;
        Self { baseline, has_other_headers, ..Self::with_file(target, twin.cubin()) }
    }

    pub fn with_ptx(target: &Build) -> Self {
        let baseline = Some(Baseline::of_locs(&target.module()));
        Self { baseline, ..Self::with_file(target, target.ptx()) }
    }

    pub fn rebuilt(target: &Build) -> Self {
        let mut trial = Self::with_twin(target, target).using(target.toolkit.root.clone());
        (trial.options.with, trial.options.rebuild) = (Vec::new(), Some(target.command_line()));
        trial
    }

    pub fn alone(target: &Build) -> Self {
        let mut options = Options::default();
        options.cuda = vec![target.toolkit.root.clone()];
        let baseline = Some(Baseline::of_statements(&target.module()));
        Self {
            target: target.clone(),
            options,
            asks: Asks::PtxLine,
            baseline,
            has_other_headers: false,
        }
    }

    /// Lets pcmap run the tools in `toolkit`, and no others.
    pub fn using(mut self, toolkit: PathBuf) -> Self {
        (self.options.cuda, self.options.no_tools) = (vec![toolkit], false);
        self
    }

    pub fn run(&self, outcome: &mut Outcome) {
        let locations = self.locations();
        let renumbered = (self.asks == Asks::PtxLine).then(|| ptx_lines::renumbering(&self.target));
        let truths = self.target.truths();
        let comparable =
            |it: Answer| if self.has_other_headers { it.without_headers() } else { it };
        for kernel in self.target.checked_kernels() {
            let truth = |offset: Offset| {
                let truth = truths[&kernel.name].get(&offset.0)?;
                Some(Truth(match self.asks {
                    Asks::SourceLine => {
                        truth.chains.iter().map(|it| comparable(Answer::of_chain(it))).collect()
                    }
                    Asks::PtxLine => vec![Answer::of_chain(&[(String::new(), truth.ptx_line)])],
                }))
            };
            let ours = &locations[&kernel.name];
            outcome.pcmap.add_kernel(&kernel, truth, |offset| match &renumbered {
                None => comparable(Answer::of_source(&ours[&offset])),
                Some(renumbered) => ptx_lines::answer(&ours[&offset], renumbered),
            });
            if let Some(baseline) = &self.baseline {
                let answers = baseline.answers(&kernel);
                outcome.baseline.add_kernel(&kernel, truth, |offset| comparable(answers(offset)));
            }
        }
    }

    /// What `pcmap disasm` would print, by kernel and offset.
    fn locations(&self) -> HashMap<String, HashMap<Offset, Location>> {
        let binary = Binary::open(self.target.plain()).expect("nvcc wrote it");
        let mut all: HashMap<String, HashMap<_, _>> = HashMap::new();
        let keep = |locations: Vec<Location>| {
            for location in locations {
                all.entry(location.kernel.clone()).or_default().insert(location.offset, location);
            }
            Ok::<(), Error>(())
        };
        let resolver = Resolver::new(self.options.clone());
        let functions =
            WholeFunctions { resolver: &resolver, binary: &binary, query: &Query::default() };
        functions.locate(keep).expect("nvcc's output is sound");
        all
    }
}
