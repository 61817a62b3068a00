# Part of ./dev: the archive that installs Troupe, and the tests that use it as users would.

with_package_tools() { PATH=$PATH:$cache/package/bin with_toolchain "$cache/package/bin/python" -B "$@"; }

# Leaves the archive's path in $archive.
package() {
  build_product
  set_up package "$root/scripts/environment-package.yml"
  archive=$(with_package_tools "$root/scripts/package.py" --build "$root/build" --environment "$cache/env" --out "$root/dist")
  say "Packed $archive"
}

# test_package [UNITTEST_FLAG...]
test_package() {
  package
  get_fashion_mnist
  [[ -n ${TROUPE_LIBTORCH:-} ]] || set_up_libtorch
  with_package_tools "$root/tests/package/package_test.py" --archive "$archive" --cache "$cache" \
    --libtorch "${TROUPE_LIBTORCH:-$cache/libtorch}" "$@"
}
