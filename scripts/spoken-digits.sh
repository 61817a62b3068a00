# Part of ./dev: puts the Free Spoken Digit Dataset (3,000 recordings; CC BY-SA 4.0) into
# $cache/data/spoken-digits.

spoken_digits_url=https://github.com/Jakobovski/free-spoken-digit-dataset/archive/26eb9aaf76e81b692f806f9140c2d2777410d7a1.tar.gz
# Of the list of the recordings' sums, since GitHub does not promise the same bytes for an archive.
spoken_digits_sha256=1801eae019c063377d98f831d3f93574f259475df7332bb0e3d1b080fb5e6959

# unpack_spoken_digits ARCHIVE FOLDER: succeeds if the archive has the right recordings, which are then in the folder.
unpack_spoken_digits() (
  export LC_ALL=C
  mkdir "$2" &&
    tar --extract --file "$1" --directory "$2" --no-same-owner --transform 's|.*/||' --wildcards '*recordings/*.wav' &&
    cd "$2" && [[ $(sha256sum -- *.wav | sha256sum) == "$spoken_digits_sha256  -" ]]
)

get_spoken_digits() (
  [[ -d $cache/data/spoken-digits ]] && return
  mkdir -p "$cache/data"
  scratch=$(mktemp -d "$cache/data/scratch.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  own=${TROUPE_DATA:-}/spoken-digits.tar.xz
  if ! { [[ -f $own ]] && unpack_spoken_digits "$own" "$scratch/recordings"; }; then
    rm -rf "$scratch/recordings"
    say "Getting $spoken_digits_url"
    download "$spoken_digits_url" "$scratch/archive" ||
      die "cannot get $spoken_digits_url; pack its recordings/ as spoken-digits.tar.xz, and name that file's folder in TROUPE_DATA"
    unpack_spoken_digits "$scratch/archive" "$scratch/recordings" ||
      die "the recordings in $spoken_digits_url do not have the expected SHA-256"
  fi
  mv "$scratch/recordings" "$cache/data/spoken-digits"
)
