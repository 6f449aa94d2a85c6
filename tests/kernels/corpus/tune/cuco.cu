// Kernels on cuCollections' hash tables.
#include <cuco/static_map.cuh>

namespace cg = cooperative_groups;

template <class Key, class Value, class Probing, int Bucket>
using Map = cuco::static_map_ref<Key, Value, cuda::thread_scope_device, cuda::std::equal_to<Key>, Probing,
                                 typename cuco::static_map<Key, Value, cuco::extent<size_t>, cuda::thread_scope_device,
                                                           cuda::std::equal_to<Key>, Probing,
                                                           cuco::cuda_allocator<cuco::pair<Key, Value>>,
                                                           cuco::storage<Bucket>>::storage_ref_type,
                                 cuco::insert_tag, cuco::insert_or_assign_tag, cuco::find_tag, cuco::erase_tag>;

template <class Map, class Body>
__device__ void each_key(long long count, Body body) {
    auto tile = cg::tiled_partition<Map::cg_size>(cg::this_thread_block());
    long long step = gridDim.x * (blockDim.x / Map::cg_size);
    for (long long at = (blockIdx.x * blockDim.x + threadIdx.x) / Map::cg_size; at < count; at += step) {
        if constexpr (Map::cg_size == 1)
            body(at);
        else
            body(at, tile);
    }
}

template <class Map>
__global__ void insert(Map map, const typename Map::value_type* pairs, long long count, bool* added) {
    each_key<Map>(count, [&](long long at, auto... tile) { added[at] = map.insert(tile..., pairs[at]); });
}

template <class Map>
__global__ void update(Map map, const typename Map::value_type* pairs, long long count) {
    each_key<Map>(count, [&](long long at, auto... tile) {
        if (pairs[at].second == 0)
            map.erase(tile..., pairs[at].first);
        else
            map.insert_or_assign(tile..., pairs[at]);
    });
}

template <class Map>
__global__ void look_up(Map map, typename Map::value_type* pairs, long long count) {
    each_key<Map>(count, [&](long long at, auto... tile) {
        auto found = map.find(tile..., pairs[at].first);
        if (found != map.end()) pairs[at].second = found->second;
    });
}

using Long = long long;
using Narrow = Map<int, int, cuco::linear_probing<1, cuco::murmurhash3_32<int>>, 2>;
using Wide = Map<Long, Long, cuco::double_hashing<4, cuco::xxhash_64<Long>>, 2>;
using Mixed = Map<Long, unsigned, cuco::linear_probing<8, cuco::xxhash_32<Long>>, 1>;
void* kernels[] = {
    (void*)insert<Narrow>, (void*)update<Narrow>, (void*)look_up<Narrow>, (void*)insert<Wide>,
    (void*)update<Wide>,   (void*)look_up<Wide>,  (void*)insert<Mixed>,   (void*)look_up<Mixed>,
};
