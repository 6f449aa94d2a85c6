//! Which of NCCL's collectives a snapshot is in, from the names of its code.

mod names;
mod words;

pub use self::names::{Collective, Pattern};
pub use self::words::{CollectiveLines, collective_lines, name};

use self::names::Symbol;
use super::sites::path;
use crate::report::{Site, Summary, Wait};

/// A collective that some of a grid's blocks run.
pub struct Running<'a> {
    pub collective: Collective,
    pub device: u32,
    /// Empty if only the kernel's name tells of it.
    pub sites: Vec<&'a Site>,
}

pub fn is_kernel(symbol: &str) -> bool {
    matches!(Symbol::of(symbol), Some(Symbol::Kernel(_)))
}

/// A kernel's own name counts only for a poll in it: its other code serves every collective.
pub fn of_site(site: &Site) -> Option<Collective> {
    path(site).enumerate().find_map(|(depth, location)| match Symbol::of(&location.kernel)? {
        Symbol::Function(collective) => Some(collective),
        Symbol::Kernel(inlined) => {
            inlined.filter(|_| depth == 0 && site.location.is_some() && site.wait == Wait::Poll)
        }
    })
}

pub fn of_grid(summary: &Summary, grid: usize) -> Vec<Running<'_>> {
    let device = summary.grids[grid].device;
    let mut running: Vec<Running<'_>> = Vec::new();
    for site in summary.sites.iter().filter(|site| site.grid == Some(grid)) {
        let Some(collective) = of_site(site) else { continue };
        match running.iter_mut().find(|it| it.collective == collective) {
            Some(known) => known.sites.push(site),
            None => running.push(Running { collective, device, sites: vec![site] }),
        }
    }
    if running.is_empty()
        && let Some(Symbol::Kernel(Some(collective))) =
            summary.grids[grid].kernel.as_deref().and_then(Symbol::of)
    {
        running.push(Running { collective, device, sites: Vec::new() });
    }
    running
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(symbol: &str) -> String {
        match Symbol::of(symbol) {
            Some(Symbol::Kernel(Some(it))) => format!("kernel {}", name(&it)),
            Some(Symbol::Kernel(None)) => "kernel".into(),
            Some(Symbol::Function(it)) => name(&it),
            None => String::new(),
        }
    }

    #[test]
    fn reads_the_names_of_old_and_new_releases() {
        let cases = "\
ncclAllReduceRingLLKernel_sum_f32 = kernel NCCL all-reduce (sum, float32, ring, LL protocol)
ncclAllReduceTreeLL128_max_f16 = NCCL all-reduce (maximum, float16, tree, LL128 protocol)
ncclReduceScatterRing_prod_i64 = NCCL reduce-scatter (product, 64-bit integers, ring, Simple protocol)
ncclBroadcastLLKernel_copy_i8 = kernel NCCL broadcast (LL protocol)
ncclSendRecvKernel_copy_i8 = kernel NCCL send/receive
ncclKernel_AllReduce_RING_LL_Sum_float = kernel NCCL all-reduce (sum, float32, ring, LL protocol)
ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t = kernel NCCL send/receive
ncclFunction_AllGather_RING_SIMPLE_Sum_int8_t = NCCL all-gather (ring, Simple protocol)
ncclFunction_Reduce_COLLNET_LL_Min___nv_bfloat16 = NCCL reduce (minimum, bfloat16, CollNet, LL protocol)
_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE = kernel
ncclDevKernel_AllReduce_Sum_bf16_RING_LL = kernel NCCL all-reduce (sum, bfloat16, ring, LL protocol)
ncclDevKernel_AllReduce_f8e4m3_TREE = kernel NCCL all-reduce (float8 e4m3, tree)
_Z41ncclDevFunc_AllReduce_Sum_f32_RING_SIMPLEv = NCCL all-reduce (sum, float32, ring, Simple protocol)
ncclDevFunc_AllReduce_MinMax_u32_NVLS_TREE_SIMPLE = NCCL all-reduce (minimum or maximum, 32-bit integers, NVLink SHARP tree, Simple protocol)
ncclDevFunc_AllGather_COLLNET_DIRECT_SIMPLE = NCCL all-gather (CollNet direct, Simple protocol)
ncclDevFunc_AllGatherV_RING_LL128 = NCCL all-gather of varying sizes (ring, LL128 protocol)
ncclSymDevKernel_AllReduce_RSxLD_AGxST_sum_bf16 = kernel NCCL all-reduce (sum, bfloat16, symmetric memory RSxLD_AGxST)
ncclSymkDevKernel_AlltoAll_LL_profile = kernel NCCL all-to-all (symmetric memory LL)
ncclFunction_OneRankReduce_PreMulSum_half =
ncclAllReduceHelper_sum_f32 =
my_ncclDevFunc_AllReduce =
all_reduce =";
        for (symbol, expected) in cases.lines().map(|case| case.split_once(" =").unwrap()) {
            assert_eq!(read(symbol), expected.trim(), "{symbol}");
        }
    }
}
