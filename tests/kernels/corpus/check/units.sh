# shellcheck shell=bash disable=SC2154
# Steers the method. Nothing is fitted on it, and no figure of it is published.

unit cutlass/hopper sm_90a 13.2 12.4 cuda "$kernels/real/gemm.cu" "${cutlass_flags[@]}"
unit cutlass/blackwell sm_100a 12.9 13.2 cuda "$kernels/real/gemms.cu" -DKIND=one_sm "${cutlass_flags[@]}"
unit cutlass/ampere sm_80 12.4 12.9 cuda "$cutlass"/examples/14_ampere_tf32_tensorop_gemm/*.cu "${cutlass_flags[@]}"

edit=$cccl/cub unit cub/runs sm_90 12.9 13.2 cuda "$drivers/cub_runs.cu" "${cccl_flags[@]}"
unit cub/segments sm_86 12.4 12.9 cuda "$drivers/cub_segments.cu" "${cccl_flags[@]}"
edit=$cccl/thrust unit thrust/search sm_80 12.4 13.2 cuda "$drivers/thrust_search.cu" "${cccl_flags[@]}"
edit=$flashinfer/include unit flashinfer/cascade sm_120 13.2 12.9 cuda "$drivers/flashinfer_cascade.cu" \
    "${flashinfer_flags[@]}"

edit=$fla unit triton/gla sm_90a 12.9 13.2 triton "$fla" ops.simple_gla.parallel:parallel_simple_gla_fwd_kernel \
    'q,k,v,o,attn=*bf16' 'g=*fp32' 'cu_seqlens,chunk_indices=*i32' scale=fp32 B,NV=1 H=8 K,V,BT,BK,BV=64 BS=32 \
    USE_G,IS_VARLEN=True
unit triton/hgrn sm_100a 13.2 12.9 triton "$fla" ops.hgrn.chunk:chunk_hgrn_bwd_kernel_o \
    'o,dx,dg=*bf16' 'g,gc=*fp32' D=512 BT,BD=64

edit=$glm/glm unit separate/glm sm_86 12.9 12.4 cuda "$drivers"/scene/*.cu --expt-relaxed-constexpr "-I$glm/glm/.."
edit=$xsf unit series/ampere sm_86 12.4 12.9 cuda "$drivers"/series/*.cu --expt-relaxed-constexpr "-I$xsf"
edit=$xsf unit series/blackwell sm_100 12.9 13.2 cuda "$drivers"/series/*.cu --expt-relaxed-constexpr "-I$xsf"
unit formulas/ampere sm_80 12.4 13.2 cuda "$drivers/formulas.cu"
unit formulas/hopper sm_90 12.9 13.2 cuda "$drivers/formulas.cu"
unit formulas/geforce sm_120 12.9 13.2 cuda "$drivers/formulas.cu"
unit boost/ampere sm_86 12.4 12.9 cuda "$drivers"/{boost,../rounding_errors}.cu --expt-relaxed-constexpr "-I$boost"
unit boost/hopper sm_90 12.9 13.2 cuda "$drivers"/{boost,../rounding_errors}.cu --expt-relaxed-constexpr "-I$boost"
