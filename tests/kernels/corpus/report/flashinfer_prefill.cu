#include <flashinfer/attention/default_prefill_params.cuh>
#include <flashinfer/attention/prefill.cuh>
#include <flashinfer/attention/variants.cuh>

using namespace flashinfer;

#ifdef PAGED
void *launch = (void *)BatchPrefillWithPagedKVCacheDispatched<
    true, 64, 128, 128, PosEncodingMode::kNone, false, MaskMode::kCausal,
    DefaultAttention<false, false, false, false>, BatchPrefillPagedParams<half, half, half, int>>;
#else
void *launch = (void *)BatchPrefillWithRaggedKVCacheDispatched<
    16, 64, 64, PosEncodingMode::kNone, false, MaskMode::kNone, DefaultAttention<false, true, true, false>,
    BatchPrefillRaggedParams<nv_bfloat16, nv_bfloat16, nv_bfloat16, int>>;
#endif
