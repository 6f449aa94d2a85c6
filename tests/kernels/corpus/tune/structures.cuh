// Integer work on irregular data: sorts, scans, tables, trees and graphs.
#include <cassert>
#include <cstdint>

__global__ void bitonic_sort(unsigned* keys, unsigned* values) {
  __shared__ unsigned key[512];
  __shared__ unsigned value[512];
  unsigned self = threadIdx.x;
  unsigned at = blockIdx.x * 512 + self;
  key[self] = keys[at];
  value[self] = values[at];
  __syncthreads();
  for (unsigned run = 2; run <= blockDim.x; run <<= 1) {
    for (unsigned gap = run >> 1; gap > 0; gap >>= 1) {
      unsigned partner = self ^ gap;
      bool ascending = (self & run) == 0;
      if (partner > self && (key[self] > key[partner]) == ascending) {
        unsigned held = key[self];
        key[self] = key[partner];
        key[partner] = held;
        held = value[self];
        value[self] = value[partner];
        value[partner] = held;
      }
      __syncthreads();
    }
  }
  keys[at] = key[self];
  values[at] = value[self];
}

__global__ void scan_blocks(const int* in, int* out, int* totals, int count) {
  __shared__ int tree[512];
  int self = threadIdx.x;
  int first = blockIdx.x * 512 + 2 * self;
  tree[2 * self] = first < count ? in[first] : 0;
  tree[2 * self + 1] = first + 1 < count ? in[first + 1] : 0;
  int gap = 1;
  for (int active = blockDim.x; active > 0; active >>= 1, gap <<= 1) {
    __syncthreads();
    if (self < active)
      tree[gap * (2 * self + 2) - 1] += tree[gap * (2 * self + 1) - 1];
  }
  if (self == 0) {
    totals[blockIdx.x] = tree[511];
    tree[511] = 0;
  }
  for (int active = 1; active < 512; active <<= 1) {
    gap >>= 1;
    __syncthreads();
    if (self < active) {
      int left = gap * (2 * self + 1) - 1;
      int carried = tree[left];
      tree[left] = tree[left + gap];
      tree[left + gap] += carried;
    }
  }
  __syncthreads();
  if (first < count) out[first] = tree[2 * self];
  if (first + 1 < count) out[first + 1] = tree[2 * self + 1];
}

__device__ inline uint64_t mix_bits(uint64_t key) {
  key ^= key >> 33;
  key *= 0xff51afd7ed558ccdull;
  key ^= key >> 29;
  key *= 0xc4ceb9fe1a85ec53ull;
  return key ^ key >> 32;
}

__global__ void hash_accumulate(unsigned long long* slots, float* sums, const uint64_t* keys,
                                const float* amounts, unsigned capacity, int count, int* full) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  uint64_t key = keys[i];
  assert(key != 0);
  unsigned slot = unsigned(mix_bits(key)) % capacity;
  for (unsigned probes = 0; probes < capacity; ++probes) {
    unsigned long long seen = atomicCAS(&slots[slot], 0ull, key);
    if (seen == 0 || seen == key) {
      atomicAdd(&sums[slot], amounts[i]);
      return;
    }
    slot = slot + 1 == capacity ? 0 : slot + 1;
  }
  atomicExch(full, 1);
}

__global__ void histogram_bytes(const uchar4* data, unsigned* bins, size_t words) {
  __shared__ unsigned local[256];
  for (int i = threadIdx.x; i < 256; i += blockDim.x)
    local[i] = 0;
  __syncthreads();
  size_t stride = (size_t)gridDim.x * blockDim.x;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < words; i += stride) {
    uchar4 word = data[i];
    atomicAdd(&local[word.x], 1);
    atomicAdd(&local[word.y], 1);
    atomicAdd(&local[word.z], 1);
    atomicAdd(&local[word.w], 1);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += blockDim.x)
    if (local[i] != 0)
      atomicAdd(&bins[i], local[i]);
}

__global__ void expand_frontier(const int* offsets, const int* neighbours, const int* frontier,
                                int size, int* depth, int* next, int* next_size, int level) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  int vertex = frontier[i];
  int end = offsets[vertex + 1];
  for (int edge = offsets[vertex]; edge < end; ++edge) {
    int other = neighbours[edge];
    if (depth[other] != -1) continue;
    if (atomicCAS(&depth[other], -1, level + 1) == -1) {
      int place = atomicAdd(next_size, 1);
      next[place] = other;
    }
  }
}

struct BoxNode {
  float low[3], high[3];
  int left, right;
};

__device__ bool overlaps(const BoxNode& node, float3 point, float radius) {
  if (point.x + radius < node.low[0] || point.x - radius > node.high[0]) return false;
  if (point.y + radius < node.low[1] || point.y - radius > node.high[1]) return false;
  return point.z + radius >= node.low[2] && point.z - radius <= node.high[2];
}

__global__ void count_neighbours(const BoxNode* nodes, const float3* points, int* counts,
                                 float radius, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  float3 point = points[i];
  int stack[32];
  int top = 0;
  int found = 0;
  stack[top++] = 0;
  while (top > 0) {
    const BoxNode& node = nodes[stack[--top]];
    if (!overlaps(node, point, radius)) continue;
    if (node.left < 0) {
      found += node.right;
    } else {
      stack[top++] = node.left;
      stack[top++] = node.right;
    }
  }
  counts[i] = found;
}

__global__ void run_bytecode(const uint32_t* program, int length, int* cells) {
  int* mine = cells + (blockIdx.x * blockDim.x + threadIdx.x) * 16;
  int accumulator = 0;
  for (int pc = 0; pc < length; ++pc) {
    uint32_t word = program[pc];
    int operand = int(word) >> 8;
    switch (word & 0xff) {
      case 0: accumulator = operand; break;
      case 1: accumulator += mine[operand & 15]; break;
      case 2: accumulator *= mine[operand & 15]; break;
      case 3: mine[operand & 15] = accumulator; break;
      case 4: accumulator = __popc(accumulator) + __clz(operand); break;
      case 5: if (accumulator > 0) pc += operand; break;
      case 6: accumulator /= operand | 1; break;
      case 7: accumulator = abs(accumulator - operand); break;
      default: return;
    }
  }
  mine[0] = accumulator;
}

__device__ inline void quarter_round(uint32_t& a, uint32_t& b, uint32_t& c, uint32_t& d) {
  a += b;
  d = __funnelshift_l(d ^ a, d ^ a, 16);
  c += d;
  b = __funnelshift_l(b ^ c, b ^ c, 12);
  a += b;
  d = __funnelshift_l(d ^ a, d ^ a, 8);
  c += d;
  b = __funnelshift_l(b ^ c, b ^ c, 7);
}

__global__ void scramble_blocks(uint4* blocks, uint4 key, int rounds) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  uint4 low = blocks[2 * i];
  uint4 high = blocks[2 * i + 1];
  low.x ^= key.x + i;
  high.y ^= key.y;
  for (int round = 0; round < rounds; ++round) {
    quarter_round(low.x, low.z, high.x, high.z);
    quarter_round(low.y, low.w, high.y, high.w);
    low.z += key.z;
    high.w ^= key.w;
  }
  blocks[2 * i] = low;
  blocks[2 * i + 1] = high;
}
