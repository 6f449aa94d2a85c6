// Machine-learning operators, written as their libraries write them: templates and inline PTX.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cstdint>

template <typename T, int N>
struct alignas(sizeof(T) * N) Packet {
  T values[N];
  __device__ T& operator[](int i) { return values[i]; }
};

__device__ __forceinline__ float warp_total(float value) {
#pragma unroll
  for (int mask = 16; mask >= 1; mask >>= 1)
    value += __shfl_xor_sync(~0u, value, mask);
  return value;
}

template <typename T, int Width>
__global__ void __launch_bounds__(256)
    add_rms_scale(T* __restrict__ x, T* __restrict__ residual, const T* __restrict__ weight,
                  int hidden, float epsilon) {
  using P = Packet<T, Width>;
  __shared__ float partial[8];
  __shared__ float factor;
  const int packets = hidden / Width;
  P* row = reinterpret_cast<P*>(x) + (int64_t)blockIdx.x * packets;
  P* kept = reinterpret_cast<P*>(residual) + (int64_t)blockIdx.x * packets;
  float energy = 0.f;
  for (int i = threadIdx.x; i < packets; i += blockDim.x) {
    P a = row[i];
    P b = kept[i];
#pragma unroll
    for (int j = 0; j < Width; ++j) {
      float joined = float(a[j]) + float(b[j]);
      energy += joined * joined;
      b[j] = T(joined);
    }
    kept[i] = b;
  }
  energy = warp_total(energy);
  if ((threadIdx.x & 31) == 0) partial[threadIdx.x >> 5] = energy;
  __syncthreads();
  if (threadIdx.x < 32) {
    energy = warp_total(threadIdx.x < 8 ? partial[threadIdx.x] : 0.f);
    if (threadIdx.x == 0) factor = rsqrtf(energy / hidden + epsilon);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < packets; i += blockDim.x) {
    P value = kept[i];
    P gain = reinterpret_cast<const P*>(weight)[i];
#pragma unroll
    for (int j = 0; j < Width; ++j)
      value[j] = T(float(value[j]) * factor * float(gain[j]));
    row[i] = value;
  }
}
template __global__ void add_rms_scale<__half, 4>(__half*, __half*, const __half*, int, float);

struct RotaryArguments {
  __nv_bfloat16* query;
  __nv_bfloat16* cache;
  const int64_t* positions;
  const int* pages;
  int heads, head_size, page_size;
  int64_t token_stride, page_stride;
  float log_base;
};

__global__ void rotate_and_cache(RotaryArguments args) {
  const int token = blockIdx.x;
  const int64_t position = args.positions[token];
  if (position < 0) return;
  const int page = args.pages[int(position) / args.page_size];
  const int within = int(position) % args.page_size;
  const int pairs = args.head_size / 2;
  for (int i = threadIdx.x; i < args.heads * pairs; i += blockDim.x) {
    const int head = i / pairs;
    const int pair = i - head * pairs;
    const float angle = position * exp2f(-args.log_base * pair / pairs);
    const float c = __cosf(angle);
    const float s = __sinf(angle);
    __nv_bfloat16* at = args.query + token * args.token_stride + head * args.head_size;
    const float x = __bfloat162float(at[pair]);
    const float y = __bfloat162float(at[pair + pairs]);
    __nv_bfloat16* to = args.cache + page * args.page_stride;
    to += (head * args.page_size + within) * args.head_size;
    to[pair] = __float2bfloat16(x * c - y * s);
    to[pair + pairs] = __float2bfloat16(y * c + x * s);
  }
}

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ void copy_16_async(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from));
#else
  *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
#endif
}

template <int Pending>
__device__ __forceinline__ void commit_and_wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending));
#endif
  __syncthreads();
}

__device__ __forceinline__ void load_fragments(uint32_t (&r)[4], const void* from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(from)));
}

__device__ __forceinline__ void multiply_add(float (&d)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a0), "r"(a1), "r"(b));
}

__global__ void __launch_bounds__(128)
    mma_double_buffered(const __half* a, const __half* b, __half2* c, int n, int k) {
  __shared__ uint4 stages[2][2][128];
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int swizzled = threadIdx.x ^ (threadIdx.x >> 3 & 1);
  a += (blockIdx.y * 64 + threadIdx.x / 2) * k + threadIdx.x % 2 * 8;
  b += (blockIdx.x * 64 + threadIdx.x / 2) * k + threadIdx.x % 2 * 8;
  float sums[8][4] = {};
  copy_16_async(&stages[0][0][swizzled], a);
  copy_16_async(&stages[0][1][swizzled], b);
  int stage = 0;
#pragma unroll 1
  for (int done = 16; done <= k; done += 16) {
    commit_and_wait<0>();
    if (done < k) {
      copy_16_async(&stages[stage ^ 1][0][swizzled], a + done);
      copy_16_async(&stages[stage ^ 1][1][swizzled], b + done);
    }
    uint32_t left[4], right[4];
    int slot = lane % 16 * 2 + (lane / 16 ^ lane >> 2 & 1);
    load_fragments(left, &stages[stage][0][warp * 32 + slot]);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      load_fragments(right, &stages[stage][1][j * 32 + slot]);
      multiply_add(sums[2 * j], left[0], left[1], right[0]);
      multiply_add(sums[2 * j + 1], left[0], left[1], right[1]);
      multiply_add(sums[2 * j], left[2], left[3], right[2]);
      multiply_add(sums[2 * j + 1], left[2], left[3], right[3]);
    }
    stage ^= 1;
  }
  int row = blockIdx.y * 64 + warp * 16 + lane / 4;
#pragma unroll
  for (int j = 0; j < 8; ++j) {
    int column = blockIdx.x * 32 + j * 4 + lane % 4;
    c[row * n + column] = __floats2half2_rn(sums[j][0], sums[j][1]);
    c[(row + 8) * n + column] = __floats2half2_rn(sums[j][2], sums[j][3]);
  }
}

__global__ void dequantize_dot(const uint32_t* __restrict__ nibbles, const __half2* scales,
                               const int2* activations, float* out, int words) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  nibbles += row * words;
  scales += row * (words >> 2);
  float total = 0.f;
#pragma unroll 2
  for (int i = threadIdx.x; i < words; i += warpSize) {
    const uint32_t word = __ldg(nibbles + i);
    const int low = word & 0x0f0f0f0f;
    const int high = (word >> 4) & 0x0f0f0f0f;
    const int2 x = activations[i];
    int dot = __dp4a(low, x.x, 0);
    dot = __dp4a(high, x.y, dot);
    const int plain = __dp4a(0x01010101, x.x, __dp4a(0x01010101, x.y, 0));
    const float2 scale = __half22float2(scales[i >> 2]);
    total += scale.x * dot - scale.y * plain;
  }
  total = warp_total(total);
  if (threadIdx.x == 0)
    out[row] = total;
}

template <int PerLane, int Chosen>
__global__ void route_experts(const float* gates, int* experts, float* shares, int* load) {
  const int token = blockIdx.x * (blockDim.x >> 5) + (threadIdx.x >> 5);
  const int lane = threadIdx.x & 31;
  float gate[PerLane];
  for (int i = 0; i < PerLane; ++i) {
    float logit = gates[(token * PerLane + i) * 32 + lane];
    gate[i] = 1.f / (1.f + __expf(-logit));
  }
#pragma unroll 1
  for (int turn = 0; turn < Chosen; ++turn) {
    float best = gate[0];
    int owner = lane;
    for (int i = 1; i < PerLane; ++i) {
      if (gate[i] > best) {
        best = gate[i];
        owner = i * 32 + lane;
      }
    }
    for (int mask = 16; mask > 0; mask /= 2) {
      float rival = __shfl_xor_sync(~0u, best, mask);
      int rival_owner = __shfl_xor_sync(~0u, owner, mask);
      if (rival > best || (rival == best && rival_owner < owner)) {
        best = rival;
        owner = rival_owner;
      }
    }
    for (int i = 0; i < PerLane; ++i)
      if (owner == i * 32 + lane) gate[i] = -1.f;
    if (lane == 0) {
      experts[token * Chosen + turn] = owner;
      shares[token * Chosen + turn] = best;
      atomicAdd(load + owner, 1);
    }
  }
}
template __global__ void route_experts<4, 2>(const float*, int*, float*, int*);

struct GeluSlope {
  __device__ float operator()(float x, float upstream) const {
    float cube = 0.044715f * x * x * x;
    float t = tanhf(0.7978846f * (x + cube));
    float left = 0.5f * (1.f + t);
    float right = 0.5f * x * (1.f - t * t) * (0.7978846f + 0.1070322f * x * x);
    return upstream * (left + right);
  }
};

template <int Unroll, typename F>
__global__ void elementwise(int count, F f, const float* first, const float* second, float* out) {
  const int base = blockIdx.x * blockDim.x * Unroll + threadIdx.x;
  float x[Unroll], y[Unroll];
#pragma unroll
  for (int i = 0; i < Unroll; ++i) {
    int at = base + i * blockDim.x;
    if (at < count) {
      x[i] = first[at];
      y[i] = second[at];
    }
  }
#pragma unroll
  for (int i = 0; i < Unroll; ++i) {
    int at = base + i * blockDim.x;
    if (at >= count) return;
    out[at] = f(x[i], y[i]);
  }
}
template __global__ void elementwise<3>(int, GeluSlope, const float*, const float*, float*);

__global__ void resample_backward(const float* slopes, const float2* grid, float* image, int height,
                                  int width, int channels, int samples) {
  int sample = blockIdx.x * blockDim.x + threadIdx.x;
  if (sample >= samples) return;
  float x = (grid[sample].x + 1.f) * 0.5f * (width - 1);
  float y = (grid[sample].y + 1.f) * 0.5f * (height - 1);
  int west = floorf(x);
  int north = floorf(y);
  float fx = x - west;
  float fy = y - north;
  auto spread = [&](float* plane, int row, int column, float amount) {
    if (row >= 0 && row < height && column >= 0 && column < width)
      atomicAdd(plane + row * width + column, amount);
  };
#pragma unroll 1
  for (int channel = 0; channel < channels; ++channel) {
    float* plane = image + (size_t)channel * height * width;
    float slope = slopes[channel * samples + sample];
    spread(plane, north, west, slope * (1.f - fx) * (1.f - fy));
    spread(plane, north, west + 1, slope * fx * (1.f - fy));
    spread(plane, north + 1, west, slope * (1.f - fx) * fy);
    spread(plane, north + 1, west + 1, slope * fx * fy);
  }
}

__global__ void suppress_boxes(const float4* boxes, unsigned long long* masks, int count,
                               float threshold) {
  __shared__ float4 theirs[64];
  if (blockIdx.y > blockIdx.x) return;
  const int rows = min(count - (int)blockIdx.y * 64, 64);
  const int columns = min(count - (int)blockIdx.x * 64, 64);
  if (threadIdx.x < columns)
    theirs[threadIdx.x] = boxes[blockIdx.x * 64 + threadIdx.x];
  __syncthreads();
  if (threadIdx.x >= rows) return;
  const int self = blockIdx.y * 64 + threadIdx.x;
  const float4 a = boxes[self];
  unsigned long long mask = 0;
  for (int i = blockIdx.x == blockIdx.y ? threadIdx.x + 1 : 0; i < columns; i++) {
    const float4 b = theirs[i];
    float wide = fmaxf(fminf(a.z, b.z) - fmaxf(a.x, b.x), 0.f);
    float tall = fmaxf(fminf(a.w, b.w) - fmaxf(a.y, b.y), 0.f);
    float common = wide * tall;
    float either = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y) - common;
    if (common > threshold * either)
      mask |= 1ull << i;
  }
  masks[self * gridDim.x + blockIdx.x] = mask;
}
