// Physics, graphics and signal processing.
#include <cstdint>

struct Vec3 {
  float x, y, z;
  __device__ Vec3 operator+(Vec3 o) const { return {x + o.x, y + o.y, z + o.z}; }
  __device__ Vec3 operator-(Vec3 o) const { return {x - o.x, y - o.y, z - o.z}; }
  __device__ Vec3 operator*(float s) const { return {x * s, y * s, z * s}; }
  __device__ float dot(Vec3 o) const { return x * o.x + y * o.y + z * o.z; }
};

__global__ void pair_forces(const Vec3* position, const int* list, const int* lengths, Vec3* force,
                            double* energy, float box, float cutoff, int atoms) {
  int atom = blockIdx.x * blockDim.x + threadIdx.x;
  if (atom >= atoms) return;
  Vec3 here = position[atom];
  Vec3 total{0, 0, 0};
  float potential = 0;
  float inverse_box = 1.f / box;
#pragma unroll 2
  for (int n = 0; n < lengths[atom]; n++) {
    Vec3 d = here - position[list[n * atoms + atom]];
    d.x -= box * rintf(d.x * inverse_box);
    d.y -= box * rintf(d.y * inverse_box);
    d.z -= box * rintf(d.z * inverse_box);
    float r2 = d.dot(d);
    if (r2 < cutoff * cutoff) {
      float s2 = 1.f / r2;
      float s6 = s2 * s2 * s2;
      total = total + d * (48.f * s2 * s6 * (s6 - 0.5f));
      potential += 4.f * s6 * (s6 - 1.f);
    }
  }
  force[atom] = total;
  atomicAdd(energy, 0.5 * potential);
}

__constant__ float lattice_weights[9];

__global__ void collide_and_stream(const float* __restrict__ from, float* __restrict__ to,
                                   const bool* solid, int nx, int ny, float omega) {
  constexpr int cx[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
  constexpr int cy[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y;
  const int cell = y * nx + x;
  if (x >= nx || solid[cell]) return;
  float f[9];
  float density = 0.f, ux = 0.f, uy = 0.f;
#pragma unroll
  for (int q = 0; q < 9; q++) {
    f[q] = from[q * nx * ny + cell - cy[q] * nx - cx[q]];
    density += f[q];
    ux += cx[q] * f[q];
    uy += cy[q] * f[q];
  }
  ux /= density;
  uy /= density;
  const float kinetic = 1.5f * (ux * ux + uy * uy);
#pragma unroll
  for (int q = 0; q < 9; q++) {
    float along = 3.f * (cx[q] * ux + cy[q] * uy);
    float settled = lattice_weights[q] * density * (1.f + along + 0.5f * along * along - kinetic);
    to[q * nx * ny + cell] = f[q] + omega * (settled - f[q]);
  }
}

struct GasState {
  double density, momentum, energy;
};

__device__ inline double pressure_of(const GasState& s, double gamma) {
  return (gamma - 1.0) * (s.energy - 0.5 * s.momentum * s.momentum / s.density);
}

__device__ inline double limited_slope(double behind, double ahead) {
  if (behind * ahead <= 0.0) return 0.0;
  return fabs(behind) < fabs(ahead) ? behind : ahead;
}

__global__ void shock_fluxes(const GasState* cells, GasState* fluxes, int count, double gamma) {
  int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
  if (i + 2 >= count) return;
  GasState l = cells[i];
  GasState r = cells[i + 1];
  double jump = r.density - l.density;
  l.density += 0.5 * limited_slope(l.density - cells[i - 1].density, jump);
  r.density -= 0.5 * limited_slope(jump, cells[i + 2].density - r.density);
  double pl = pressure_of(l, gamma);
  double pr = pressure_of(r, gamma);
  double ul = l.momentum / l.density;
  double ur = r.momentum / r.density;
  double speed = fmax(fabs(ul), fabs(ur)) + sqrt(gamma * pl / l.density);
  GasState flux;
  flux.density = 0.5 * (l.momentum + r.momentum - speed * (r.density - l.density));
  flux.momentum = 0.5 * (l.momentum * ul + pl + r.momentum * ur + pr);
  flux.momentum -= 0.5 * speed * (r.momentum - l.momentum);
  flux.energy = 0.5 * (ul * (l.energy + pl) + ur * (r.energy + pr));
  fluxes[i] = flux;
}

template <int N>
__global__ void factor_batched(float* matrices, int* failures) {
  __shared__ float a[N][N + 1];
  float* mine = matrices + blockIdx.x * N * N;
  const int row = threadIdx.x;
  for (int column = 0; column < N; column++)
    a[row][column] = mine[column * N + row];
#pragma unroll 1
  for (int pivot = 0; pivot < N; pivot++) {
    __syncwarp();
    float diagonal = a[pivot][pivot];
    if (diagonal <= 0.f) {
      if (row == 0) failures[blockIdx.x] = pivot + 1;
      break;
    }
    __syncwarp();
    if (row >= pivot)
      a[row][pivot] *= rsqrtf(diagonal);
    __syncwarp();
    for (int column = pivot + 1; column <= row; column++)
      a[row][column] -= a[row][pivot] * a[column][pivot];
  }
  __syncwarp();
  for (int column = 0; column < N; column++)
    mine[column * N + row] = column <= row ? a[row][column] : 0.f;
}
template __global__ void factor_batched<8>(float*, int*);

__global__ void march_volume(cudaTextureObject_t volume, uchar4* frame, Vec3 eye, int width,
                             float step, int most) {
  const unsigned px = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned py = blockIdx.y * blockDim.y + threadIdx.y;
  Vec3 ray{2.f * px / width - 1.f, 2.f * py / width - 1.f, 1.5f};
  ray = ray * (step * rsqrtf(ray.dot(ray)));
  Vec3 at = eye;
  float4 colour = make_float4(0, 0, 0, 0);
  int taken = 0;
  do {
    float sample = tex3D<float>(volume, at.x, at.y, at.z);
    float alpha = __saturatef(4.f * sample - 0.3f) * (1.f - colour.w);
    colour.x += alpha * sample;
    colour.y += alpha * sample * sample;
    colour.z += alpha * (1.f - sample);
    colour.w += alpha;
    at = at + ray;
  } while (++taken < most && colour.w < 0.98f);
  uchar4 pixel;
  pixel.x = 255.f * __powf(colour.x, 0.45f);
  pixel.y = 255.f * __powf(colour.y, 0.45f);
  pixel.z = 255.f * __powf(colour.z, 0.45f);
  pixel.w = 255;
  frame[py * width + px] = pixel;
}

__device__ inline void order_pair(int& a, int& b) {
  int low = min(a, b);
  b = max(a, b);
  a = low;
}

__global__ void median_luma(const uchar3* rgb, uint8_t* out, int pitch, int width, int height) {
  __shared__ uint8_t luma[18][18];
  const int left = blockIdx.x * 16 - 1;
  const int top = blockIdx.y * 16 - 1;
  for (int i = threadIdx.y * 16 + threadIdx.x; i < 18 * 18; i += 256) {
    int x = left + i % 18;
    int y = top + i / 18;
    uint8_t value = 0;
    if (x >= 0 && y >= 0 && x < width && y < height) {
      uchar3 p = rgb[y * pitch + x];
      value = (77 * p.x + 150 * p.y + 29 * p.z + 128) >> 8;
    }
    luma[i / 18][i % 18] = value;
  }
  __syncthreads();
  int a = luma[threadIdx.y][threadIdx.x + 1];
  int b = luma[threadIdx.y + 1][threadIdx.x];
  int c = luma[threadIdx.y + 1][threadIdx.x + 1];
  int d = luma[threadIdx.y + 1][threadIdx.x + 2];
  int e = luma[threadIdx.y + 2][threadIdx.x + 1];
  order_pair(a, b);
  order_pair(d, e);
  order_pair(a, d);
  order_pair(b, e);
  order_pair(b, c);
  order_pair(c, d);
  order_pair(b, c);
  out[(top + 1 + threadIdx.y) * pitch + left + 1 + threadIdx.x] = c;
}

__global__ void mix_down(const short2* samples, const float* taps, float2* out, int tap_count,
                         int decimation, float frequency) {
  extern __shared__ float cached_taps[];
  for (int t = threadIdx.x; t < tap_count; t += blockDim.x)
    cached_taps[t] = taps[t];
  __syncthreads();
  size_t index = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  const short2* window = samples + index * decimation;
  float re = 0.f;
  float im = 0.f;
  for (int t = 0; t < tap_count; t++) {
    short2 s = window[t];
    re = fmaf(cached_taps[t], s.x, re);
    im = fmaf(cached_taps[t], s.y, im);
  }
  float phase = atan2f(im, re) - frequency * index;
  float level = 10.f * log10f(re * re + im * im);
  out[index] = make_float2(level, phase);
}

__device__ inline uint64_t multiply_modulo(uint64_t a, uint64_t b, uint64_t prime, uint64_t twist) {
  uint64_t low = a * b;
  uint64_t high = __umul64hi(a, b);
  uint64_t fold = __umul64hi(low * twist, prime);
  return high < fold ? high - fold + prime : high - fold;
}

__global__ void modular_butterflies(uint64_t* values, const uint64_t* roots, uint64_t prime,
                                    uint64_t twist, int levels) {
  values += (size_t)blockIdx.x << levels;
  for (int level = levels - 1; level >= 0; level--) {
    unsigned group = threadIdx.x >> level;
    unsigned i = (group << (level + 1)) | (threadIdx.x & ((1u << level) - 1));
    unsigned j = i | 1u << level;
    uint64_t u = values[i];
    uint64_t v = multiply_modulo(values[j], roots[group], prime, twist);
    uint64_t sum = u + v;
    if (sum >= prime) sum -= prime;
    values[i] = sum;
    values[j] = u >= v ? u - v : u + prime - v;
    __syncthreads();
  }
}
