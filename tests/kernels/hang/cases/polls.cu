#include <cstdio>
#include <cassert>
#define K extern "C" __global__ void
K warn(volatile int *f, int *o) { long long t=clock64();
    while (*f == 0) { if (clock64()-t > 10000000000ll) { printf("slow\n"); t=clock64(); } }
    *o=1; }
K trap(volatile int *f, int *o) { long long t=clock64();
    while (*f == 0) { if (clock64()-t > 200000000000ll) { printf("timeout\n"); __trap(); } }
    *o=1; }
K peers(volatile int *f, int *o, int n) { bool all;
    do { all=true;
#pragma unroll 1
      for (int r=0;r<n;r++) all &= f[r]!=0; } while(!all);
    *o=1; }
K serve(volatile int *req, volatile int *resp) {
    for (;;) { int r;
        while ((r = req[threadIdx.x]) == 0) {}  // @serve_poll
        if (r < 0) return;
        resp[threadIdx.x] = r * 2; req[threadIdx.x] = 0; } }
K queue(volatile int *q, int *head, float *d, volatile int *done) {
    while (!*done) {  // @done_poll
        int j = q[blockIdx.x];  // @queue_poll
        if (j < 0) continue;
        d[j] += 1.f; q[blockIdx.x] = -1; } }
K steps(volatile int *f, float *d, int n) {
#pragma unroll 1
    for (int s=1;s<=n;s++) { d[s]+=1.f; while (*f < s) {} } }
K nccl(volatile unsigned long long *tail, volatile int *abortFlag, int *o, unsigned long long step) {
    int spins = 0;
    while (*tail + 8 < step) { if (++spins == 1000000) { if (*abortFlag) break; spins = 0; } }
    *o = 1; }
K fence(int *f, int *o) { while (*f == 0) { __threadfence(); } *o=1; }
K backoff(int *lock, int *o) { unsigned ns=8; while (atomicCAS(lock,0,1)) { __nanosleep(ns); if (ns<256) ns*=2; } *o+=1; __threadfence(); atomicExch(lock,0); }
K ttas(volatile int *lock, int *o) { for(;;){ while(*lock){} if(!atomicExch((int*)lock,1)) break; } *o+=1; __threadfence(); *lock=0; }
K sem(int *s, int *o) { while (atomicSub(s,1) <= 0) atomicAdd(s,1); *o=1; }  // @semaphore
