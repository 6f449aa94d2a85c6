//! Hangs in the shape of public bug reports, and healthy moments that look like them.
//!
//! Each is simulated. Where no run reaches the state, its function says what is edited.

mod builds;
pub mod faults;
mod gemm;
mod grids;
mod healthy;
mod pipelines;

use std::sync::Arc;

pub use builds::Source;
pub(super) use builds::triton;

use super::stage::Stage;
use crate::Toolkit;
use crate::dump::Dump;
use crate::machine::Machine;

#[derive(Debug)]
pub struct Case {
    pub name: &'static str,
    pub source: Source,
    pub archs: &'static [&'static str],
    pub simulate: fn(&Stage) -> Machine,
}

#[derive(Debug)]
pub struct State {
    pub stage: Arc<Stage>,
    pub machine: Machine,
    /// With global memory.
    pub dump: Dump,
}

const HOPPER: &[&str] = &["sm_90a"];
const BOTH: &[&str] = &["sm_90a", "sm_100a"];

const DOUBLE_ARRIVE: Source = Source::Cuda("tests/kernels/hang/cases/double_arrive.cu");
const HEALTHY: Source = Source::Cuda("tests/kernels/hang/cases/healthy.cu");
const POLLS: Source = Source::Cuda("tests/kernels/hang/cases/polls.cu");
const REGISTERS: Source = Source::Cuda("tests/kernels/hang/cases/registers.cu");
const REUSED_BARRIER: Source = Source::Cuda("tests/kernels/hang/cases/reused_barrier.cu");
const SOLVER: Source = Source::Cuda("tests/kernels/hang/cases/solver.cu");
const TWO_GRIDS: Source = Source::Cuda("tests/kernels/hang/cases/two_grids.cu");
const GEMM: Source = Source::Cutlass("tests/kernels/hang/cases/gemm_params.cu");
const GLUON: Source = Source::Triton("tests/kernels/real/pipeline.py");

const fn case(
    name: &'static str,
    source: Source,
    archs: &'static [&'static str],
    simulate: fn(&Stage) -> Machine,
) -> Case {
    Case { name, source, archs, simulate }
}

pub const CASES: &[Case] = &[
    case("jacobi_last_returned", SOLVER, BOTH, |stage| grids::jacobi(stage, 264, 263)),
    case("jacobi_six_of_eight", SOLVER, BOTH, |stage| grids::jacobi(stage, 8, 6)),
    case("coop_last_returned", SOLVER, BOTH, grids::coop),
    case("newton_nan", SOLVER, BOTH, grids::newton),
    case("reused_barrier", REUSED_BARRIER, &["sm_70", "sm_90a", "sm_100a"], grids::reused_barrier),
    case("two_grids", TWO_GRIDS, BOTH, grids::two_grids),
    case("poll_queue", POLLS, BOTH, grids::empty_queue),
    case("poll_serve", POLLS, BOTH, grids::no_requests),
    case("poll_sem", POLLS, BOTH, grids::empty_semaphore),
    case("register_pool", REGISTERS, BOTH, pipelines::register_pool),
    case("attend_cycle", DOUBLE_ARRIVE, BOTH, |stage| pipelines::attend(stage, &[0, 0, 1])),
    case("attend_exited", DOUBLE_ARRIVE, BOTH, |stage| pipelines::attend(stage, &[0, 0])),
    case("gluon_count", GLUON, HOPPER, pipelines::gluon),
    case("gemm_cycle", GEMM, HOPPER, gemm::lost_arrivals),
    case("gemm_peer_exited", GEMM, HOPPER, gemm::peer_exited),
    case("healthy_gemm", GEMM, HOPPER, gemm::copies_in_flight),
    case("healthy_lanelock", HEALTHY, BOTH, healthy::before_unlock),
    case("healthy_tma", HEALTHY, BOTH, healthy::copies_in_flight),
    case("healthy_worker", HEALTHY, BOTH, healthy::producer_running),
    case("healthy_coop", HEALTHY, BOTH, healthy::after_last_arrival),
    case("healthy_coop_late", HEALTHY, BOTH, healthy::before_last_arrival),
];

/// CUTLASS's GEMM, with no fault, before its first instruction.
pub fn gemm_at_launch() -> Machine {
    gemm::launched(&GEMM.stage(&preferred("sm_90a").expect("every toolkit builds it"), "sm_90a"))
}

/// CUDA 12.9 builds every architecture.
fn preferred(arch: &str) -> Option<Toolkit> {
    let able = Toolkit::all().into_iter().filter(|toolkit| toolkit.supports(arch));
    able.max_by_key(|toolkit| toolkit.release == (12, 9))
}

impl Case {
    pub fn named(name: &str) -> &'static Self {
        let found = CASES.iter().find(|case| case.name == name);
        found.unwrap_or_else(|| panic!("no case is named {name}"))
    }

    pub fn state(&self, toolkit: &Toolkit, arch: &str) -> State {
        let stage = self.source.stage(toolkit, arch);
        let machine = (self.simulate)(&stage);
        State { dump: machine.dump(), stage, machine }
    }

    /// One for each architecture that a toolkit builds.
    pub fn states(&self) -> impl Iterator<Item = (&'static str, State)> {
        self.archs.iter().filter_map(|&arch| Some((arch, self.state(&preferred(arch)?, arch))))
    }
}
