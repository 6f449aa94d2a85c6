#include "plasma.cuh"

__device__ Vector cross(Vector a, Vector b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

__device__ Vector unit(Vector vector) {
    double length = sqrt(vector.dot(vector));
    assert(length > 0);
    return {vector.x / length, vector.y / length, vector.z / length};
}

__device__ Vector deflect(Vector vector, double cosine, double azimuth) {
    Vector along = unit(vector);
    Vector first = unit(cross(along, fabs(along.x) < .7 ? Vector{1, 0, 0} : Vector{0, 1, 0}));
    Vector aside = first * cos(azimuth) + cross(along, first) * sin(azimuth);
    return (along * cosine + aside * sqrt(1 - cosine * cosine)) * vector.dot(along);
}

__device__ bool solve(double matrix[3][4], Vector *solution) {
    int order[3] = {0, 1, 2};
    for (int column = 0; column < 3; column++) {
        for (int row = column + 1; row < 3; row++) {
            if (fabs(matrix[order[row]][column]) <= fabs(matrix[order[column]][column])) continue;
            int kept = order[row];
            order[row] = order[column];
            order[column] = kept;
        }
        double *pivot = matrix[order[column]];
        if (pivot[column] == 0) return false;
        for (int row = 0; row < 3; row++) {
            if (row == order[column]) continue;
            double factor = matrix[row][column] / pivot[column];
            for (int at = column; at < 4; at++) matrix[row][at] -= factor * pivot[at];
        }
    }
    solution->x = matrix[order[0]][3] / matrix[order[0]][0];
    solution->y = matrix[order[1]][3] / matrix[order[1]][1];
    solution->z = matrix[order[2]][3] / matrix[order[2]][2];
    return true;
}
