find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)

# What the actors need: no graph and no back end, so that their tests build quickly under each sanitizer.
troupe_part(base
  SOURCES troupe/core/*.cpp troupe/data/*.cpp troupe/store/*.cpp
          troupe/train/job.cpp troupe/train/timeline.cpp troupe/train/tally.cpp
  LINKS nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ZLIB::ZLIB ${CMAKE_DL_LIBS})

troupe_part(library
  SOURCES troupe/graph/*.cpp troupe/ops/*.cpp troupe/nn/*.cpp troupe/optim/*.cpp troupe/metrics/*.cpp
          troupe/models/*.cpp troupe/train/task.cpp troupe/train/detail/*.cpp)
