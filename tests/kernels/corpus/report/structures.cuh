// Integer work on irregular data: sorts, scans, tables, trees and graphs.
#include <cassert>
#include <cstdint>

__device__ int merge_split(const int* a, int a_size, const int* b, int b_size, int diagonal) {
  int low = max(0, diagonal - b_size);
  int high = min(diagonal, a_size);
  while (low < high) {
    int middle = (low + high) / 2;
    if (a[middle] <= b[diagonal - 1 - middle])
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

__global__ void merge_runs(const int* a, int a_size, const int* b, int b_size, int* out) {
  int first = (blockIdx.x * blockDim.x + threadIdx.x) * 4;
  if (first >= a_size + b_size) return;
  int i = merge_split(a, a_size, b, b_size, first);
  int j = first - i;
  for (int k = first; k < min(first + 4, a_size + b_size); ++k) {
    bool take_a = j >= b_size || (i < a_size && a[i] <= b[j]);
    if (take_a)
      out[k] = a[i++];
    else
      out[k] = b[j++];
  }
}

__global__ void radix_scatter(const unsigned* in, unsigned* out, const unsigned* bases, int shift) {
  __shared__ unsigned counts[8][16];
  int warp = threadIdx.x / 32;
  int lane = threadIdx.x % 32;
  if (lane < 16) counts[warp][lane] = 0;
  __syncwarp();
  unsigned key = in[blockIdx.x * 256 + threadIdx.x];
  unsigned digit = key >> shift & 15;
  unsigned peers = __match_any_sync(0xffffffff, digit);
  unsigned rank = __popc(peers & ((1u << lane) - 1));
  if (rank == 0)
    counts[warp][digit] = __popc(peers);
  __syncthreads();
  unsigned place = bases[digit * gridDim.x + blockIdx.x] + rank;
  for (int earlier = 0; earlier < warp; ++earlier)
    place += counts[earlier][digit];
  out[place] = key;
}

__device__ inline unsigned slot_of(unsigned key, unsigned salt, unsigned size) {
  unsigned hash = (key ^ salt) * 0x85ebca6bu;
  hash ^= hash >> 13;
  hash *= 0xc2b2ae35u;
  return __umulhi(hash, size);
}

__global__ void cuckoo_insert(unsigned long long* table, unsigned size, const uint2* pairs,
                              int count, uint3 salts, unsigned* failures) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  assert(size > 0);
  unsigned long long entry = (unsigned long long)pairs[i].x << 32 | pairs[i].y;
  unsigned slot = slot_of(pairs[i].x, salts.x, size);
  for (int evictions = 0; evictions < 100; ++evictions) {
    entry = atomicExch(&table[slot], entry);
    unsigned key = entry >> 32;
    if (key == 0xffffffff) return;
    unsigned first = slot_of(key, salts.x, size);
    unsigned second = slot_of(key, salts.y, size);
    if (slot == first)
      slot = second;
    else if (slot == second)
      slot = slot_of(key, salts.z, size);
    else
      slot = first;
  }
  atomicAdd(failures, 1);
}

__global__ void assign_clusters(const float2* points, const float2* centres, int k, int count,
                                int* labels, float2* sums, int* members) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  float2 point = points[i];
  float best = 3.4e38f;
  int label = 0;
  for (int c = 0; c < k; ++c) {
    float dx = point.x - centres[c].x;
    float dy = point.y - centres[c].y;
    float distance = dx * dx + dy * dy;
    if (distance < best) {
      best = distance;
      label = c;
    }
  }
  labels[i] = label;
  atomicAdd(&sums[label].x, point.x);
  atomicAdd(&sums[label].y, point.y);
  atomicAdd(&members[label], 1);
}

__device__ int find_root(volatile int* parent, int vertex) {
  int above = parent[vertex];
  while (above != vertex) {
    int next = parent[above];
    parent[vertex] = next;
    vertex = above;
    above = next;
  }
  return vertex;
}

__global__ void join_components(const int2* edges, int count, int* parent) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += blockDim.x * gridDim.x) {
    int a = edges[i].x;
    int b = edges[i].y;
    while (true) {
      a = find_root(parent, a);
      b = find_root(parent, b);
      if (a == b) break;
      int high = max(a, b);
      if (atomicCAS(&parent[high], high, min(a, b)) == high) break;
    }
  }
}

__global__ void edit_distances(const char* words, const int* lengths, const char* pattern,
                               int pattern_length, int* distances) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  const char* word = words + id * 32;
  int row[33];
  for (int j = 0; j <= pattern_length; ++j)
    row[j] = j;
  for (int i = 1; i <= lengths[id]; ++i) {
    int diagonal = row[0];
    row[0] = i;
    for (int j = 1; j <= pattern_length; ++j) {
      int replace = diagonal + (word[i - 1] != pattern[j - 1]);
      diagonal = row[j];
      row[j] = min(replace, min(row[j], row[j - 1]) + 1);
    }
  }
  distances[id] = row[pattern_length];
}

__global__ void decode_varints(const uint8_t* bytes, const unsigned* starts, int64_t* out,
                               int per_thread, int* malformed) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  const uint8_t* cursor = bytes + starts[id];
  int64_t running = 0;
  for (int i = 0; i < per_thread; ++i) {
    uint64_t raw = 0;
    int shift = 0;
    uint8_t byte;
    do {
      byte = *cursor++;
      raw |= uint64_t(byte & 0x7f) << shift;
      shift += 7;
    } while (byte & 0x80 && shift < 70);
    if (shift >= 70)
      atomicMin(malformed, id);
    running += int64_t(raw >> 1) ^ -int64_t(raw & 1);
    out[(size_t)id * per_thread + i] = running;
  }
}

template <typename T, unsigned Threads>
__global__ void arg_max(const T* in, unsigned count, T* peaks, unsigned* places) {
  __shared__ T peak[Threads];
  __shared__ unsigned place[Threads];
  unsigned self = threadIdx.x;
  T best = in[0];
  unsigned where = 0;
  for (unsigned i = blockIdx.x * Threads + self; i < count; i += Threads * gridDim.x) {
    if (in[i] > best) {
      best = in[i];
      where = i;
    }
  }
  peak[self] = best;
  place[self] = where;
  for (unsigned half = Threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (self < half && peak[self + half] > peak[self]) {
      peak[self] = peak[self + half];
      place[self] = place[self + half];
    }
  }
  if (self == 0) {
    peaks[blockIdx.x] = peak[0];
    places[blockIdx.x] = place[0];
  }
}
template __global__ void arg_max<float, 128>(const float*, unsigned, float*, unsigned*);
