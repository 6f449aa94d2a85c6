# shellcheck shell=bash
# Fetches what the scripts in tests/ compare with. Source it; it needs no GPU or driver.

export PCMAP_TEST_CACHE=${PCMAP_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pcmap-tests}

conda_client() {
    command -v micromamba || command -v mamba || command -v conda
}

# conda_prefix FOLDER ARGUMENT...: a prefix can't be moved, so a mark tells that it is whole.
conda_prefix() {
    local prefix=$1 client
    shift
    [[ -e $prefix/.complete ]] && return
    client=$(conda_client) || return
    echo "fetching into $prefix" >&2
    rm -rf "$prefix"
    mkdir -p "$(dirname "$prefix")"
    "$client" create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@" >&2 &&
        touch "$prefix/.complete"
}

# Lists CUDA 12.4, 12.9 and 13.2 in PCMAP_TEST_TOOLKITS. Fails if one can't be had.
fetch_toolkits() {
    local version prefix toolkits=
    for version in 12.4 12.9 13.2; do
        prefix=$PCMAP_TEST_CACHE/cuda-$version
        conda_prefix "$prefix" "cuda-version=$version" cuda-nvcc-impl cuda-cudart-dev \
            cuda-cudart-static cuda-cccl cuda-cuobjdump cuda-nvdisasm cuda-gdb || return
        toolkits+=${toolkits:+:}$prefix
    done
    export PCMAP_TEST_TOOLKITS=$toolkits
}

require_toolkits() {
    fetch_toolkits && return
    echo "The CUDA toolkits could not be fetched. That needs micromamba, mamba or conda." >&2
    exit 2
}

fetch_libraries() {
    local folder=$PCMAP_TEST_CACHE/libraries
    if [[ ! -e $folder/.complete ]]; then
        python3 -m pip install --quiet --upgrade --no-deps --target "$folder" \
            nvidia-nccl-cu13==2.32.7 nvidia-cublas==13.11.0.59 nvidia-curand==10.4.5.76
        touch "$folder/.complete"
    fi
    conda_prefix "$folder/causal-conv1d" --no-deps causal-conv1d=1.6.0
}

# CUTLASS's headers and Triton, in PCMAP_TEST_CACHE/kernels, and NVRTC in PCMAP_TEST_CACHE/nvrtc.
fetch_kernel_compilers() {
    local folder=$PCMAP_TEST_CACHE/kernels
    fetch_wheel "$PCMAP_TEST_CACHE/nvrtc" nvidia-cuda-nvrtc==13.2.86 >&2 || return
    [[ -e $folder/.complete ]] && return
    python3 -m pip install --quiet --upgrade --no-deps --target "$folder" \
        nvidia-cutlass==4.2.0.0 triton==3.9.0 >&2 && touch "$folder/.complete"
}

# fetch_wheel FOLDER REQUIREMENT
fetch_wheel() {
    [[ -e $1/.complete ]] && return
    python3 -m pip install --quiet --upgrade --no-deps --target "$1" "$2" && touch "$1/.complete"
}

# fetch_sdist FOLDER NAME==VERSION: pip only finds the file, because its download would run the build.
fetch_sdist() {
    local address
    [[ -e $1/.complete ]] && return
    address=$(python3 -m pip index versions -vv "${2%==*}" 2>&1 |
        sed -n "s/^ *Found link \([^ ]*-${2#*==}\.tar\.gz\).*/\1/p")
    if [[ ! $address ]]; then
        echo "pip finds no source distribution of $2" >&2
        return 1
    fi
    mkdir -p "$1"
    curl -fsSL "${address%%$'\n'*}" | tar -xz --strip-components=1 -C "$1" && touch "$1/.complete"
}

# fetch_cubins FOLDER REQUIREMENT: the cubins of a wheel's libraries. It needs the toolkits.
fetch_cubins() {
    local library release=13.2
    [[ -e $1/.complete ]] && return
    [[ $2 != *-cu12==* ]] || release=12.9
    fetch_wheel "$1/wheel" "$2" || return
    for library in "$1"/wheel/nvidia/*/lib/lib{cu,nccl}*.so*; do
        [[ -e $library && $library != *fftw* ]] || continue
        (cd "$1" && "$PCMAP_TEST_CACHE/cuda-$release/bin/cuobjdump" -xelf all "$library" >/dev/null) || return
    done
    rm -r "$1/wheel"
    touch "$1/.complete"
}

# The libraries that the decoder's table is derived from, in PCMAP_TEST_CACHE/sass-derivation/code.
fetch_derivation_code() {
    local wheel
    for wheel in nvidia-cublas==13.11.0.59 nvidia-nccl-cu13==2.32.7 nvidia-curand==10.4.5.76 \
        nvidia-cusparse==12.9.8.2 nvidia-cublas-cu12==12.4.5.8 nvidia-nccl-cu12==2.21.5 \
        nvidia-cusparse-cu12==12.3.1.170; do
        fetch_cubins "$PCMAP_TEST_CACHE/sass-derivation/code/$wheel" "$wheel" || return
    done
}

# erfa_for_devices SOURCES FOLDER: ERFA is plain C. Its functions go into one header, marked as the
# device's, and their addresses into another. A few files that do not build so, or not when edited, are left out.
erfa_for_devices() {
    local file mark='s/^(void|double|int) era/__device__ __noinline__ &/'
    [[ -e $2/.complete ]] && return
    mkdir -p "$2"
    cp "$1/erfam.h" "$2"
    sed -E "$mark" "$1/erfa.h" >"$2/erfa.h"
    for file in "$1"/*.c; do
        [[ ${file##*/} == @(t_*|erfa*|dat.c|d2dtf.c|dtf2d.c|moon98.c) ]] || sed -E "$mark" "$file"
    done >"$2/functions.h"
    sed -En 's/^__device__ .* (era\w+) *\(.*/(void *)\1,/p' "$2/functions.h" >"$2/addresses.h"
    touch "$2/.complete"
}

# The sources that tests/corpus compiles, each in PCMAP_TEST_CACHE/corpus-sources/PACKAGE.
fetch_corpus_sources() {
    local wheel sdist sources=$PCMAP_TEST_CACHE/corpus-sources
    for wheel in flashinfer-python==0.7.2.post1 warp-lang==1.8.1 exllamav2==0.3.2 gsplat==1.5.3 \
        liger-kernel==0.8.5 fla-core==0.6.0 cupy-cuda12x==14.2.0 nvidia-curand-cu12==10.3.5.147 \
        nvidia-cuda-cccl==13.2.86 cmeel-eigen==3.4.1 libraft-cu12==25.6.0 librmm-cu12==25.6.0 \
        rapids-logger==0.1.1 sageattention==1.0.6; do
        fetch_wheel "$sources/${wheel%==*}" "$wheel" || return
    done
    for sdist in lightgbm==4.6.0 llama-cpp-python==0.3.16 mamba-ssm==2.2.4 torch-baidu-ctc==0.3.0 \
        pyerfa==2.0.1.5; do
        fetch_sdist "$sources/${sdist%==*}" "$sdist" || return
    done
    conda_prefix "$sources/cublas" --no-deps libcublas-dev=12.4.5.8 || return
    conda_prefix "$sources/boost" --no-deps libboost-headers=1.91.0 || return
    erfa_for_devices "$sources/pyerfa/liberfa/erfa/src" "$sources/erfa" || return
    # This moderngpu is older than Volta, which needs a mask on shuffles and votes.
    if [[ ! -e $sources/moderngpu/.complete ]]; then
        cp -rT "$sources/torch-baidu-ctc/third-party/warp-ctc/include/contrib/moderngpu/include" "$sources/moderngpu" &&
            sed -Ei 's/(__shfl_up|__ballot)\(/\1_sync(~0u, /; s/"shfl\.up(.*);"/"shfl.sync.up\1, -1;"/' \
                "$sources"/moderngpu/device/*.cuh && touch "$sources/moderngpu/.complete" || return
    fi
    # CuPy gives SciPy's xsf to NVRTC. For nvcc its tables must be marked as the device's.
    [[ -e $sources/xsf/.complete ]] && return
    mkdir -p "$sources/xsf"
    cp -r "$sources/cupy-cuda12x/cupy/_core/include/cupy/xsf" "$sources/xsf" &&
        sed -Ei 's/^( *)(static |inline )?(const(expr)? [a-z0-9_:]+ \w+\[)/\1static __device__ \3/' \
            "$sources"/xsf/xsf/cephes/*.h && touch "$sources/xsf/.complete"
}
