#include "numeric.cuh"
#include "structures.cuh"
#include "synchronization.cuh"
#include "libraries.cuh"
