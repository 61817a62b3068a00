# Part of ./dev: gets one file of an example's data.

# get_data_file NAME URL SHA256: leaves $cache/data/NAME, from the folder that TROUPE_DATA names or else from its publisher.
get_data_file() {
  local name=$1 url=$2 sum=$3
  local file=$cache/data/$name own=${TROUPE_DATA:-}/$name
  has_sha256 "$file" "$sum" && return
  mkdir -p "${file%/*}"
  if has_sha256 "$own" "$sum"; then
    cat "$own" >"$file.part"
  else
    say "Getting $url"
    download "$url" "$file.part" ||
      die "cannot get $url; put it into a folder as $name, and name that folder in TROUPE_DATA"
    has_sha256 "$file.part" "$sum" || die "$url does not have the expected SHA-256"
  fi
  mv "$file.part" "$file"
}
