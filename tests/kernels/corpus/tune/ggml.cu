// ggml's kernels. Its small files are compiled in groups, so that their headers are parsed once.
#if defined(ROWS)
#include "argmax.cu"
#include "argsort.cu"
#include "count-equal.cu"
#include "cross-entropy-loss.cu"
#include "norm.cu"
#include "quantize.cu"
#elif defined(IMAGES)
#include "concat.cu"
#include "conv-transpose-1d.cu"
#include "conv2d-dw.cu"
#include "conv2d-transpose.cu"
#include "im2col.cu"
#include "pool2d.cu"
#include "rope.cu"
#include "set-rows.cu"
#include "upscale.cu"
#elif defined(PRODUCT)
#include "mmq.cuh"

// With and without the check of a partial tile.
void* products[] = {(void*)mul_mat_q<PRODUCT, 16, true>, (void*)mul_mat_q<SECOND_PRODUCT, 32, false>,
                    (void*)mul_mat_q_stream_k_fixup<PRODUCT, 16, true>};
#elif defined(HEAD)
#include "fattn-common.cuh"
#include "fattn-mma-f16.cuh"

void* attention[] = {(void*)flash_attn_ext_f16<HEAD, HEAD, 4, 2, 4, 1, false, false>,
                     (void*)flash_attn_stream_k_fixup<HEAD, 4, 2>, (void*)flash_attn_combine_results<HEAD>};
#endif
