# shellcheck shell=bash disable=SC2154
# The weights are fitted on these. None of the libraries is reported.

edit=$drivers unit ours/turing sm_75 12.4 13.2 cuda "$drivers/kernels.cu"
edit=$drivers unit ours/hopper sm_90 12.9 12.4 cuda "$drivers/kernels.cu"
edit=$drivers unit ours/blackwell sm_100 13.2 12.9 cuda "$drivers/kernels.cu"
edit=$drivers unit ours/geforce sm_120 12.9 13.2 cuda "$drivers/kernels.cu"

# TensorRT-LLM's kernels, from the copy that FlashInfer's wheel carries.
xqa=$flashinfer/csrc/xqa
xqa_flags=(--use_fast_math --expt-relaxed-constexpr -DNDEBUG=1 -DBEAM_WIDTH=1 -DUSE_INPUT_KV=0
    -DUSE_CUSTOM_BARRIER=1 -DTOKENS_PER_PAGE=32 -DLOW_PREC_OUTPUT=0 -DSPEC_DEC=0 "-I$flashinfer/include")
halves=(-DINPUT_FP16=1 -DDTYPE=__half -DCACHE_ELEM_ENUM=0 -DHEAD_ELEMS=128 -DHEAD_GRP_SIZE=8 -DSLIDING_WINDOW=0)
bytes=(-DINPUT_FP16=0 -DDTYPE=__nv_bfloat16 -DCACHE_ELEM_ENUM=2 -DHEAD_ELEMS=64 -DHEAD_GRP_SIZE=16 -DSLIDING_WINDOW=1)
edit=$xqa unit tensorrt-llm/xqa-ampere sm_80 12.9 13.2 cuda "$xqa/mha.cu" "${xqa_flags[@]}" "${halves[@]}"
edit=$xqa unit tensorrt-llm/xqa-hopper sm_90a 13.2 12.9 cuda "$xqa/mha_sm90.cu" "${xqa_flags[@]}" "${halves[@]}"
unit tensorrt-llm/xqa-hopper-fp8 sm_90a 12.9 13.2 cuda "$xqa/mha_sm90.cu" "${xqa_flags[@]}" "${bytes[@]}"
unit tensorrt-llm/xqa-fp8 sm_120a 12.9 13.2 cuda "$xqa/mha.cu" "${xqa_flags[@]}" "${bytes[@]}"
unit tensorrt-llm/xqa-draft-hopper sm_90a 12.9 13.2 cuda "$xqa/mha_sm90.cu" "${xqa_flags[@]/SPEC_DEC=0/SPEC_DEC=1}" \
    -DIS_SPEC_DEC_TREE=0 "${bytes[@]}"
unit tensorrt-llm/xqa-draft sm_100a 13.2 12.9 cuda "$xqa/mha.cu" "${xqa_flags[@]/SPEC_DEC=0/SPEC_DEC=1}" \
    -DIS_SPEC_DEC_TREE=0 "${halves[@]}"
unit tensorrt-llm/xqa-mla sm_120a 13.2 12.9 cuda "$xqa/mla_sm120.cu" "${xqa_flags[@]}" -DMLA_WRAPPER=1 \
    -DDTYPE=__nv_fp8_e4m3 -DCACHE_ELEM_ENUM=2 -DHEAD_ELEMS=576 -DHEAD_GRP_SIZE=128 -DSLIDING_WINDOW=0
internal=$flashinfer/csrc/nv_internal/tensorrt_llm
edit=$internal/deep_gemm unit tensorrt-llm/deep-gemm sm_90a 12.9 13.2 cuda "$drivers/deep_gemm.cu" \
    --expt-relaxed-constexpr -DNDEBUG "-I$internal/deep_gemm/.."
internal_flags=(--use_fast_math --expt-relaxed-constexpr -DNDEBUG -DENABLE_{BF16,FP8} "-I$cublas"
    "-I$flashinfer"/{include,cutlass/include,spdlog/include,csrc,csrc/nv_internal,csrc/nv_internal/include})
unit tensorrt-llm/helix sm_100a 12.9 13.2 cuda "$internal/kernels/helixAllToAll.cu" "${internal_flags[@]}"
unit tensorrt-llm/scale sm_120 13.2 12.9 cuda "$internal/kernels/preQuantScaleKernel.cu" "${internal_flags[@]}"
unit tensorrt-llm/dispatch sm_90a 13.2 12.9 cuda "$internal/kernels/communicationKernels/moeAlltoAllDispatch.cu" \
    "${internal_flags[@]}"
unit tensorrt-llm/combine sm_100a 12.9 13.2 cuda "$internal/kernels/communicationKernels/moeAlltoAllCombine.cu" \
    "${internal_flags[@]}"

# cake UNIT ARCH RELEASE RELEASE FILE: generated kernels that the same wheel carries. They include
# none of FlashInfer's headers.
cake() {
    edit=$flashinfer/csrc/${5%%/*} unit "cake/$1" "${@:2:3}" cuda "$flashinfer/csrc/$5" --use_fast_math -DNDEBUG
}
cake fp8-gemm sm_100a 12.9 13.2 cake_batch_deepgemm_fp8/cake_batch_deepgemm_fp8_1b7b5278ee7b1be99f15_kernel.cu
cake grouped-gemm sm_100a 13.2 12.9 cake_grouped_fp8_gemm/cake_grouped_fp8_gemm_0244c42d588c7898347e_kernel.cu
cake fp4-gemm sm_100a 13.2 12.9 cake_nvfp4_svdquant_gemm/cake_nvfp4_svdquant_gemm_dc91b81b234861bf1201_kernel.cu
cake mamba sm_100a 13.2 12.9 cake_mamba_ssd_combined/generated/device/mamba_ssd_q_tmem_alias_bf16_batched_fed5db2873.cu
cake mla sm_100a 12.9 13.2 cake_trtllm_mla_blackwell/cake_trtllm_mla_blackwell_03b4acdad2f17d77e6a8_kernel.cu
cake attention sm_100a 13.2 12.9 cake_fmha/cuda/context_bf16/sm_100a/enable_sink0_is_causal1_return_lse1.cu
cake paged-attention sm_100a 12.9 13.2 cake_kimi_k3_mla/cake_kimi_k3_mla_fp8_paged_attention_03fb1f7512d6581b0273_kernel.cu
cake window sm_100a 13.2 12.9 cake_dsv4/common/cake_dsv4_bf16_h128_swa128_kernel.cu
cake delta-rule sm_100a 12.9 13.2 gdn/cake/cuda/cake_gdn_prefill_35a2092bae8d.cu
cake mixed-gemm sm_100a 12.9 13.2 blackwell_bf16_fp4/cake_blackwell_bf16_fp4_01269af369b6ca2f265f_kernel.cu
cake block-sparse sm_100a 13.2 12.9 blackwell_msa/cake_blackwell_msa_0d5fbce2e49609a4d0f4_kernel.cu
cake projection sm_100a 12.9 13.2 \
    cake_minimax_h3_nvfp4_pre_attention/cake_minimax_h3_nvfp4_pre_attention_10cb85a9569b85023fde_kernel.cu
cake gated-gemm sm_100a 13.2 12.9 \
    cake_grouped_fp8_fused_silu_quant/cake_grouped_fp8_fused_silu_quant_0f3e441101291f871528_kernel.cu
cake chunks sm_100a 12.9 13.2 \
    kda/bf16/cake_kda_bf16_0ad7db8816e35db97942e073e53526bc015bd67bae3d434d5f589edd876a6a0b_kernel.cu
cake sparse-hopper-wide sm_90a 13.2 12.9 cake_vsa_sm90/cake_vsa_sm90_01292822ce588fb86dd4_kernel.cu
cake sparse-hopper sm_90a 12.9 13.2 cake_vsa_sm90/cake_vsa_sm90_7bffc3d851bf002de78f_kernel.cu
cake sparse-geforce sm_120a 13.2 12.9 \
    cake_sage_block_sparse_attention/sm_120a/cake_sage_block_sparse_attention_184ad19669dcb84b24ff_kernel.cu
# These two have too few assignments to edit.
unit cake/all-gather sm_100a 12.9 13.2 cuda --use_fast_math -DNDEBUG \
    "$flashinfer/csrc/cake_all_gather_matmul/cake_all_gather_matmul_05d590fb05d9692b74a8_kernel.cu"
unit cake/batched-gemm sm_120 12.9 13.2 cuda --use_fast_math -DNDEBUG \
    "$flashinfer/csrc/cake_bf16_bmm/cake_bf16_bmm_007557bb28b86b0ad447_kernel.cu"

# trial NAME ARCH RELEASE RELEASE
trial() {
    unit "trials/$1" "${@:2}" cuda "$kernels/hang/trials/$1.cu"
}
trial atomic_waits sm_120 13.2 12.9
trial cluster sm_100a 12.9 13.2
trial gather sm_90a 12.4 12.9
trial grids sm_90 12.4 13.2
trial libraries sm_90a 13.2 12.4
trial mbarriers sm_90a 12.9 12.4
trial prefetch sm_80 12.9 13.2
trial registers sm_100a 13.2 12.9
trial semaphores sm_100a 12.9 13.2
trial solvers sm_75 12.4 12.9
trial warps sm_120 12.9 13.2

exllama=$packages/exllamav2/exllamav2/exllamav2_ext
exllama_flags=("-I$exllama" "-I$drivers/absent" "-I$curand")
edit=$exllama unit exllamav2/gemm sm_86 12.4 12.9 cuda "$drivers/exllamav2_gemm.cu" "${exllama_flags[@]}"
edit=$exllama unit exllamav2/matrix sm_120 13.2 12.9 cuda "$exllama/cuda/q_matrix.cu" "${exllama_flags[@]}"
edit=$exllama unit exllamav2/quantize sm_75 12.9 12.4 cuda "$exllama/cuda/quantize.cu" "${exllama_flags[@]}"
edit=$exllama unit exllamav2/rope sm_90 12.4 13.2 cuda "$exllama/cuda/rope.cu" "${exllama_flags[@]}"
edit=$exllama unit exllamav2/norm sm_100 12.9 13.2 cuda "$exllama/cuda/head_norm.cu" "${exllama_flags[@]}"
edit=$exllama unit exllamav2/pack sm_80 13.2 12.4 cuda "$exllama/cuda/pack_tensor.cu" "${exllama_flags[@]}"

warp=$packages/warp-lang/warp/native gsplat=$packages/gsplat/gsplat/cuda/include
warp_flags=(-DNDEBUG -DWP_ENABLE_CUDA=1 -DWP_TILE_BLOCK_DIM=256 "-I$warp")
edit=$warp unit warp/queries sm_86 12.9 12.4 cuda "$drivers/warp.cu" "${warp_flags[@]}"
# Warp builds these files as parts of one, which defines this host function.
runtime_flags=("${warp_flags[@]}" -Dget_current_context=cuda_context_get_current)
edit=$warp unit warp/tree sm_100 13.2 12.9 cuda "$warp/bvh.cu" "${runtime_flags[@]}"
edit=$warp unit warp/marching sm_80 12.9 13.2 cuda "$warp/marching.cu" "${runtime_flags[@]}"
edit=$gsplat unit gsplat/projection sm_120 12.9 13.2 cuda "$drivers/gsplat.cu" --use_fast_math \
    --expt-relaxed-constexpr "-I$gsplat" "-I$glm"
edit=$curand unit curand/distributions sm_90 13.2 12.4 cuda "$drivers/curand.cu" "-I$curand"

liger=$packages/liger-kernel/liger_kernel
experts=('*_ptr=*bf16' '*_idx_ptr,*_start_ptr,tile_expert_ptr=*i32' 'stride_*_[HIKN]=1' 'stride_w_[HN],stride_dW1_N=i32'
    H_dim=2048 I_dim=768 'BLOCK_[MN]=64' BLOCK_K=64)
unit liger/experts-up sm_90a 12.9 12.4 triton "$liger" ops.fused_moe_kernels:_fused_up_proj_swiglu_kernel \
    "${experts[@]}"
unit liger/experts-back sm_100a 13.2 12.9 triton "$liger" ops.fused_moe_kernels:_moe_bwd_dW1_kernel "${experts[@]}"
unit liger/experts-down sm_80 12.4 13.2 triton "$liger" ops.fused_moe_kernels:_fused_down_proj_kernel "${experts[@]}"
unit liger/router sm_120a 12.9 13.2 triton "$liger" ops.fused_moe_kernels:_moe_router_scatter_kernel \
    '*_ptr=*i32' K,K_POW2=4 TOKENS_PER_BLOCK,BLOCK_M_TOKEN=64
edit=$liger unit liger/cross-entropy sm_90a 13.2 12.4 triton "$liger" ops.cross_entropy:liger_cross_entropy_kernel \
    '*_ptr=*fp32' 'X_ptr=*bf16' 'Y_ptr,predicted_tokens_ptr=*i64' softcap,weight_sum,sum_non_ignore_weight=fp32 \
    lse_square_scale,label_smoothing=0.1 'reduction="mean"' 'HAS_*,RETURN_*=True' BLOCK_SIZE=1024
unit liger/layer-norm sm_86 12.4 12.9 triton "$liger" ops.layer_norm:_layer_norm_backward_kernel \
    '*_ptr=*fp32' 'X_ptr,DX_ptr,DY_ptr=*fp16' rows_per_program=16 BLOCK_SIZE=2048 'COMPUTE_*=True'

# own_triton FOLDER RELEASE ARCH SCRIPT KERNEL
own_triton() {
    with_triton "$1" "$2" "$4" tune "$1" "$5-$3" && rm "$1/$5-$3.cubin"
}
script=$kernels/real/triton_kernels.py
unit triton-ours/matmul sm_100a 12.9 13.2 own_triton "$script" triton-matmul
unit triton-ours/attention-hopper sm_90a 12.9 13.2 own_triton "$script" triton-attention
unit triton-ours/attention-blackwell sm_100a 13.2 12.9 own_triton "$script" triton-attention
unit triton-ours/roles sm_90a 13.2 12.9 own_triton "$script" gluon-roles

edit=$warp unit separate/warp sm_80 12.4 13.2 cuda "$drivers"/geometry/*.cu "${warp_flags[@]}"
edit=$curand unit separate/curand sm_100 12.9 13.2 cuda "$drivers"/sampling/*.cu "-I$curand"
unit separate-ours/plasma-hopper sm_90 12.9 12.4 cuda "$drivers"/plasma/*.cu
unit separate-ours/plasma-geforce sm_120 13.2 12.9 cuda "$drivers"/plasma/*.cu

lightgbm=$packages/lightgbm
lightgbm_flags=(-DUSE_CUDA -DUSE_SOCKET "-I$lightgbm"/{include,external_libs/{eigen,fast_double_parser/include,fmt/include}})
edit=$lightgbm/include unit lightgbm/algorithms sm_80 12.4 12.9 cuda "$lightgbm/src/cuda/cuda_algorithms.cu" \
    "${lightgbm_flags[@]}"
edit=$lightgbm/src unit lightgbm/ranking sm_86 12.9 13.2 cuda "$lightgbm/src/objective/cuda/cuda_rank_objective.cu" \
    "${lightgbm_flags[@]}"

ggml=$packages/llama-cpp-python/vendor/llama.cpp/ggml
ggml_flags=(--use_fast_math -DNDEBUG "-I$ggml"/{src/ggml-cuda,src,include} "-I$cublas")
edit=$ggml/src unit ggml/rows sm_86 12.9 12.4 cuda "$drivers/ggml.cu" "${ggml_flags[@]}" -DROWS
unit ggml/images sm_90 13.2 12.9 cuda "$drivers/ggml.cu" "${ggml_flags[@]}" -DIMAGES
unit ggml/products sm_80 12.4 13.2 cuda "$drivers/ggml.cu" "${ggml_flags[@]}" \
    -DPRODUCT=GGML_TYPE_Q4_K -DSECOND_PRODUCT=GGML_TYPE_Q8_0
edit=$ggml/src unit ggml/attention sm_80 12.9 13.2 cuda "$drivers/ggml.cu" "${ggml_flags[@]}" -DHEAD=64 \
    --extended-lambda
edit=$ggml/src unit ggml/small-products sm_120 13.2 12.9 cuda "$drivers/ggml.cu" "${ggml_flags[@]}" \
    -DPRODUCT=GGML_TYPE_IQ2_XS -DSECOND_PRODUCT=GGML_TYPE_Q6_K
unit ggml/wide-attention sm_86 13.2 12.4 cuda "$drivers/ggml.cu" "${ggml_flags[@]}" -DHEAD=96 --extended-lambda
unit ggml/softmax sm_75 12.9 13.2 cuda "$ggml/src/ggml-cuda/softmax.cu" "${ggml_flags[@]}"
unit ggml/copies sm_100 13.2 12.9 cuda "$ggml/src/ggml-cuda/cpy.cu" "${ggml_flags[@]}"
unit ggml/conversions sm_90 12.4 13.2 cuda "$ggml/src/ggml-cuda/convert.cu" "${ggml_flags[@]}"

# mamba UNIT ARCH RELEASE RELEASE MODULE:KERNEL SETTING...
mamba=$packages/mamba-ssm/mamba_ssm
mamba() {
    unit "mamba/$1" "${@:2:3}" triton "$mamba" "ops.triton.$5" '*_ptr,[A-Z]*=*bf16' \
        'd*dt*_ptr,dt*_ptr,*A_*ptr,*D_ptr,Mean,Rstd,D[WB]=*fp32' 'seq_idx_ptr,cu_seqlens_ptr=*i32' M,N=i32 eps,dt_min,dt_max=fp32 \
        'stride_*_hdim,stride_*_dstate,stride_*_dim,stride_*_csize,stride_*_csize_[kn]=1' \
        'HAS_*,IS_*,D_HAS_*,DT_*,RECOMPUTE_*,STORE_*,NORM_*,CONVERT_*=True' 'BLOCK_*=64' BLOCK_SIZE_K=32 "${@:6}"
}
edit=$mamba mamba scan sm_80 12.9 13.2 ssd_chunk_scan:_chunk_scan_fwd_kernel
mamba scan-gate sm_120a 13.2 12.9 ssd_chunk_scan:_chunk_scan_bwd_dz_kernel BLOCK_SIZE_M=32
edit=$mamba mamba scan-decay sm_90a 12.4 12.9 ssd_chunk_scan:_chunk_scan_bwd_ddAcs_stable_kernel BLOCK_SIZE_N=32 BLOCK_SIZE_K=64
mamba scan-outputs sm_100a 12.9 13.2 ssd_chunk_scan:_chunk_scan_bwd_dc_kernel
mamba scan-inputs sm_90a 13.2 12.4 ssd_combined:_chunk_scan_chunk_state_bwd_dx_kernel BLOCK_SIZE_N=32
edit=$mamba mamba state sm_100a 13.2 12.9 ssd_chunk_state:_chunk_state_fwd_kernel
mamba state-back sm_86 12.4 13.2 ssd_chunk_state:_chunk_state_bwd_db_kernel BLOCK_SIZE_M=32
mamba state-ragged sm_120a 12.9 13.2 ssd_chunk_state:_chunk_state_varlen_kernel
mamba sums sm_80 12.4 12.9 ssd_chunk_state:_chunk_cumsum_fwd_kernel DT_SOFTPLUS=False BLOCK_SIZE_H=8 \
    BLOCK_SIZE_CHUNK=256
mamba passing sm_86 13.2 12.4 ssd_state_passing:_state_passing_bwd_kernel BLOCK_SIZE=1024
edit=$mamba mamba gated-norm sm_90a 12.9 13.2 layernorm_gated:_layer_norm_bwd_kernel IS_RMS_NORM=False BLOCK_N=1024
mamba scan-pairs sm_80 13.2 12.9 ssd_chunk_scan:_chunk_scan_bwd_dcb_kernel BLOCK_SIZE_M=128 BLOCK_SIZE_K=64 \
    HAS_SEQ_IDX=False
mamba scan-values sm_120a 12.9 13.2 ssd_chunk_scan:_chunk_scan_bwd_dx_kernel BLOCK_SIZE_M=128
mamba state-inputs sm_90a 12.9 12.4 ssd_chunk_state:_chunk_state_bwd_dx_kernel BLOCK_SIZE_M=128 \
    BLOCK_SIZE_DSTATE=256
mamba scan-states sm_100a 13.2 12.9 ssd_chunk_scan:_chunk_scan_bwd_dstates_kernel BLOCK_SIZE_N=128 BLOCK_SIZE_K=64
mamba dropout-norm sm_100a 12.9 13.2 layer_norm:_layer_norm_fwd_1pass_kernel 'SEEDS=*i64' 'DROPOUT_MASK=*i8' \
    dropout_p=fp32 IS_RMS_NORM=False BLOCK_N=1024

sage=$packages/sageattention/sageattention
unit sageattention/causal sm_80 13.2 12.4 triton "$sage" attn_qk_int8_per_block_causal_varlen:_attn_fwd 'Q,K=*i8' \
    'V=*fp16' 'Out=*bf16' '?_scale=*fp32' 'cu_*=*i32' H=8 num_kv_groups=2 'HEAD_DIM,BLOCK_?=64' STAGE=3

moderngpu=$packages/moderngpu
moderngpu_flags=("$drivers/moderngpu.cu" "-I$moderngpu")
edit=$moderngpu unit moderngpu/sorts sm_90 12.9 12.4 cuda "${moderngpu_flags[@]}" -DSORTS
edit=$moderngpu unit moderngpu/merges sm_80 13.2 12.9 cuda "${moderngpu_flags[@]}" -DMERGES
edit=$moderngpu unit moderngpu/sets sm_86 12.4 13.2 cuda "${moderngpu_flags[@]}" -DSETS
edit=$moderngpu unit moderngpu/scans sm_100 12.9 13.2 cuda "${moderngpu_flags[@]}" -DSCANS
unit moderngpu/reductions sm_120 13.2 12.9 cuda "${moderngpu_flags[@]}" -DREDUCTIONS
edit=$moderngpu unit moderngpu/long-tiles sm_86 12.9 13.2 cuda "${moderngpu_flags[@]}" -DLONG_TILES

unit groups/long-tiles sm_80 13.2 12.9 cuda "$drivers/groups.cu" -DLONG_TILES
unit groups/reductions sm_90 12.4 13.2 cuda "$drivers/groups.cu" -DREDUCTIONS
edit=$drivers unit groups/scans sm_86 12.9 13.2 cuda "$drivers/groups.cu"

raft=$packages/libraft-cu12/libraft/include
raft_flags=(--expt-relaxed-constexpr --extended-lambda -DNDEBUG -DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
    "-I$raft"{,/rapids,/rapids/libcudacxx} "-I$packages"/{librmm-cu12/librmm,rapids-logger/rapids_logger}/include)
unit raft/queues sm_80 12.9 12.4 cuda "$drivers/raft.cu" -DQUEUES "${raft_flags[@]}"
unit raft/distances sm_75 12.4 12.9 cuda "$drivers/raft.cu" "${raft_flags[@]}"
unit cuco/maps sm_90 12.9 12.4 cuda "$drivers/cuco.cu" "${raft_flags[@]}"

eigen=$packages/cmeel-eigen/cmeel.prefix/include/eigen3
unit separate/eigen sm_86 12.9 12.4 cuda "$drivers"/mechanics/*.cu --expt-relaxed-constexpr -DNDEBUG "-I$eigen"
edit=$eigen unit separate/special sm_80 13.2 12.4 cuda "$drivers"/{special,../rounding_errors}.cu --expt-relaxed-constexpr \
    -DNDEBUG "-I$eigen"
unit separate/complex sm_90 13.2 12.4 cuda "$drivers"/circuits/*.cu

# Many small functions that look alike, which teach the gate.
erfa=$packages/erfa
edit=$erfa unit erfa/ampere sm_86 12.9 12.4 cuda "$drivers"/astronomy/*.cu "-I$erfa"
edit=$erfa unit erfa/blackwell sm_100 13.2 12.9 cuda "$drivers"/astronomy/*.cu "-I$erfa"

# random_unit NAME ARCH RELEASE RELEASE: the name is the seed.
random_unit() {
    unit "random/$1" "${@:2}" generated "$kernels/corpus/random_kernels.py" "$1"
}
random_unit turing sm_75 12.4 13.2
random_unit ampere sm_80 12.9 12.4
random_unit ada sm_86 13.2 12.9
random_unit hopper sm_90 12.4 13.2
random_unit hopper-new sm_90 12.9 13.2
random_unit blackwell sm_100 13.2 12.9
random_unit geforce sm_120 12.9 13.2

# formulas NAME ARCH RELEASE RELEASE: each is a library, since its kernels have the names of the others.
formulas() {
    unit "formulas-$1/all" "${@:2}" generated "$kernels/corpus/random_formulas.py" "$1"
}
formulas turing sm_75 13.2 12.4
formulas ampere sm_80 12.4 12.9
formulas ada sm_86 12.9 13.2
formulas hopper sm_90 13.2 12.4
formulas blackwell sm_100 12.9 13.2
formulas geforce sm_120 13.2 12.9

# siblings NAME ARCH RELEASE RELEASE: the same, for functions that differ in one statement.
siblings() {
    local script=$kernels/corpus/random_siblings.py
    unit "sibling-kernels-$1/all" "${@:2}" generated "$script" "$1 kernels" kernels
    unit "sibling-functions-$1/all" "${@:2}" generated "$script" "$1" functions "$kernels/corpus/rounding_errors.cu"
}
siblings turing sm_75 12.9 13.2
siblings ampere sm_80 13.2 12.4
siblings ada sm_86 12.4 12.9
siblings hopper sm_90 12.9 12.4
siblings blackwell sm_100 13.2 12.9
siblings geforce sm_120 12.9 13.2
