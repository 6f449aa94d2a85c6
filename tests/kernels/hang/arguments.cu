// Kernels whose arguments have many types and sizes.
struct Mesh { int *cells; int count; double *values; };
template <typename T, int N> struct Table { T entries[N]; };
enum class Mode : int { first, second };

__global__ void typed(Mesh mesh, const double *in, double step, int count, float scale, bool flag,
                      unsigned long long seed, short shift, Mode mode) {
    if (flag) mesh.values[count] = in[seed] * step * scale + shift + (int)mode;
}

extern "C" __global__ void unmangled(int *out, float scale) { *out *= scale; }

__global__ void large(Table<int, 1000> table, int *out) { *out = table.entries[*out]; }

template <typename... Ts> __global__ void values(Ts... each) {}
template __global__ void values(double, int);

template <typename... Ts> __global__ void pointers(Ts *...each) {}
template __global__ void pointers(double *, int *);

__global__ void none() {}
