troupe_test(fuzz SOURCES cluster.cpp files.cpp mutation_test.cpp templates.cpp ../data/parquet_files.cpp
  LINKS troupe_base troupe_data troupe_collective troupe_run troupe_monitoring troupe_actors troupe_simulated)
set_source_files_properties(../data/parquet_files.cpp PROPERTIES
  COMPILE_DEFINITIONS TROUPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# For ./dev fuzz, which builds it with Clang. Of the actors and collectives it compiles only the readers.
set(actors messages.cpp runtime/simulated/memory_disk.cpp)
list(TRANSFORM actors PREPEND ${PROJECT_SOURCE_DIR}/actors/)
add_executable(troupe_fuzz EXCLUDE_FROM_ALL libfuzzer.cpp)
target_link_libraries(troupe_fuzz PRIVATE troupe_settings)
if(TROUPE_SANITIZE MATCHES fuzzer)
  find_package(CapnProto CONFIG REQUIRED)
  set(CAPNPC_SRC_PREFIX ${PROJECT_SOURCE_DIR})
  set(CAPNPC_OUTPUT_DIR ${CMAKE_CURRENT_BINARY_DIR})
  capnp_generate_cpp(schemas headers ${PROJECT_SOURCE_DIR}/actors/messages.capnp
                     ${PROJECT_SOURCE_DIR}/collective/tcp/frames.capnp)
  target_sources(troupe_fuzz PRIVATE cluster.cpp files.cpp templates.cpp ../data/parquet_files.cpp ${actors} ${PROJECT_SOURCE_DIR}/collective/tcp/frames.cpp ${schemas})
  target_include_directories(troupe_fuzz SYSTEM PRIVATE ${PFR_INCLUDE_DIR} ${CAPNPC_OUTPUT_DIR} ${CAPNPC_OUTPUT_DIR}/collective/tcp)
  target_link_libraries(troupe_fuzz PRIVATE troupe_base troupe_data troupe_run CapnProto::capnp GTest::gmock)
  target_link_options(troupe_fuzz PRIVATE -fsanitize=fuzzer)
endif()
if(TARGET troupe_parquet)
  add_dependencies(fuzz_test troupe_parquet)
  add_dependencies(troupe_fuzz troupe_parquet)
endif()
