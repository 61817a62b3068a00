# Part of ./dev: writes some of Fashion-MNIST into $cache/data/images as JPEG files, a folder a class.

clothes=(t-shirt trousers pullover dress coat sandal shirt sneaker bag ankle-boot)

# write_jpegs PREFIX COUNT FOLDER: the first images of a pair of IDX files, whose headers take 8 and 16 bytes.
write_jpegs() {
  local idx=$cache/data/fashion-mnist/$1 label index=0
  mkdir -p "${clothes[@]/#/$3/}"
  for label in $(od --address-radix=n --format=u1 --output-duplicates --skip-bytes=8 --read-bytes="$2" "$idx-labels-idx1-ubyte"); do
    {
      printf 'P5 28 28 255\n'
      dd if="$idx-images-idx3-ubyte" iflag=skip_bytes skip=$((16 + 784 * index)) bs=784 count=1 status=none
    } | "$cache/env/bin/cjpeg" -quality 95 >"$3/${clothes[label]}/$index.jpg"
    index=$((index + 1))
  done
}

get_images() (
  [[ -d $cache/data/images ]] && return
  get_fashion_mnist
  set_up env "$root/environment.yml"
  say "Writing 1,500 JPEG files into $cache/data/images"
  scratch=$(mktemp -d "$cache/data/scratch.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  write_jpegs train 1000 "$scratch/images/train"
  write_jpegs t10k 500 "$scratch/images/valid"
  mv "$scratch/images" "$cache/data"
)
