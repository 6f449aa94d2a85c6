//! One question to the resolver: a plain build, and what it is given beside it.

use std::collections::HashMap;
use std::path::PathBuf;

use pcmap_core::internal::{Function, WholeFunctions, names};
use pcmap_core::{Binary, Error, Location, Offset, Options, Query, Resolver};
use pcmap_testkit::truth::Truths;

use super::ptx_lines;
use crate::build::{Build, functions_in, is_toolkits};
use crate::score::{Answer, Tally, Truth};

#[derive(Debug)]
pub struct Trial {
    /// pcmap sees its plain build. The `.loc` lines of its `-lineinfo` build are the truth.
    pub target: Build,
    pub options: Options,
    pub asks: Asks,
    /// The twin has another toolkit's headers, whose lines are not the truth's.
    pub has_other_headers: bool,
    /// Where the trial is of alignment with a twin: that twin's functions.
    pub twins: Option<Vec<Function>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asks {
    SourceLine,
    PtxLine,
}

impl Trial {
    /// With `--no-tools`, because a matching ptxas would turn most references into exact lines.
    pub fn with_files(target: &Build, references: Vec<PathBuf>) -> Self {
        let mut options = Options::default();
        (options.with, options.no_tools) = (references, true);
        Self {
            target: target.clone(),
            options,
            asks: Asks::SourceLine,
            has_other_headers: false,
            twins: None,
        }
    }

    /// The twin comes with its PTX, as nvcc and Triton leave it.
    pub fn with_twin(target: &Build, twin: &Build) -> Self {
        Self {
            has_other_headers: twin.toolkit.root != target.toolkit.root,
            twins: Some(functions_in(&twin.cubin())),
            ..Self::with_files(target, [vec![twin.cubin()], twin.ptx()].concat())
        }
    }

    pub fn with_ptx(target: &Build) -> Self {
        Self::with_files(target, target.ptx())
    }

    pub fn rebuilt(target: &Build) -> Self {
        let mut trial = Self::with_files(target, Vec::new()).with_tools();
        trial.options.rebuild = Some(target.command_line());
        trial
    }

    pub fn alone(target: &Build) -> Self {
        Self { asks: Asks::PtxLine, ..Self::with_files(target, Vec::new()).with_tools() }
    }

    /// Lets pcmap run the tools of the target's toolkit, and no others.
    pub fn with_tools(mut self) -> Self {
        (self.options.cuda, self.options.no_tools) =
            (vec![self.target.toolkit.root.clone()], false);
        self
    }

    /// A twin that has the very same code, or lacks the function, tells nothing of alignment.
    fn counts(&self, function: &Function) -> bool {
        let Some(twins) = &self.twins else { return true };
        let key = names::twin_key(&function.name);
        let mut namesakes =
            twins.iter().filter(|twin| names::twin_key(&twin.name) == key).peekable();
        namesakes.peek().is_some() && namesakes.all(|twin| twin.code != function.code)
    }

    /// Makes the target's builds, and returns their truths.
    pub fn prepare(&self) -> Truths {
        self.target.plain();
        self.target.truths()
    }

    pub fn run(&self, truths: &Truths) -> Tally {
        let (mut tally, locations) = (Tally::default(), self.locations());
        let renumbered = (self.asks == Asks::PtxLine).then(|| ptx_lines::renumbering(&self.target));
        let count = |path: &str| !(self.has_other_headers && is_toolkits(path));
        let plain = functions_in(&self.target.plain());
        for (function, plain) in functions_in(&self.target.cubin()).into_iter().zip(plain) {
            if function.code != plain.code {
                eprintln!("`.loc` lines change the code of {}, so it has no truth", function.name);
                continue;
            }
            let Some(truths) = truths.get(&function.name).filter(|_| self.counts(&function)) else {
                continue;
            };
            let truth = |offset: Offset| {
                let truth = truths.get(&offset.0)?;
                let chains = truth.chains.iter().map(|chain| {
                    Answer::of_chain(
                        chain.iter().filter(|it| count(&it.0)).map(|it| (&*it.0, it.1)),
                    )
                });
                let answers = match self.asks {
                    Asks::SourceLine => chains.filter(|it| !it.lines.is_empty()).collect(),
                    Asks::PtxLine => vec![Answer::of_chain([("", truth.ptx_line)])],
                };
                (!answers.is_empty()).then_some(Truth(answers))
            };
            let ours = &locations[&plain.name];
            tally.add_function(&function, truth, |offset| match &renumbered {
                None => Answer::of_source(&ours[&offset], count),
                Some(renumbered) => ptx_lines::answer(&ours[&offset], renumbered),
            });
        }
        tally
    }

    /// What `pcmap disasm` would print, by function and offset.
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
