#include "plasma.cuh"

__device__ uint32_t next_word(Stream &stream) {
    uint32_t mixed = stream.words[0] ^ stream.words[0] << 11;
    for (int at = 0; at < 3; at++) stream.words[at] = stream.words[at + 1];
    stream.words[3] ^= stream.words[3] >> 19 ^ mixed ^ mixed >> 8;
    return stream.words[3];
}

__device__ double uniform(Stream &stream) {
    uint64_t high = next_word(stream) >> 6;
    return ((high << 27 | next_word(stream) >> 5) + .5) / 9007199254740992.;
}

__device__ Vector thermal(Stream &stream, double temperature) {
    double parts[4];
    for (int at = 0; at < 4; at += 2) {
        double radius = sqrt(-2 * temperature * log(uniform(stream)));
        sincospi(2 * uniform(stream), &parts[at], &parts[at + 1]);
        parts[at] *= radius;
        parts[at + 1] *= radius;
    }
    return {parts[0], parts[1], parts[2]};
}
