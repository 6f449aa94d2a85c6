// Dense arithmetic: matrix products, stencils, normalization and simulation.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cstdint>

template <int Block, int Depth, int Each>
__global__ void gemm_registers(const float* __restrict__ a, const float* __restrict__ b, float* c,
                               int n, int k, float alpha, float beta) {
  __shared__ float a_panel[Depth][Block];
  __shared__ float b_panel[Depth][Block];
  int tx = threadIdx.x % (Block / Each);
  int ty = threadIdx.x / (Block / Each);
  a += blockIdx.y * Block * k;
  b += blockIdx.x * Block;
  float sum[Each][Each] = {};
  for (int base = 0; base < k; base += Depth) {
    a_panel[threadIdx.x % Depth][threadIdx.x / Depth] =
        a[threadIdx.x / Depth * k + base + threadIdx.x % Depth];
    b_panel[threadIdx.x / Block][threadIdx.x % Block] =
        b[(base + threadIdx.x / Block) * n + threadIdx.x % Block];
    __syncthreads();
    for (int d = 0; d < Depth; ++d) {
      float column[Each], row[Each];
      for (int i = 0; i < Each; ++i) column[i] = a_panel[d][ty * Each + i];
      for (int j = 0; j < Each; ++j) row[j] = b_panel[d][tx * Each + j];
      for (int i = 0; i < Each; ++i)
        for (int j = 0; j < Each; ++j)
          sum[i][j] += column[i] * row[j];
    }
    __syncthreads();
  }
  for (int i = 0; i < Each; ++i) {
    float* line = c + (blockIdx.y * Block + ty * Each + i) * n + blockIdx.x * Block + tx * Each;
    for (int j = 0; j < Each; ++j)
      line[j] = alpha * sum[i][j] + beta * line[j];
  }
}
template __global__ void gemm_registers<64, 4, 4>(const float*, const float*, float*, int, int,
                                                  float, float);

__global__ void spmv_rows(const int* starts, const int* columns, const double* entries,
                          const double* x, double* y, int rows) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  int lane = threadIdx.x % 32;
  if (row >= rows) return;
  double dot = 0.0;
  int end = starts[row + 1];
  for (int i = starts[row] + lane; i < end; i += 32)
    dot += entries[i] * x[columns[i]];
  for (int gap = 16; gap > 0; gap >>= 1)
    dot += __shfl_down_sync(0xffffffff, dot, gap);
  if (lane == 0)
    y[row] = dot;
}

__global__ void wave_2d(const float* now, const float* before, const float* speed, float* next,
                        int width, int height, float dt) {
  __shared__ float tile[18][18];
  int x = blockIdx.x * 16 + threadIdx.x;
  int y = blockIdx.y * 16 + threadIdx.y;
  int tx = threadIdx.x + 1;
  int ty = threadIdx.y + 1;
  int at = y * width + x;
  tile[ty][tx] = now[at];
  if (threadIdx.x == 0) tile[ty][0] = x > 0 ? now[at - 1] : 0.f;
  if (threadIdx.x == 15) tile[ty][17] = x < width - 1 ? now[at + 1] : 0.f;
  if (threadIdx.y == 0) tile[0][tx] = y > 0 ? now[at - width] : 0.f;
  if (threadIdx.y == 15) tile[17][tx] = y < height - 1 ? now[at + width] : 0.f;
  __syncthreads();
  float curvature = tile[ty][tx - 1] + tile[ty][tx + 1];
  curvature += tile[ty - 1][tx] + tile[ty + 1][tx];
  curvature -= 4.f * tile[ty][tx];
  float courant = speed[at] * dt;
  next[at] = 2.f * tile[ty][tx] - before[at] + courant * courant * curvature;
}

__constant__ float filter_taps[25];

__global__ void convolve_channels(const float* in, float* out, int width, int height,
                                  int channels, float bias) {
  int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  if (pixel >= width * height) return;
  int x = pixel % width;
  int y = pixel / width;
  float sum = bias;
  for (int channel = 0; channel < channels; ++channel) {
    const float* plane = in + channel * width * height;
    for (int dy = -1; dy <= 1; ++dy) {
      if (y + dy < 0 || y + dy >= height) continue;
      for (int dx = -2; dx <= 2; ++dx) {
        if (x + dx >= 0 && x + dx < width)
          sum += plane[(y + dy) * width + x + dx] * filter_taps[(dy + 1) * 5 + dx + 2];
      }
    }
  }
  out[pixel] = fmaxf(sum, 0.f);
}

__device__ inline float warp_sum(float value) {
  for (int mask = 16; mask > 0; mask >>= 1)
    value += __shfl_xor_sync(0xffffffff, value, mask);
  return value;
}

template <typename T>
__global__ void layer_norm(const T* in, const T* gamma, const T* beta, T* out, int width) {
  const T* row = in + (size_t)blockIdx.x * width;
  float sum = 0.f;
  for (int i = threadIdx.x; i < width; i += 32)
    sum += float(row[i]);
  float mean = warp_sum(sum) / width;
  float spread = 0.f;
  for (int i = threadIdx.x; i < width; i += 32) {
    float centred = float(row[i]) - mean;
    spread += centred * centred;
  }
  float scale = rsqrtf(warp_sum(spread) / width + 1e-5f);
  for (int i = threadIdx.x; i < width; i += 32) {
    float normal = (float(row[i]) - mean) * scale;
    out[(size_t)blockIdx.x * width + i] = T(normal * float(gamma[i]) + float(beta[i]));
  }
}
using Brain = __nv_bfloat16;
template __global__ void layer_norm<Brain>(const Brain*, const Brain*, const Brain*, Brain*, int);

__global__ void attend_online(const float* queries, const float* keys, const float* values,
                              float* out, int length, float scale) {
  int lane = threadIdx.x;
  float query = queries[blockIdx.x * 32 + lane] * scale;
  float peak = -INFINITY;
  float weight = 0.f;
  float result = 0.f;
  for (int t = 0; t <= min((int)blockIdx.x, length - 1); ++t) {
    float score = warp_sum(query * keys[t * 32 + lane]);
    float new_peak = fmaxf(peak, score);
    float fade = __expf(peak - new_peak);
    float share = __expf(score - new_peak);
    weight = weight * fade + share;
    result = result * fade + share * values[t * 32 + lane];
    peak = new_peak;
  }
  out[blockIdx.x * 32 + lane] = result / weight;
}

struct AdamSettings {
  float rate, beta1, beta2, epsilon, decay;
  int step;
};

__global__ void adam_update(float* weights, const __half* gradients, float* first, float* second,
                            AdamSettings settings, size_t count) {
  float correction = 1.f - __powf(settings.beta1, settings.step);
  size_t stride = (size_t)blockDim.x * gridDim.x;
  for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride) {
    float gradient = __half2float(gradients[i]);
    if (!isfinite(gradient)) continue;
    float m = settings.beta1 * first[i] + (1.f - settings.beta1) * gradient;
    float v = settings.beta2 * second[i] + (1.f - settings.beta2) * gradient * gradient;
    first[i] = m;
    second[i] = v;
    float change = m / correction / (sqrtf(v) + settings.epsilon);
    weights[i] -= settings.rate * (change + settings.decay * weights[i]);
  }
}

__device__ inline float next_uniform(uint64_t& state) {
  state = state * 6364136223846793005ull + 1442695040888963407ull;
  uint32_t bits = uint32_t((state >> 18 ^ state) >> 27);
  return (bits >> 8) * (1.f / 16777216.f) + 1e-9f;
}

__global__ void random_walks(float* payoff, uint64_t seed, int steps, float drift, float noise,
                             float barrier) {
  unsigned path = blockIdx.x * blockDim.x + threadIdx.x;
  uint64_t state = seed + path * 0x9e3779b97f4a7c15ull;
  float price = 1.f;
  for (int step = 0; step < steps; ++step) {
    float radius = sqrtf(-2.f * logf(next_uniform(state)));
    float normal = radius * cospif(2.f * next_uniform(state));
    price *= expf(drift + noise * normal);
    if (price > barrier) {
      price = 0.f;
      break;
    }
  }
  payoff[path] = fmaxf(price - 1.f, 0.f);
}

__global__ void solve_tridiagonal(const double* lower, double* diagonal, const double* upper,
                                  double* right, int size, int systems) {
  int system = blockIdx.x * blockDim.x + threadIdx.x;
  if (system >= systems) return;
  int at = system;
  for (int i = 1; i < size; ++i) {
    at += systems;
    double factor = lower[at] / diagonal[at - systems];
    diagonal[at] -= factor * upper[at - systems];
    right[at] -= factor * right[at - systems];
  }
  right[at] /= diagonal[at];
  for (int i = size - 2; i >= 0; --i) {
    at -= systems;
    right[at] = (right[at] - upper[at] * right[at + systems]) / diagonal[at];
  }
}

__device__ __noinline__ float hit_sphere(float4 sphere, float3 ray) {
  float along = sphere.x * ray.x + sphere.y * ray.y + sphere.z * ray.z;
  float distance = sphere.x * sphere.x + sphere.y * sphere.y + sphere.z * sphere.z;
  float inside = sphere.w * sphere.w - distance + along * along;
  if (inside < 0.f) return INFINITY;
  return along - sqrtf(inside);
}

__global__ void trace_spheres(const float4* spheres, int count, uchar4* frame, int width) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  float u = 2.f * x / width - 1.f;
  float v = 2.f * y / width - 1.f;
  float inverse = rsqrtf(u * u + v * v + 1.f);
  float3 ray = make_float3(u * inverse, v * inverse, inverse);
  float nearest = INFINITY;
  int which = -1;
  for (int i = 0; i < count; ++i) {
    float depth = hit_sphere(spheres[i], ray);
    if (depth < nearest) {
      nearest = depth;
      which = i;
    }
  }
  unsigned char shade = which < 0 ? 0 : 255.f * __saturatef(4.f / nearest);
  frame[y * width + x] = make_uchar4(shade, shade * (which & 1), which * 40, 255);
}

template <typename T, int Tile>
__global__ void transpose_tiles(const T* in, T* out, int rows, int columns) {
  __shared__ T tile[Tile][Tile + 1];
  int x = blockIdx.x * Tile + threadIdx.x;
  int y = blockIdx.y * Tile + threadIdx.y;
  for (int j = 0; j < Tile; j += 8)
    if (x < columns && y + j < rows)
      tile[threadIdx.y + j][threadIdx.x] = in[(size_t)(y + j) * columns + x];
  __syncthreads();
  x = blockIdx.y * Tile + threadIdx.x;
  y = blockIdx.x * Tile + threadIdx.y;
  for (int j = 0; j < Tile; j += 8)
    if (x < rows && y + j < columns)
      out[(size_t)(y + j) * rows + x] = tile[threadIdx.x][threadIdx.y + j];
}
template __global__ void transpose_tiles<double, 32>(const double*, double*, int, int);
