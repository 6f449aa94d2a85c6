// Dense arithmetic: matrix products, stencils, normalization and simulation.
#include <cuda_fp16.h>
#include <cstdint>

template <int Tile>
__global__ void gemm_tiled(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float a_tile[Tile][Tile];
  __shared__ float b_tile[Tile][Tile];
  int row = blockIdx.y * Tile + threadIdx.y;
  int col = blockIdx.x * Tile + threadIdx.x;
  float sum = 0.f;
  for (int base = 0; base < k; base += Tile) {
    int a_col = base + threadIdx.x;
    int b_row = base + threadIdx.y;
    a_tile[threadIdx.y][threadIdx.x] = row < m && a_col < k ? a[row * k + a_col] : 0.f;
    b_tile[threadIdx.y][threadIdx.x] = b_row < k && col < n ? b[b_row * n + col] : 0.f;
    __syncthreads();
    for (int i = 0; i < Tile; ++i)
      sum += a_tile[threadIdx.y][i] * b_tile[i][threadIdx.x];
    __syncthreads();
  }
  if (row < m && col < n)
    c[row * n + col] = sum;
}
template __global__ void gemm_tiled<16>(const float*, const float*, float*, int, int, int);

__global__ void gemv_half(const __half2* __restrict__ matrix, const __half2* __restrict__ x,
                          __half* y, int rows, int pairs, float scale) {
  int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  const __half2* line = matrix + (size_t)row * pairs;
  float total = 0.f;
  for (int i = threadIdx.x; i < pairs; i += 32) {
    float2 product = __half22float2(__hmul2(line[i], x[i]));
    total += product.x;
    total += product.y;
  }
  for (int step = 16; step > 0; step /= 2)
    total += __shfl_xor_sync(0xffffffff, total, step);
  if (threadIdx.x == 0)
    y[row] = __float2half(total * scale);
}

__global__ void heat_3d(const double* __restrict__ in, double* __restrict__ out, int nx, int ny,
                        int nz, double alpha) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < 1 || x >= nx - 1 || y < 1 || y >= ny - 1) return;
  int plane = nx * ny;
  int at = plane + y * nx + x;
  double below = in[at - plane];
  double here = in[at];
  for (int z = 1; z < nz - 1; ++z) {
    double above = in[at + plane];
    double across = in[at - 1] + in[at + 1];
    double along = in[at - nx] + in[at + nx];
    double laplacian = across + along + below + above - 6.0 * here;
    out[at] = here + alpha * laplacian;
    below = here;
    here = above;
    at += plane;
  }
}

__device__ inline int clamp_index(int value, int size) { return min(max(value, 0), size - 1); }

__global__ void sobel(const uint8_t* image, uint8_t* edges, int width, int height, float gain) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  int window[3][3];
  for (int dy = 0; dy < 3; ++dy) {
    const uint8_t* row = image + clamp_index(y + dy - 1, height) * width;
    for (int dx = 0; dx < 3; ++dx)
      window[dy][dx] = row[clamp_index(x + dx - 1, width)];
  }
  int gx = window[0][2] + 2 * window[1][2] + window[2][2];
  gx -= window[0][0] + 2 * window[1][0] + window[2][0];
  int gy = window[2][0] + 2 * window[2][1] + window[2][2];
  gy -= window[0][0] + 2 * window[0][1] + window[0][2];
  float magnitude = sqrtf(float(gx * gx + gy * gy)) * gain;
  edges[y * width + x] = (uint8_t)fminf(magnitude, 255.f);
}

template <typename Op>
__device__ float block_all_reduce(float value, float identity, Op op) {
  __shared__ float partial[32];
  for (int step = 16; step > 0; step >>= 1)
    value = op(value, __shfl_down_sync(0xffffffff, value, step));
  if (threadIdx.x % 32 == 0)
    partial[threadIdx.x / 32] = value;
  __syncthreads();
  value = threadIdx.x % 32 < blockDim.x / 32 ? partial[threadIdx.x % 32] : identity;
  for (int step = 16; step > 0; step >>= 1)
    value = op(value, __shfl_xor_sync(0xffffffff, value, step));
  __syncthreads();
  return value;
}

__global__ void softmax_rows(const float* logits, float* out, int columns) {
  const float* row = logits + (size_t)blockIdx.x * columns;
  float peak = -INFINITY;
  for (int i = threadIdx.x; i < columns; i += blockDim.x)
    peak = fmaxf(peak, row[i]);
  peak = block_all_reduce(peak, -INFINITY, [](float a, float b) { return fmaxf(a, b); });
  float sum = 0.f;
  for (int i = threadIdx.x; i < columns; i += blockDim.x)
    sum += expf(row[i] - peak);
  sum = block_all_reduce(sum, 0.f, [](float a, float b) { return a + b; });
  for (int i = threadIdx.x; i < columns; i += blockDim.x)
    out[(size_t)blockIdx.x * columns + i] = expf(row[i] - peak) / sum;
}

__global__ void nbody_forces(const float4* bodies, float3* acceleration, int count, float soft) {
  extern __shared__ float4 cached[];
  int self = blockIdx.x * blockDim.x + threadIdx.x;
  float4 me = bodies[min(self, count - 1)];
  float3 sum = {0.f, 0.f, 0.f};
  for (int base = 0; base < count; base += blockDim.x) {
    cached[threadIdx.x] = bodies[min(base + (int)threadIdx.x, count - 1)];
    __syncthreads();
    for (int j = 0; j < blockDim.x; ++j) {
      float4 other = cached[j];
      float dx = other.x - me.x;
      float dy = other.y - me.y;
      float dz = other.z - me.z;
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + soft);
      float pull = other.w * inverse * inverse * inverse;
      sum.x += dx * pull;
      sum.y += dy * pull;
      sum.z += dz * pull;
    }
    __syncthreads();
  }
  if (self < count)
    acceleration[self] = sum;
}

__device__ float normal_cdf(float d) {
  float t = 1.f / (1.f + 0.2316419f * fabsf(d));
  float series = t * (0.31938f + t * (-0.35656f + t * (1.78148f + t * (-1.82126f + t * 1.33027f))));
  float tail = 0.39894228f * __expf(-0.5f * d * d) * series;
  return d > 0.f ? 1.f - tail : tail;
}

__global__ void price_options(const float* spot, const float* strike, const float* years,
                              float2* prices, float rate, float volatility, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  float s = spot[i];
  float k = strike[i];
  float t = years[i];
  float spread = volatility * sqrtf(t);
  float d1 = (logf(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
  float n1 = normal_cdf(d1);
  float n2 = normal_cdf(d1 - spread);
  float discounted = k * expf(-rate * t);
  float call = s * n1 - discounted * n2;
  float put = discounted * (1.f - n2) - s * (1.f - n1);
  prices[i] = make_float2(call, put);
}

struct Shape {
  int sizes[4];
  long strides[4];
};

template <typename T>
__global__ void gather_strided(const T* in, T* out, Shape shape, int rank, long total) {
  long stride = (long)gridDim.x * blockDim.x;
  for (long i = (long)blockIdx.x * blockDim.x + threadIdx.x; i < total; i += stride) {
    long rest = i;
    long from = 0;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      if (axis >= rank) continue;
      from += rest % shape.sizes[axis] * shape.strides[axis];
      rest /= shape.sizes[axis];
    }
    out[i] = in[from];
  }
}
template __global__ void gather_strided<short>(const short*, short*, Shape, int, long);

__global__ void fft_stages(float2* signal, int log_size) {
  extern __shared__ float2 points[];
  int size = 1 << log_size;
  float2* mine = signal + (size_t)blockIdx.x * size;
  for (int i = threadIdx.x; i < size; i += blockDim.x)
    points[__brev(i) >> (32 - log_size)] = mine[i];
  for (int half = 1; half < size; half *= 2) {
    __syncthreads();
    int k = threadIdx.x & (half - 1);
    int low = 2 * (threadIdx.x - k) + k;
    float sine, cosine;
    sincospif(-float(k) / half, &sine, &cosine);
    float2 even = points[low];
    float2 odd = points[low + half];
    float re = odd.x * cosine - odd.y * sine;
    float im = odd.x * sine + odd.y * cosine;
    points[low] = make_float2(even.x + re, even.y + im);
    points[low + half] = make_float2(even.x - re, even.y - im);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < size; i += blockDim.x)
    mine[i] = points[i];
}

__device__ __noinline__ double kepler_anomaly(double mean, double eccentricity) {
  double anomaly = mean;
  for (int step = 0; step < 20; ++step) {
    double square = anomaly * anomaly;
    double sine = anomaly * (1.0 - square / 6.0);
    double error = anomaly - eccentricity * sine - mean;
    if (fabs(error) < 1e-12) break;
    anomaly -= error / (1.0 - eccentricity * (1.0 - 0.5 * square));
  }
  return anomaly;
}

__global__ void advance_orbits(const double2* elements, double* radius, double time, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  double2 orbit = elements[i];
  double motion = rsqrt(orbit.x * orbit.x * orbit.x);
  double anomaly = kepler_anomaly(motion * time, orbit.y);
  radius[i] = orbit.x * (1.0 - orbit.y * exp(-anomaly));
}

__global__ void quantize_groups(const float4* values, char4* packed, float* scales, int groups) {
  int group = (blockIdx.x * blockDim.x + threadIdx.x) / 8;
  int lane = threadIdx.x & 7;
  if (group >= groups) return;
  float4 v = values[group * 8 + lane];
  float peak = fmaxf(fabsf(v.x), fabsf(v.y));
  peak = fmaxf(peak, fmaxf(fabsf(v.z), fabsf(v.w)));
  unsigned mask = __activemask();
  for (int step = 4; step; step >>= 1)
    peak = fmaxf(peak, __shfl_xor_sync(mask, peak, step));
  float inverse = peak > 0.f ? __fdividef(127.f, peak) : 0.f;
  char4 q;
  q.x = __float2int_rn(v.x * inverse);
  q.y = __float2int_rn(v.y * inverse);
  q.z = __float2int_rn(v.z * inverse);
  q.w = __float2int_rn(v.w * inverse);
  packed[group * 8 + lane] = q;
  if (lane == 0)
    scales[group] = peak * (1.f / 127.f);
}
