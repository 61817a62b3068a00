# Part of ./dev: the wheel, and its tests beside PyTorch.

# For scripts/wheel_backend.py: sets up the toolchain, and prints the variables under which CMake uses it.
wheel_variables() {
  {
    configure_for_others
    set_up package "$root/scripts/environment-package.yml"
  } >&2
  PATH=$PATH:$cache/package/bin with_toolchain env -0 "TROUPE_ENVIRONMENT=$cache/env" \
    "CMAKE_EXECUTABLE=$cache/env/bin/cmake" CMAKE_GENERATOR=Ninja \
    "CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    "CMAKE_ARGS=$(printf '%q ' "${toolchain_flags[@]}" "${cuda_flags[@]}")"
}

# build_wheel PYTHON FOLDER: leaves the wheel's path in $wheel.
build_wheel() {
  local made=$root/build-wheel/made
  "$1" -m pip --version >/dev/null || die "$1 is no Python with pip; name one, as in ./dev wheel python3.12"
  rm -rf "$made"
  "$1" -m pip wheel --no-deps --wheel-dir "$made" "$root"
  wheel=$2/$(basename "$made"/*.whl)
  mkdir -p "$2"
  mv "$made"/*.whl "$wheel"
  say "Packed $wheel"
}

# Builds a wheel for the GPUs of build/, whose objects the compiler's cache has, and installs it beside PyTorch.
prepare_pytest() {
  local folder=$root/build-wheel/tested
  phase "Building the wheel"
  configure_product
  set_up_pytorch
  rm -rf "$folder"
  CUDAARCHS=$(setting_of_build CMAKE_CUDA_ARCHITECTURES) build_wheel "$cache/pytorch/bin/python" "$folder"
  "$cache/pytorch/bin/python" -m venv --system-site-packages --without-pip "$folder"
  "$folder/bin/python" -m pip install --quiet --no-index "$wheel"
}

# run_pytest [PYTEST_FLAG...]
run_pytest() {
  phase "Testing the wheel"
  "$root/build-wheel/tested/bin/python" -m pytest --quiet -rfEs -p no:cacheprovider "$root/tests/python" "$@"
}
