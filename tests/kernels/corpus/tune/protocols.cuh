// Communication, pipelines and concurrent containers.
#include <cooperative_groups.h>
#include <cooperative_groups/scan.h>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/atomic>
#include <cstdint>

struct FlaggedChannel {
  uint4* inbox;
  uint4* outbox;
  volatile uint64_t* credits;
  volatile int* aborted;
  uint64_t step;

  __device__ bool gives_up(int& spins) const {
    if (++spins < 100000) return false;
    spins = 0;
    return *aborted != 0;
  }

  __device__ void wait_for_credit() const {
    int spins = 0;
    if (threadIdx.x == 0)
      while (*credits + 8 < step + 1)
        if (gives_up(spins)) break;
    asm volatile("bar.sync 1, %0;" ::"r"(blockDim.x) : "memory");
  }

  __device__ float2 receive(int slot) const {
    const uint32_t flag = step + 1;
    uint32_t a, first, b, second;
    int spins = 0;
    do {
      asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a), "=r"(first), "=r"(b), "=r"(second)
                   : "l"(inbox + slot));
      if (gives_up(spins)) break;
    } while (first != flag || second != flag);
    return make_float2(__uint_as_float(a), __uint_as_float(b));
  }

  __device__ void send(int slot, float2 value) const {
    asm volatile("st.volatile.global.v4.u32 [%0], {%1, %3, %2, %3};" ::"l"(outbox + slot),
                 "r"(__float_as_uint(value.x)), "r"(__float_as_uint(value.y)),
                 "r"(uint32_t(step + 1)));
  }
};

__global__ void flagged_all_reduce(FlaggedChannel* channels, float2* data, int rank, int ranks) {
  FlaggedChannel channel = channels[blockIdx.x];
  auto slot = [&] { return int(channel.step % 8) * blockDim.x + threadIdx.x; };
  auto chunk = [&](int owner) { return data + (owner % ranks) * blockDim.x + threadIdx.x; };
  channel.wait_for_credit();
  channel.send(slot(), *chunk(rank + ranks - 1));
#pragma unroll 1
  for (int hop = 2; hop < ranks; ++hop) {
    float2 sum = channel.receive(slot());
    float2 own = *chunk(rank + ranks - hop);
    channel.step += 1;
    channel.wait_for_credit();
    channel.send(slot(), make_float2(sum.x + own.x, sum.y + own.y));
  }
  *chunk(rank) = channel.receive(slot());
  if (threadIdx.x == 0)
    channels[blockIdx.x].step = channel.step + 1;
}

struct PhaseBarrier {
  uint64_t state;

  __device__ uint32_t address() { return __cvta_generic_to_shared(&state); }

  __device__ void start(int count) {
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(count));
#else
    state = 0;
#endif
  }

  __device__ void arrive() {
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
#else
    atomicAdd(reinterpret_cast<unsigned*>(&state), 1);
#endif
  }

  __device__ void fill(float* to, const float* from, int bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes));
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        ::"r"(uint32_t(__cvta_generic_to_shared(to))), "l"(from), "r"(bytes), "r"(address())
        : "memory");
#else
    for (int i = 0; i < bytes / 4; ++i) to[i] = from[i];
    atomicAdd(reinterpret_cast<unsigned*>(&state), 128);
#endif
  }

  __device__ void wait(int parity) {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{\n.reg .pred ready;\nAGAIN:\n"
        "mbarrier.try_wait.parity.shared::cta.b64 ready, [%0], %1;\n"
        "@ready bra DONE;\nbra AGAIN;\nDONE:\n}" ::"r"(address()), "r"(parity) : "memory");
#else
    while ((*reinterpret_cast<volatile unsigned*>(&state) >> 7 & 1) == parity) {
    }
#endif
  }
};

__global__ void bulk_pipeline(const float* in, float* out, int tiles) {
  constexpr int Stages = 3;
  __shared__ alignas(128) float buffers[Stages][256];
  __shared__ PhaseBarrier full[Stages], empty[Stages];
  if (threadIdx.x == 0) {
    for (int s = 0; s < Stages; ++s) {
      full[s].start(1);
      empty[s].start(128);
    }
  }
  __syncthreads();
  int stage = 0, phase = 0;
  auto advance = [&] {
    if (++stage == Stages) {
      stage = 0;
      phase ^= 1;
    }
  };
  if (threadIdx.x == 128) {
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      empty[stage].wait(phase ^ 1);
      full[stage].fill(buffers[stage], in + tile * 256, 1024);
      advance();
    }
  } else if (threadIdx.x < 128) {
    float peak = 0.f;
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      full[stage].wait(phase);
      float a = buffers[stage][threadIdx.x];
      float b = buffers[stage][threadIdx.x + 128];
      empty[stage].arrive();
      peak = fmaxf(peak, a * a + b * b);
      advance();
    }
    out[blockIdx.x * 128 + threadIdx.x] = peak;
  }
}

using DeviceCounter = cuda::atomic<unsigned, cuda::thread_scope_device>;

struct VersionedRecord {
  DeviceCounter next_ticket, serving, version;
  volatile float low, high;
};

__global__ void update_records(VersionedRecord* records, const int* which, float* values) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  VersionedRecord& record = records[which[i]];
  float value = values[i];
  float low, high;
  while (true) {
    unsigned before = record.version.load(cuda::memory_order_acquire);
    if (before & 1) continue;
    low = record.low;
    high = record.high;
    cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);
    if (record.version.load(cuda::memory_order_relaxed) == before) break;
  }
  if (value < low || value > high) {
    unsigned ticket = record.next_ticket.fetch_add(1, cuda::memory_order_relaxed);
    unsigned pause = 8;
    while (record.serving.load(cuda::memory_order_acquire) != ticket) {
      __nanosleep(pause);
      if (pause < 1024) pause *= 2;
    }
    record.version.fetch_add(1);
    record.low = fminf(record.low, value);
    record.high = fmaxf(record.high, value);
    record.version.fetch_add(1, cuda::memory_order_release);
    record.serving.store(ticket + 1, cuda::memory_order_release);
  }
  values[i] = (value - low) * (high - low);
}

__global__ void allocate_pages(unsigned* bitmap, int words, const int* wanted, int* pages,
                               unsigned long long* used, int* largest) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (wanted[i] == 0) return;
  auto active = cooperative_groups::coalesced_threads();
  int before = cooperative_groups::exclusive_scan(active, wanted[i]);
  if (active.thread_rank() == active.size() - 1)
    atomicAdd(used, (unsigned long long)(before + wanted[i]));
  atomicMax(largest, wanted[i]);
  int word = (i * 2654435761u >> 8) & (words - 1);
  for (int tries = 0; tries < words;) {
    unsigned taken = *(volatile unsigned*)&bitmap[word];
    if (taken == ~0u) {
      word = (word + 1) & (words - 1);
      tries++;
      continue;
    }
    int bit = __ffs(~taken) - 1;
    if (!(atomicOr(&bitmap[word], 1u << bit) >> bit & 1)) {
      pages[i] = word * 32 + bit;
      return;
    }
  }
  pages[i] = -1;
}

struct TreeNode {
  int keys[31];
  int count;
  int children[32];
};

__global__ void search_wide_tree(const TreeNode* nodes, const int* queries, int* results,
                                 int depth, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int lane = threadIdx.x % 32;
  bool pending = i < count;
  const int query = pending ? queries[i] : 0;
  int result = -1;
  while (unsigned waiting = __ballot_sync(~0u, pending)) {
    const int leader = __ffs(waiting) - 1;
    const int key = __shfl_sync(~0u, query, leader);
    int node = 0;
#pragma unroll 1
    for (int level = 0; level < depth; ++level) {
      const TreeNode* at = nodes + node;
      bool below = lane < at->count && at->keys[lane] <= key;
      node = at->children[__popc(__ballot_sync(~0u, below))];
    }
    if (lane == leader) {
      result = node;
      pending = false;
    }
  }
  if (i < count) results[i] = result;
}

__device__ inline int first_not_below(const long* sorted, int count, long key) {
  int low = 0;
  while (low < count) {
    int middle = (low + count) / 2;
    if (sorted[middle] < key)
      low = middle + 1;
    else
      count = middle;
  }
  return low;
}

__global__ void join_sorted(const long* left, const long* right, int right_count, int2* pairs,
                            int* total, int room) {
  using Scan = cub::WarpScan<int>;
  __shared__ Scan::TempStorage storage[4];
  int row = blockIdx.x * 128 + threadIdx.x;
  long key = left[row];
  int first = first_not_below(right, right_count, key);
  int last = first_not_below(right, right_count, key + 1);
  int place, all;
  Scan(storage[threadIdx.x / 32]).ExclusiveSum(last - first, place, all);
  int base = 0;
  if (threadIdx.x % 32 == 0)
    base = atomicAdd(total, all);
  place += __shfl_sync(~0u, base, 0);
  for (int match = first; match < last && place < room; match++)
    pairs[place++] = make_int2(row, match);
}

__global__ void trimmed_means(const float* samples, float* means) {
  using Sort = cub::WarpMergeSort<float, 2, 8>;
  __shared__ Sort::TempStorage storage[16];
  int group = blockIdx.x * 16 + threadIdx.x / 8;
  int member = threadIdx.x % 8;
  float mine[2];
  mine[0] = samples[group * 16 + member];
  mine[1] = samples[group * 16 + member + 8];
  Sort(storage[threadIdx.x / 8]).Sort(mine, [](float a, float b) { return a < b; });
  float kept = member == 0 || member == 7 ? 0.f : mine[0] + mine[1];
  atomicAdd(&means[group], kept / 12.f);
}

__global__ void parse_fields(const char* text, const int* starts, long* numbers, uint8_t* valid,
                             unsigned* checksums, int rows) {
  for (int row = blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += gridDim.x * blockDim.x) {
    const char* at = text + starts[row];
    const char* end = text + starts[row + 1];
    while (at < end && (*at == ' ' || *at == '\t'))
      ++at;
    bool negative = at < end && *at == '-';
    at += negative;
    long number = 0;
    unsigned crc = ~0u;
    bool good = at < end;
    for (; at < end && *at != ','; ++at) {
      char c = *at;
      crc ^= uint8_t(c);
      for (int bit = 0; bit < 4; ++bit)
        crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0);
      if (c >= '0' && c <= '9')
        number = number * 10 + (c - '0');
      else if (c != '_')
        good = false;
    }
    numbers[row] = negative ? -number : number;
    valid[row] = good;
    checksums[row] = ~crc;
  }
}

__global__ void run_task_graph(const int2* edges, const int* first_edge, int* blockers,
                               volatile int* ready, int* cursors, float* cells, int tasks) {
  __shared__ int task;
  for (;;) {
    if (threadIdx.x == 0) {
      int turn = atomicAdd(&cursors[0], 1);
      int found = tasks;
      if (turn < tasks)
        while ((found = ready[turn]) < 0) __nanosleep(100);
      task = found;
      __threadfence();
    }
    __syncthreads();
    const int mine = task;
    if (mine == tasks) return;
    cells[mine * blockDim.x + threadIdx.x] *= 0.5f;
    __threadfence();
    int bad = __syncthreads_count(isnan(cells[mine * blockDim.x + threadIdx.x]));
    for (int e = first_edge[mine] + threadIdx.x; e < first_edge[mine + 1]; e += blockDim.x) {
      int2 edge = edges[e];
      if (atomicSub(&blockers[edge.x], edge.y) == edge.y)
        ready[atomicAdd(&cursors[1], 1)] = edge.x;
    }
    if (bad && threadIdx.x == 0)
      atomicMin(&cursors[2], mine);
    __syncthreads();
  }
}
