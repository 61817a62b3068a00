# Part of ./dev: the tests, and those of the concurrent parts once more under each sanitizer.

sanitizers=(thread "address,undefined")
sanitized_tests=(actors collective)

# run_ctest FOLDER [CTEST_FLAG...]
run_ctest() {
  # Many tests spend their time waiting for other processes.
  with_toolchain ctest --test-dir "$1" --parallel $((2 * $(nproc))) --output-on-failure --progress "${@:2}"
}

# Reads CTest's logs, and prints each reason that GoogleTest gave for a skip with the suites that it held for.
explain_skips() {
  awk '/: Skipped$/ { getline reason }
       /^\[  SKIPPED \] .* \([0-9]+ ms\)$/ { split($4, name, "."); print reason "\t" name[1] }' "$@" |
    sort | uniq -c |
    awk -F'\t' '{ count = $1 + 0; sub(/^ *[0-9]+ /, "", $1) }
                $1 != reason { reason = $1; print "Skipped: " reason }
                { print "  " $2 " (" count ")" }'
}

run_tests() {
  local failed=() logs=() sanitizer folder labels
  phase "Setting up"
  configure_product
  phase "Building"
  build_product all
  phase "Testing"
  run_ctest "$root/build" --no-tests=error "$@" || failed+=(build)
  logs+=("$root/build/Testing/Temporary/LastTest.log")

  if (($# == 0)); then # Flags choose among CTest's tests.
    prepare_pytest
    run_pytest || failed+=(tests/python)
  fi

  labels=$(IFS='|' && echo "^(${sanitized_tests[*]})\$")
  for sanitizer in "${sanitizers[@]}"; do
    phase "Building with -fsanitize=$sanitizer"
    folder=$root/build-${sanitizer%%,*}
    # Each part as one source file, which is quicker still than a folder at a time.
    configure "$folder" "-DTROUPE_SANITIZE=$sanitizer" -DTROUPE_CUDA=OFF -DCMAKE_UNITY_BUILD=ON \
      -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
    build "$folder" "${sanitized_tests[@]/%/_test}"
    phase "Testing ${sanitized_tests[*]} with -fsanitize=$sanitizer"
    run_ctest "$folder" --label-regex "$labels" "$@" || failed+=("${folder##*/}")
    logs+=("$folder/Testing/Temporary/LastTest.log")
  done

  explain_skips "${logs[@]}"
  ((${#failed[@]} == 0)) || die "tests failed in: ${failed[*]}"
}
