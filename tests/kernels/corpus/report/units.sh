# shellcheck shell=bash disable=SC2154
# Gives the published figures. Don't study the aligner's errors on it.

examples=$cutlass/examples
unit cutlass/pingpong sm_90a 12.9 13.2 cuda "$kernels/real/gemms.cu" -DKIND=pingpong "${cutlass_flags[@]}"
unit cutlass/cooperative sm_90a 12.4 12.9 cuda "$kernels/real/gemms.cu" -DKIND=cooperative "${cutlass_flags[@]}"
unit cutlass/two-sms sm_100a 13.2 12.9 cuda "$kernels/real/gemms.cu" -DKIND=two_sms "${cutlass_flags[@]}"
unit cutlass/convolution sm_80 12.4 13.2 cuda "$examples"/16_ampere_tensorop_conv2dfprop/*.cu "${cutlass_flags[@]}"
unit cutlass/softmax sm_86 12.9 12.4 cuda "$examples/35_gemm_softmax/gemm_softmax.cu" "${cutlass_flags[@]}"
unit cutlass/sparse sm_80 12.9 13.2 cuda "$examples/15_ampere_sparse_tensorop_gemm/ampere_sparse_tensorop_gemm.cu" \
    "${cutlass_flags[@]}"
unit cutlass/cute sm_120 13.2 12.9 cuda "$examples/cute/tutorial/sgemm_sm80.cu" "${cutlass_flags[@]}"

edit=$flashinfer/include unit flashinfer/decode sm_90a 12.9 13.2 cuda "$drivers/flashinfer_decode.cu" "${flashinfer_flags[@]}"
unit flashinfer/prefill-paged sm_80 13.2 12.9 cuda "$drivers/flashinfer_prefill.cu" -DPAGED "${flashinfer_flags[@]}"
unit flashinfer/prefill-ragged sm_120 12.9 13.2 cuda "$drivers/flashinfer_prefill.cu" "${flashinfer_flags[@]}"
edit=$flashinfer/include unit flashinfer/sampling sm_100a 13.2 12.9 cuda "$drivers/flashinfer_sampling.cu" "${flashinfer_flags[@]}"
unit flashinfer/norm sm_90a 13.2 12.4 cuda "$drivers/flashinfer_norm.cu" "${flashinfer_flags[@]}"
unit flashinfer/rope sm_86 12.4 12.9 cuda "$drivers/flashinfer_rope.cu" "${flashinfer_flags[@]}"

# linear UNIT ARCH RELEASE RELEASE MODULE:KERNEL SETTING...: a kernel of flash-linear-attention.
linear() {
    unit "triton/$1" "${@:2:3}" triton "$fla" "ops.$5" '[a-z]*=*bf16' 'g*,lse,delta,dg*,h[0t],dh[0t],A=*fp32' \
        'cu_seqlens,*_indices,*_offsets=*i32' scale=fp32 B,G,NG=1 H,HV,HQ=8 K,V=128 'B[TSKV]=64' IS_VARLEN=True "${@:6}"
}
linear attention sm_90a 12.9 12.4 attn.parallel:parallel_attn_fwd_kernel BK,BV=128 USE_G=True
linear attention-keys sm_100a 13.2 12.9 attn.parallel:parallel_attn_bwd_kernel_dkv K,V=64 BS=32
linear attention-queries sm_80 12.4 13.2 attn.parallel:parallel_attn_bwd_kernel_dq K,V=64 BS=32 USE_G=True
linear state sm_86 12.9 12.4 common.chunk_h:chunk_fwd_kernel_h USE_GK,USE_INITIAL_STATE,STORE_FINAL_STATE=True
linear output sm_120a 13.2 12.9 common.chunk_o:chunk_fwd_kernel_o USE_G=True
edit=$fla linear gradients sm_90a 13.2 12.9 common.chunk_o:chunk_bwd_kernel_dqkwg USE_G,USE_DW=True
edit=$fla linear delta sm_100a 12.9 13.2 common.chunk_delta_h:chunk_gated_delta_rule_fwd_kernel_h_blockdim64 \
    USE_G,USE_INITIAL_STATE,STORE_FINAL_STATE,SAVE_NEW_VALUE=True
linear delta-back sm_90a 12.4 13.2 common.chunk_delta_h:chunk_gated_delta_rule_bwd_kernel_dhu_blockdim64 USE_G=True
linear attention-window sm_120a 13.2 12.9 attn.parallel:parallel_attn_fwd_kernel K,V=64 W=256 USE_WINDOW=True
linear values sm_86 12.4 13.2 common.chunk_o:chunk_bwd_kernel_dv USE_G=True
linear values-local sm_120a 12.9 13.2 common.chunk_o:chunk_bwd_kernel_dv_local USE_G=True
linear prefix-sums sm_75 12.9 12.4 utils.cumsum:chunk_global_cumsum_vector_kernel S=128 BT,BS=32 REVERSE,HAS_SCALE=True
linear gradients-gated sm_100a 12.9 13.2 common.chunk_o:chunk_bwd_kernel_dqkwg USE_G_GAMMA,STATE_V_FIRST=True
linear inverse sm_80 13.2 12.4 utils.solve_tril:merge_16x16_to_64x64_inverse_kernel 'Ai=*bf16' 'DOT_PRECISION="ieee"'
linear recurrent sm_120a 12.9 13.2 gated_delta_rule.fused_recurrent:fused_recurrent_gated_delta_rule_fwd_kernel \
    'A_log=*fp32' BK=128 BV=8 USE_G,USE_QK_L2NORM_IN_KERNEL,USE_INITIAL_STATE,STORE_FINAL_STATE=True

unit cub/radix-sort sm_90 12.9 13.2 cuda "$drivers/cub.cu" -DRADIX_SORT "${cccl_flags[@]}"
edit=$cccl/cub unit cub/scan sm_100a 12.9 13.2 cuda "$drivers/cub.cu" -DSCAN "${cccl_flags[@]}"
unit cub/reduce sm_120 13.2 12.9 cuda "$drivers/cub.cu" -DREDUCE "${cccl_flags[@]}"
unit cub/histogram sm_75 13.2 12.4 cuda "$drivers/cub.cu" -DHISTOGRAM "${cccl_flags[@]}"
edit=$cccl/cub unit cub/select sm_80 12.4 12.9 cuda "$drivers/cub.cu" -DSELECT "${cccl_flags[@]}"
unit cub/merge-sort sm_86 12.4 13.2 cuda "$drivers/cub.cu" -DMERGE_SORT "${cccl_flags[@]}"

unit thrust/transform sm_100a 13.2 12.9 cuda "$drivers/thrust.cu" -DTRANSFORM "${cccl_flags[@]}"
unit thrust/sort sm_120 12.9 13.2 cuda "$drivers/thrust.cu" -DSORT "${cccl_flags[@]}"
edit=$cccl/thrust unit thrust/reduce-by-key sm_90 12.4 13.2 cuda "$drivers/thrust.cu" -DREDUCE_BY_KEY "${cccl_flags[@]}"
unit thrust/unique sm_86 13.2 12.4 cuda "$drivers/thrust.cu" -DUNIQUE "${cccl_flags[@]}"
edit=$cccl/thrust unit thrust/sets sm_80 12.9 12.4 cuda "$drivers/thrust.cu" -DSETS "${cccl_flags[@]}"

edit=$xsf unit separate/bessel sm_80 12.9 12.4 cuda "$drivers"/bessel/*.cu --expt-relaxed-constexpr "-I$xsf"
edit=$xsf unit separate/statistics sm_100 13.2 12.9 cuda "$drivers"/statistics/*.cu --expt-relaxed-constexpr "-I$xsf"
edit=$boost/boost/math unit boost/cylinders sm_90 12.9 13.2 cuda "$drivers"/{boost/cylinders,../rounding_errors}.cu \
    --expt-relaxed-constexpr "-I$boost/boost/math/../.."
edit=$boost/boost/math unit boost/integrals sm_86 12.4 12.9 cuda "$drivers"/{boost/integrals,../rounding_errors}.cu \
    --expt-relaxed-constexpr "-I$boost/boost/math/../.."
unit separate-ours/transport sm_90 12.4 13.2 cuda "$drivers"/transport/*.cu
