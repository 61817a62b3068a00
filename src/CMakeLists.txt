find_package(CURL REQUIRED)
find_package(date REQUIRED)
find_package(GIF 5.1 REQUIRED)
find_package(hwy REQUIRED)
find_package(ICU REQUIRED COMPONENTS i18n uc)
find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(PNG REQUIRED)
find_package(pugixml REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_library(UCHARDET_LIBRARY uchardet REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBPDEMUX_LIBRARY webpdemux REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

# What the actors need: no graph and no back end, so that their tests build quickly under each sanitizer.
troupe_part(base
  SOURCES troupe/core/*.cpp troupe/store/*.cpp troupe/train/job.cpp troupe/train/timeline.cpp troupe/train/tally.cpp
  LINKS ICU::i18n ICU::uc nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus
        ${UCHARDET_LIBRARY} ${CMAKE_DL_LIBS})

# The readers of users' files.
troupe_part(data SOURCES troupe/data/*.cpp troupe/hub/*.cpp
  LINKS CURL::libcurl hwy::hwy ICU::uc JPEG::JPEG nlohmann_json::nlohmann_json OpenSSL::Crypto PNG::PNG ZLIB::ZLIB
        ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY} ${XXHASH_LIBRARY})
target_link_libraries(troupe_data PUBLIC GIF::GIF TIFF::TIFF ${WEBPDEMUX_LIBRARY} ${WEBP_LIBRARY})
target_link_libraries(troupe_data PUBLIC date::date pugixml::pugixml ${ZIP_LIBRARY})

# Arrow brings dozens of libraries, so its reader is a module that only a job with a Parquet file loads.
find_package(Parquet 25 QUIET)
if(Parquet_FOUND)
  add_library(troupe_parquet MODULE modules/parquet.cpp)
  target_link_libraries(troupe_parquet PRIVATE troupe_settings nlohmann_json::nlohmann_json Parquet::parquet_shared)
  add_dependencies(troupe troupe_parquet)
else()
  message(STATUS "Troupe will not read Parquet, since Arrow's libparquet 25 was not found")
endif()

troupe_part(library
  SOURCES troupe/graph/*.cpp troupe/ops/*.cpp troupe/nn/*.cpp troupe/optim/*.cpp troupe/metrics/*.cpp
          troupe/models/*.cpp troupe/jobs/*.cpp troupe/rl/*.cpp troupe/train/task.cpp troupe/train/detail/*.cpp
  LINKS GIF::GIF nlohmann_json::nlohmann_json ${PCRE2_LIBRARY})
