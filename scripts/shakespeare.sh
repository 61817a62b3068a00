# Part of ./dev: puts a megabyte of Shakespeare's plays (public domain, as gathered by Andrej Karpathy) into $cache/data.

shakespeare_url=https://raw.githubusercontent.com/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt
shakespeare_sha256=86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed

get_shakespeare() {
  local file=$cache/data/shakespeare.txt own=${TROUPE_DATA:-}/shakespeare.txt
  has_sha256 "$file" "$shakespeare_sha256" && return
  mkdir -p "$cache/data"
  if has_sha256 "$own" "$shakespeare_sha256"; then
    cat "$own" >"$file.part"
  else
    say "Getting the text from $shakespeare_url"
    download "$shakespeare_url" "$file.part" ||
      die "cannot get the text; put it into a folder as shakespeare.txt, and name that in TROUPE_DATA"
    has_sha256 "$file.part" "$shakespeare_sha256" || die "$shakespeare_url does not have the expected SHA-256"
  fi
  mv "$file.part" "$file"
}
