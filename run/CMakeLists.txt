find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

troupe_part(run SOURCES *.cpp LINKS nlohmann_json::nlohmann_json OpenSSL::Crypto ${XXHASH_LIBRARY})
