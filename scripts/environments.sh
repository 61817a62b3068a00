# Part of ./dev: the environments under $cache. Each is made on first use, and updated when its list changes.

micromamba_url=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64
micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

have() { command -v "$1" >/dev/null; }

# download URL FILE
download() {
  if have curl; then
    curl --fail --silent --show-error --location --connect-timeout 20 --speed-time 60 --retry 2 --output "$2" "$1"
  else
    wget --no-verbose --timeout 60 --tries 3 --output-document "$2" "$1"
  fi
}

# has_sha256 FILE SUM
has_sha256() { [[ -f $1 && $(sha256sum <"$1") == "$2  -" ]]; }

# Runs the machine's micromamba, mamba or conda, or else a micromamba of our own.
conda_tool() {
  local tool
  for tool in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    if have "$tool"; then
      "$tool" "$@"
      return
    fi
  done
  tool=$cache/micromamba/micromamba
  if [[ ! -x $tool ]]; then
    say "Fetching micromamba"
    mkdir -p "$cache/micromamba"
    download "$micromamba_url" "$tool.part" ||
      die "cannot download $micromamba_url; put micromamba, mamba or conda on the PATH"
    has_sha256 "$tool.part" "$micromamba_sha256" || die "$micromamba_url does not have the expected SHA-256"
    chmod +x "$tool.part"
    mv "$tool.part" "$tool"
  fi
  MAMBA_ROOT_PREFIX=$cache/micromamba "$tool" "$@"
}

# when_changed STAMP TEXT COMMAND...: runs the command unless it last succeeded for this text, one ./dev at a time.
when_changed() {
  [[ -f $1 && $(<"$1") == "$2" ]] && return
  mkdir -p "$cache"
  (
    flock 9
    [[ -f $1 && $(<"$1") == "$2" ]] && exit
    "${@:3}"
    printf '%s\n' "$2" >"$1"
  ) 9>"$cache/lock"
}

# install_packages PREFIX PACKAGE...
install_packages() {
  [[ $(uname -sm) == "Linux x86_64" ]] || die "Troupe builds on Linux for x86-64, and this is $(uname -sm)"
  say "Installing packages from conda-forge into $1"
  local verb=create
  [[ -f $1/conda-meta/history ]] && verb=install
  conda_tool "$verb" --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

# set_up NAME FILE [PACKAGE...]: the environment $cache/NAME, with an environment file's dependencies and these.
set_up() {
  local packages
  mapfile -t packages < <(sed -n '/^dependencies:/,$s/^ *- *\([^ #]*\).*/\1/p' "$2")
  packages+=("${@:3}")
  when_changed "$cache/$1/.packages" "${packages[*]}" install_packages "$cache/$1" "${packages[@]}"
}

set_up_cudnn_frontend() {
  local requirements=$root/scripts/cudnn-frontend.txt
  when_changed "$cache/cudnn-frontend/.requirements" "$(<"$requirements")" install_cudnn_frontend "$requirements"
}

install_cudnn_frontend() {
  local python=python3 folder=$cache/cudnn-frontend
  if ! "$python" -m pip --version &>/dev/null; then
    install_packages "$cache/pip" python=3.12 pip
    python=$cache/pip/bin/python
  fi
  say "Installing the headers of cudnn-frontend into $folder"
  rm -rf "$folder"
  # Naming a platform picks the one wheel whose hash we know, whichever Python asks for it.
  "$python" -m pip download --quiet --no-deps --only-binary=:all: --python-version 3.12 \
    --platform manylinux_2_28_x86_64 --require-hashes --requirement "$1" --dest "$folder/wheel"
  "$python" -m zipfile --extract "$folder"/wheel/*.whl "$folder/wheel"
  mv "$folder/wheel/include" "$folder"
  rm -r "$folder/wheel"
}

set_up_libtorch() { set_up libtorch "$root/scripts/environment-libtorch.yml"; }

set_up_pytorch() {
  local requirements=$root/scripts/pytorch.txt
  set_up pytorch "$root/scripts/environment-pytorch.yml"
  when_changed "$cache/pytorch/.requirements" "$(<"$requirements")" \
    "$cache/pytorch/bin/python" -m pip install --quiet --root-user-action=ignore --requirement "$requirements"
}

# Python with PyTorch as its makers ship it, for benchmarks and for the tests' reference values.
set_up_peer() {
  local requirements=$root/bench/requirements.txt
  when_changed "$cache/peer/.requirements" "$(<"$requirements")" install_peer "$requirements"
}

install_peer() {
  [[ -x $cache/peer/bin/pip ]] || install_packages "$cache/peer" python=3.11 pip
  say "Installing PyTorch into $cache/peer (about 5 GB)"
  "$cache/peer/bin/python" -m pip install --quiet --requirement "$1"
}
