#include "transport.cuh"

__device__ void store(Bank bank, Neutron neutron) {
    int slot = atomicAdd(bank.size, 1);
    if (slot < bank.capacity) bank.neutrons[slot] = neutron;
    else if (slot == bank.capacity) printf("the bank is full in generation %d\n", neutron.generation);
}

__device__ void split(const Bank &bank, Neutron *neutron, int depth) {
    if (neutron->weight < 2 || depth == 0) return store(bank, *neutron);
    Neutron twin = *neutron;
    twin.weight = neutron->weight /= 2;
    twin.seed = skip(twin.seed, 1ull << (20 + depth));
    split(bank, &twin, depth - 1);
    split(bank, neutron, depth - 1);
}
