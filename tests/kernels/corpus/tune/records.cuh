// Element types and operators for the drivers of parallel primitives.
#pragma once

template <class T>
struct Ranked {
    T value;
    long long index;
};

template <class T>
struct Lowest {
    using first_argument_type = Ranked<T>;
    using result_type = Ranked<T>;
    __device__ Ranked<T> operator()(const Ranked<T>& a, const Ranked<T>& b) const {
        if (b.value < a.value || (b.value == a.value && b.index < a.index)) return b;
        return a;
    }
};

struct Moments {
    double mean, squares;
    int count;
};

struct Pool {
    using first_argument_type = Moments;
    using result_type = Moments;
    __device__ Moments operator()(const Moments& a, const Moments& b) const {
        if (a.count == 0) return b;
        if (b.count == 0) return a;
        int count = a.count + b.count;
        double step = b.mean - a.mean, share = double(b.count) / count;
        return {a.mean + step * share, a.squares + b.squares + step * step * share * a.count, count};
    }
};

struct Cell {
    int row;
    short column;
    float weight;
};

struct RowMajor {
    __host__ __device__ bool operator()(const Cell& a, const Cell& b) const {
        if (a.row != b.row) return a.row < b.row;
        if (a.column != b.column) return a.column < b.column;
        return a.weight > b.weight;
    }
};
