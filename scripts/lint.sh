# Part of ./dev: format and lint checks. All of them run, even when one fails.

# check NAME COMMAND... -- FILE...: runs the command on the files, if there are any, and notes a failure in $failed.
check() {
  [[ ${*: -1} == -- ]] && return
  phase "$1"
  "${@:2}" || failed+=("$1")
}

# clang-tidy needs the compile commands and the generated headers, but no object file.
prepare_for_tidy() {
  local targets
  phase "Preparing for clang-tidy"
  configure_product
  set_up_libtorch
  set_up_pytorch
  build "$root/build" --quiet build.ninja
  mapfile -t targets < <(with_toolchain ninja -C "$root/build" -t targets all | grep -o '^cmake_object_order_[^:]*')
  build "$root/build" --quiet "${targets[@]}"
}

lint() {
  local bin=$cache/lint/bin files=() cxx=() shell=() python=() typed=() in_wheel=() failed=() file
  for file in "$@"; do
    [[ -e $file ]] || die "$file does not exist"
    files+=("$(realpath --relative-to "$root" "$file")")
  done
  cd "$root" || return
  while IFS= read -r -d '' file; do
    [[ -f $file ]] || continue
    case $file in
      *.cpp | *.hpp | *.cu | *.cuh) cxx+=("$file") ;;
      dev | scripts/*.sh) [[ " ${shell[*]} " == *" dev "* ]] || shell+=(dev) ;; # These are checked as its parts.
      .ci/run | *.sh) shell+=("$file") ;;
      tests/*.py) python+=("$file") ;;
      python/*.py | python/*.pyi | scripts/wheel_*.py) python+=("$file") in_wheel+=("$file") ;;
      *.py) python+=("$file") typed+=("$file") ;;
    esac
  done < <(git ls-files -z --cached --others --exclude-standard -- "${files[@]}")
  [[ -n ${cxx[*]}${shell[*]}${python[*]} ]] || die "found nothing to check"

  phase "Setting up the linters"
  set_up lint scripts/environment-lint.yml
  export RUFF_CACHE_DIR=$cache/ruff MYPY_CACHE_DIR=$cache/mypy
  check shellcheck "$bin/shellcheck" --external-sources --check-sourced -- "${shell[@]}"
  check "ruff check" "$bin/ruff" check --quiet -- "${python[@]}"
  check "ruff format" "$bin/ruff" format --quiet --diff -- "${python[@]}"
  check mypy "$bin/mypy" --no-error-summary -- "${typed[@]}"
  check "mypy for Python 3.10" "$bin/mypy" --no-error-summary --python-version 3.10 -- "${in_wheel[@]}"
  check includes "$bin/python" scripts/includes.py -- "${cxx[@]}"
  check clang-format "$bin/clang-format" --dry-run --Werror -- "${cxx[@]}"
  ((${#cxx[@]} == 0)) || prepare_for_tidy
  check clang-tidy "$bin/python" scripts/tidy.py --tools "$bin" --compiler "$compiler" --cache "$cache/tidy" \
    --libtorch "$cache/libtorch/include" --python "$cache/pytorch" -- "${cxx[@]}"
  ((${#failed[@]} == 0)) || die "these checks failed: ${failed[*]}"
}
