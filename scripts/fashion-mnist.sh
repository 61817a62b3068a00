# Part of ./dev: puts Fashion-MNIST (Zalando Research, MIT licence) into $cache/data/fashion-mnist.

# Of the unpacked files, since Debian compresses them anew.
declare -A fashion_mnist_sha256=(
  ["train-images-idx3-ubyte"]=c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
  ["train-labels-idx1-ubyte"]=bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
  ["t10k-images-idx3-ubyte"]=5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
  ["t10k-labels-idx1-ubyte"]=0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
)
fashion_mnist_url=https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion

is_fashion_mnist() {
  local name
  for name in "${!fashion_mnist_sha256[@]}"; do has_sha256 "$1/$name" "${fashion_mnist_sha256[$name]}" || return; done
}

# unpack_from FOLDER: fills ./unpacked from the four files in a folder, gzipped or not, and checks them.
unpack_from() {
  local name file
  for name in "${!fashion_mnist_sha256[@]}"; do
    file=$1/$name
    [[ -f $file ]] || file+=.gz
    [[ -f $file ]] && gzip --decompress --stdout --force <"$file" >"unpacked/$name" || return
  done
  is_fashion_mnist unpacked && return
  say "The files in $1 do not have Fashion-MNIST's SHA-256"
  return 1
}

unpack_from_debian() {
  have apt-get || return
  say "Getting Fashion-MNIST from Debian's package"
  if ! apt-get -qq download dataset-fashion-mnist 2>/dev/null; then
    # apt may have no lists yet, and only root may fill the machine's.
    local private=(-qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/apt")
    mkdir -p lists/partial apt
    apt-get "${private[@]}" update >/dev/null 2>&1
    apt-get "${private[@]}" download dataset-fashion-mnist 2>/dev/null || return
  fi
  dpkg-deb --extract dataset-fashion-mnist_*.deb package && unpack_from package/usr/share/datasets/fashion-mnist
}

unpack_from_publisher() {
  say "Getting Fashion-MNIST from $fashion_mnist_url"
  local name
  for name in "${!fashion_mnist_sha256[@]}"; do download "$fashion_mnist_url/$name.gz" "$name.gz" || return; done
  unpack_from "$PWD"
}

get_fashion_mnist() (
  local folder=$cache/data/fashion-mnist own=
  is_fashion_mnist "$folder" && return
  [[ -z ${TROUPE_DATA:-} ]] || own=$(realpath -m "$TROUPE_DATA")
  mkdir -p "$cache/data"
  scratch=$(mktemp -d "$cache/data/scratch.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch" && mkdir unpacked
  { [[ -n $own ]] && { unpack_from "$own/fashion-mnist" || unpack_from "$own"; }; } ||
    unpack_from_debian || unpack_from_publisher ||
    die "cannot get Fashion-MNIST; put its four files into a folder, and name that in TROUPE_DATA"
  mkdir -p "$folder"
  mv unpacked/* "$folder"
)
