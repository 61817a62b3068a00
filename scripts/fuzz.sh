# Part of ./dev: coverage-guided fuzzing of the readers with libFuzzer, under AddressSanitizer and UBSan.

# With Clang, on the standard library and the linker of the usual build, since the dependencies were made for those.
build_fuzzer() {
  set_up fuzz "$root/scripts/environment-fuzz.yml"
  local compiler=$cache/fuzz/bin/clang++-22 triple=x86_64-conda-linux-gnu
  configure "$1" -DTROUPE_SANITIZE=address,undefined,fuzzer-no-link -DTROUPE_CUDA=OFF -DTROUPE_WERROR=OFF \
    "-DCMAKE_CXX_FLAGS=--target=$triple --gcc-toolchain=$cache/env --sysroot=$cache/env/$triple/sysroot -w"
  build "$1" troupe_fuzz
}

# fuzz [TARGET] [SECONDS]: one target or all. What each has found of interest stays for its next run.
fuzz() {
  local folder=$root/build-fuzz seconds=${2:-60} targets target runs failed=()
  [[ $seconds =~ ^[1-9][0-9]*$ ]] || die "./dev fuzz takes a target, or all, and then a number of seconds"
  build_fuzzer "$folder"
  cd "$folder" || return
  mapfile -t targets < <(bin/troupe_fuzz)
  if [[ ${1:-all} != all ]]; then
    [[ " ${targets[*]} " == *" $1 "* ]] || die "the targets are: all ${targets[*]}"
    targets=("$1")
  fi
  export ASAN_SYMBOLIZER_PATH=$cache/fuzz/bin/llvm-symbolizer-22 UBSAN_OPTIONS=print_stacktrace=1
  for target in "${targets[@]}"; do
    mkdir -p "corpus/$target" findings
    if bin/troupe_fuzz "--$target" "-max_total_time=$seconds" -timeout=10 -max_len=8192 -print_final_stats=1 \
      "-artifact_prefix=findings/$target-" "corpus/$target" "seeds/$target" &>"$target.log"; then
      runs=$(sed -n 's/^stat::number_of_executed_units: *//p' "$target.log")
      say "$target: clean after $runs inputs"
    else
      grep -v '^#[0-9]' "$target.log" | tail -n 60 >&2
      failed+=("$target")
    fi
  done
  ((${#failed[@]} == 0)) ||
    die "found faults in: ${failed[*]}. To repeat one: cd $folder; bin/troupe_fuzz --TARGET findings/FILE"
}
