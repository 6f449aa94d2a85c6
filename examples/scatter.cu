// A kernel that faults: its bound lets one thread too many read a cell's number.
struct Mesh {
    int width;
    const int *cells;
    double *heat;
};

__global__ void scatter(Mesh mesh, const double *source, double dt, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > n) return;
    int cell = mesh.cells[i];
    mesh.heat[(long)cell * mesh.width] = source[i] * dt;
}
