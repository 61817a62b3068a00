# What building and testing Troupe needs. ./dev creates this environment; CMake finds each package with plain
# find_package, so any other source of them works too.
name: troupe
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14
  - cmake>=3.28
  - ninja
  - ccache
  - asio=1.36
  - capnproto=1.5
  - cli11
  - ftxui
  - giflib
  - gtest
  - howardhinnant_date
  - icu
  - libboost-headers>=1.84 # For PFR, which knows the names of a struct's members.
  - libcurl
  - libhwy
  - libjpeg-turbo
  - libparquet=25
  - libpng
  - libsndfile # For examples/speech only.
  - libtiff
  - libutf8proc=2.11
  - libwebp-base
  - libzip
  - nlohmann_json
  - onednn=3.13
  - openssl=3
  - pcre2=10.47 # Its Unicode tables, and utf8proc's, decide the ids of tokens.
  - prometheus-cpp=1.3
  - pugixml
  - fmt
  - tomlplusplus=3.3
  - uchardet
  - xxhash
  - zlib
