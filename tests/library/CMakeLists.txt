# The tests that compute. Each runs on every device present.
troupe_test(library
  SOURCES *.cpp ../graph/*.cpp ../ops/*.cpp ../nn/*.cpp ../models/*.cpp ../train/parity_test.cpp ../train/replica_test.cpp
  LINKS troupe)
# For one file only, so that a checkout in another folder finds the others in the compiler cache.
set_source_files_properties(fixtures.cpp PROPERTIES COMPILE_DEFINITIONS TROUPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
