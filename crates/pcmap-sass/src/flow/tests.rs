//! The graph and its searches on random programs, against walks of single steps.

use std::collections::BTreeSet;

use super::*;

const VARIABLES: u8 = 3;

/// Steps numbered from 0, as PTX's statements are.
struct Program {
    successors: Vec<Vec<u32>>,
    steps: Vec<Step<u8>>,
    flow: ControlFlow<u32>,
}

impl Program {
    fn random(random: &mut fastrand::Rng) -> Self {
        let count = random.u32(1..14);
        let (mut successors, mut steps, mut exits) = (Vec::new(), Vec::new(), Vec::new());
        for at in 0..count {
            let mut targets = match random.u8(..8) {
                0 => vec![],
                1 => vec![random.u32(..count)],
                2 | 3 => vec![at + 1, random.u32(..count)],
                _ => vec![at + 1],
            };
            if targets != [at + 1] {
                exits.push(Exit { at, targets: targets.clone(), callee: None });
            }
            targets.retain(|&target| target < count);
            successors.push(targets);
            let [reads, writes] = [(); 2].map(|()| vec![random.u8(..=VARIABLES)]);
            let (is_conditional, is_opaque) = (random.u8(..4) == 0, random.u8(..20) == 0);
            steps.push(Step { reads, writes, is_conditional, is_opaque });
        }
        Self { flow: ControlFlow::new(count as usize, &[], &exits), successors, steps }
    }

    /// The steps that can be reached from `starts`, going on only past those that `is_open`.
    fn reach(&self, starts: &[u32], is_open: impl Fn(u32) -> bool) -> BTreeSet<u32> {
        let (mut seen, mut pending) = (BTreeSet::new(), starts.to_vec());
        while let Some(at) = pending.pop() {
            if seen.insert(at) && is_open(at) {
                pending.extend(&self.successors[at as usize]);
            }
        }
        seen
    }

    fn after(&self, at: u32, is_open: impl Fn(u32) -> bool) -> BTreeSet<u32> {
        self.reach(&self.successors[at as usize], is_open)
    }

    fn may_write(&self, at: u32, variable: u8) -> bool {
        self.steps[at as usize].is_opaque || self.steps[at as usize].writes.contains(&variable)
    }

    fn keeps(&self, at: u32, variable: u8) -> bool {
        let step = &self.steps[at as usize];
        step.is_conditional || step.is_opaque || !step.writes.contains(&variable)
    }
}

type Whole = Definitions<u32, u8, Index<u32, u8>>;

/// One index of all the steps covers every block.
impl Indexed<u32, u8> for Index<u32, u8> {
    fn index_at(&self, _: u32) -> &Self {
        self
    }
}

fn whole(steps: impl IntoIterator<Item = Step<u8>>) -> Whole {
    Definitions::new(Index::new(0, steps))
}

fn for_random_programs(check: impl Fn(&Program, &Whole, Range<u32>)) {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..600 {
        let program = Program::random(&mut random);
        check(&program, &whole(program.steps.clone()), 0..program.steps.len() as u32);
    }
}

#[test]
fn a_step_is_in_a_loop_if_it_can_reach_itself() {
    for_random_programs(|program, _, all| {
        let reachable = program.reach(&[0], |_| true);
        for at in all {
            assert_eq!(program.flow.is_reachable(at), reachable.contains(&at));
            let is_cyclic = reachable.contains(&at) && program.after(at, |_| true).contains(&at);
            assert_eq!(program.flow.loops_at(at).next().is_some(), is_cyclic);
            let depth = program.flow.loop_depths()[program.flow.block_at(at).unwrap()];
            assert_eq!(depth as usize, program.flow.loops_at(at).count());
        }
    });
}

#[test]
fn definitions_and_uses_are_those_that_a_path_joins() {
    for_random_programs(|program, definitions, all| {
        for (at, variable) in all.clone().flat_map(|at| (0..VARIABLES).map(move |it| (at, it))) {
            let keeps = |step| program.keeps(step, variable);
            let reaches = |&writer: &u32| {
                program.may_write(writer, variable) && program.after(writer, keeps).contains(&at)
            };
            let reaching = definitions.reaching(&program.flow, at, variable);
            assert_eq!(reaching.writers, all.clone().filter(reaches).collect::<Vec<_>>());
            assert!(reaching.is_from_entry || !program.reach(&[0], keeps).contains(&at));

            let reads = |&step: &u32| {
                let step = &program.steps[step as usize];
                step.is_opaque || step.reads.contains(&variable)
            };
            let uses: Vec<_> = program.after(at, keeps).into_iter().filter(reads).collect();
            assert_eq!(definitions.uses(&program.flow, at, variable), uses);
        }
    });
}

#[test]
fn nearby_definitions_are_the_reaching_ones_where_those_are_few() {
    for_random_programs(|program, _, all| {
        let plain = |step: &Step<u8>| Step { is_opaque: false, ..step.clone() };
        let (flow, definitions) = (&program.flow, whole(program.steps.iter().map(plain)));
        let mut nearby = NearbyDefinitions::new(flow, program.steps.iter().map(plain));
        for (at, variable) in all.clone().flat_map(|at| (0..VARIABLES).map(move |it| (at, it))) {
            let mut found = nearby.reaching(flow.block_at(at).unwrap(), at, variable).to_vec();
            found.sort_unstable();
            let exact = definitions.reaching(flow, at, variable).writers;
            let conditional =
                exact.iter().filter(|&&it| program.steps[it as usize].is_conditional).count();
            let writes = |&it: &u32| program.steps[it as usize].writes.contains(&variable);
            match all.clone().filter(writes).collect::<Vec<_>>()[..] {
                [only] => assert_eq!(found, [only]),
                _ if exact.len() <= 4 && conditional == 0 => assert_eq!(found, exact),
                _ => assert!(!found.is_empty() && found.iter().all(|it| exact.contains(it))),
            }
        }
    });
}

#[test]
fn the_steps_passed_are_those_that_lie_on_the_way() {
    for_random_programs(|program, _, all| {
        for (from, to) in all.clone().flat_map(|from| all.clone().map(move |to| (from, to))) {
            let leads_on = |step| program.after(step, |other| other != from).contains(&to);
            let mut between = program.after(from, |step| step != from);
            between.insert(from);
            between.retain(|&step| from != to && leads_on(step));
            let passed = Passed::between(&program.flow, from, to).map(|passed| passed.run);
            assert_eq!(passed, (from == to || leads_on(from)).then_some(between));
        }
    });
}

#[test]
fn a_loops_writers_are_of_an_earlier_round_if_their_path_passes_the_header() {
    for_random_programs(|program, definitions, all| {
        let flow = &program.flow;
        for (at, index) in all.clone().flat_map(|at| flow.loops_at(at).map(move |it| (at, it))) {
            let (header, blocks) = (flow.loops[index].header, flow.blocks_in(index));
            let top = flow.blocks[header].range.start;
            let is_inside = |step| blocks.contains(&flow.block_at(step).unwrap());
            let is_open = |step| is_inside(step) && program.keeps(step, 0);
            let writers = all.clone().filter(|&step| is_inside(step) && program.may_write(step, 0));
            let this_round = writers.clone().filter(|&writer| {
                at != top && program.after(writer, |it| it != top && is_open(it)).contains(&at)
            });
            let earlier = writers.filter(|&writer| {
                program.after(writer, is_open).contains(&top)
                    && program.reach(&[top], is_open).contains(&at)
            });
            let found =
                definitions.search_loop(flow, (header, &blocks), at, 0, |it| !program.keeps(it, 0));
            assert_eq!(found.from_this_round, this_round.collect::<Vec<_>>());
            assert_eq!(found.from_earlier_rounds, earlier.collect::<Vec<_>>());
        }
    });
}
