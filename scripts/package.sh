# Part of ./dev: the archive that installs Troupe, and the tests that use it as users would.

with_package_tools() { PATH=$PATH:$cache/package/bin with_toolchain "$cache/package/bin/python" -B "$@"; }

# Leaves in $cuda_flags what builds for every GPU from Ampere on, and not only for this machine's. The compiler's cache
# has the rest from build/.
configure_for_others() {
  configure_product
  cuda_flags=()
  if has_cuda_module; then
    cuda_flags+=("-DCUDAToolkit_ROOT=$(dirname "$(setting_of_build CUDAToolkit_BIN_DIR)")")
    cuda_flags+=("-DCMAKE_CUDA_ARCHITECTURES=${CUDAARCHS:-80-real;90-real;100-real;120}")
  fi
}

# Leaves the archive's path in $archive.
package() {
  local folder=$root/build-archive
  configure_for_others
  configure "$folder" -DTROUPE_TESTS=OFF "${cuda_flags[@]}"
  build "$folder"
  set_up package "$root/scripts/environment-package.yml"
  archive=$(with_package_tools "$root/scripts/package.py" --build "$folder" --environment "$cache/env" --out "$root/dist")
  say "Packed $archive"
}

# test_package [UNITTEST_FLAG...]
test_package() {
  package
  get_fashion_mnist
  [[ -n ${TROUPE_LIBTORCH:-} ]] || set_up_libtorch
  with_package_tools "$root/tests/package/package_test.py" --archive "$archive" --cache "$cache" \
    --libtorch "${TROUPE_LIBTORCH:-$cache/libtorch}" "$@"
  with_package_tools "$root/tests/package/wheel_test.py" --cache "$cache" \
    --python "$(command -v "${TROUPE_TEST_PYTHON:-python3}")" --torch "${TROUPE_TEST_TORCH:-torch}" "$@"
}
