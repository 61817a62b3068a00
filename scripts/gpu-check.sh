# Part of ./dev: an archive with which a GPU host that has no toolchain checks this build.

gpu_check_programs=(troupe library_test nccl_test nvrtc_test system_test own-op given-outputs faulty-rl generate_bench)

# The libraries that these files need, less the C library and NVIDIA's, which a GPU host has.
libraries_to_bring() {
  ldd "$@" | awk '$2 == "=>" && $1 !~ /^lib(c|m|mvec|dl|rt|pthread|resolv|util|cuda|cudart|cublas.*|cudnn.*|nccl|nv.*)\.so/ { print $3 }' |
    sort -u
}

gpu_check() {
  configure_product
  has_cuda_module || die "gpu-check needs the CUDA toolkit with cuDNN and NCCL; see docs/building.md"
  build "$root/build" troupe_program troupe_cuda "${gpu_check_programs[@]:1}"

  local name=troupe-gpu-check files
  local tree=$root/build/$name
  rm -rf "$tree"
  mkdir -p "$tree"/{bin,lib} "$root/dist"
  cp "${gpu_check_programs[@]/#/$root/build/bin/}" "$tree/bin"
  mapfile -t files < <(libraries_to_bring "$tree"/bin/* "$root/build/lib/libtroupe_cuda.so")
  cp --dereference "${files[@]}" "$root/build/lib/libtroupe_cuda.so" "$tree/lib"
  "${compiler%g++}strip" "$tree"/bin/* "$tree"/lib/*
  (cd "$root" && cp --parents bench/*.py examples/*/job.toml tests/reference/*.{safetensors,json} "$tree")
  cp "$root/scripts/gpu_check.py" "$tree"
  git -C "$root" describe --always --dirty >"$tree/commit"
  tar --create --use-compress-program='xz -1 -T0' --file "$root/dist/$name.tar.xz" -C "$root/build" "$name"

  say "Packed dist/$name.tar.xz. Copy it to the GPU host, and run there:"
  echo "tar -C /tmp -xf dist/$name.tar.xz && python3 /tmp/$name/gpu_check.py"
}
