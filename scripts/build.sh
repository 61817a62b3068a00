# Part of ./dev: configuring and building.

compiler=$cache/env/bin/x86_64-conda-linux-gnu-g++
toolchain_flags=("-DCMAKE_PREFIX_PATH=$cache/env" "-DCMAKE_CXX_COMPILER=$compiler" "-DCMAKE_BUILD_RPATH=$cache/env/lib"
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache)

count_gpus() { { nvidia-smi --list-gpus 2>/dev/null || true; } | grep -c '^GPU' || true; }

# The compiler cache is keyed by paths relative to the checkout, so a clone in another folder hits it.
with_toolchain() {
  PATH=$cache/env/bin:$PATH CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 "$@"
}

# configure FOLDER [CMAKE_FLAG...]: afresh when the flags or packages have changed; Ninja notices all other changes.
configure() {
  set_up env "$root/environment.yml"
  local flags=(-S "$root" -B "$1" -G Ninja --log-level=WARNING "${toolchain_flags[@]}" "${@:2}")
  when_changed "$1/.configured" "${flags[*]} $(<"$cache/env/.packages")" with_toolchain cmake --fresh "${flags[@]}"
}

# build FOLDER [TARGET...]
build() { with_toolchain ninja -C "$1" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "${@:2}"; }

setting_of_build() { sed -n "s/^$1:[A-Z]*=//p" "$root/build/CMakeCache.txt"; }

has_cuda_module() { [[ $(setting_of_build TROUPE_WITH_CUDA) == ON ]]; }

# Configures build/ with the machine's CUDA toolkit, or with conda-forge's if a GPU would otherwise go unused.
configure_product() {
  if have nvcc || [[ -d ${CUDAToolkit_ROOT:-${CUDA_PATH:-/usr/local/cuda}} ]] || (($(count_gpus) > 0)); then
    set_up_cudnn_frontend
  fi
  if ! grep -qs "CUDAToolkit_ROOT=$cache/cuda" "$root/build/.configured"; then
    configure "$root/build"
    if has_cuda_module || (($(count_gpus) == 0)); then return; fi
    say "There is a GPU, but no CUDA toolkit with cuDNN and NCCL"
  fi
  # The newest CUDA whose major version the driver runs; 13 has also dropped GPUs older than Turing.
  local version=13.0
  nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader |
    awk -F', ' '$1 + 0 < 580 || $2 + 0 < 7.5 { exit 1 }' || version=12.9
  set_up cuda "$root/scripts/environment-cuda.yml" "cuda-version=$version"
  configure "$root/build" "-DCUDAToolkit_ROOT=$cache/cuda" -DTROUPE_CUDA=ON
}

# build_product [TARGET...]: the program, the examples and the CUDA module, and these targets too.
build_product() {
  configure_product
  if has_cuda_module; then
    build "$root/build" cli/all examples/all troupe_cuda "$@"
    say "Built the back ends cpu and cuda"
  else
    build "$root/build" cli/all examples/all "$@"
    say "Built the back end cpu; cuda needs the CUDA toolkit with cuDNN and NCCL, or a GPU to install them for"
  fi
}
