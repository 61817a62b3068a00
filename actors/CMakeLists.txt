find_path(PFR_INCLUDE_DIR boost/pfr/core_name.hpp REQUIRED)
find_package(CapnProto CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

set(CAPNPC_SRC_PREFIX ${PROJECT_SOURCE_DIR})
set(CAPNPC_OUTPUT_DIR ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${CAPNPC_OUTPUT_DIR})
capnp_generate_cpp(schema_sources schema_headers messages.capnp)

troupe_part(actors SOURCES agent/*.cpp coordinator/*.cpp runtime/real/*.cpp worker/*.cpp
  LINKS CapnProto::capnp nlohmann_json::nlohmann_json OpenSSL::SSL ${CMAKE_DL_LIBS})
file(GLOB shared_sources CONFIGURE_DEPENDS *.cpp runtime/*.cpp)
target_sources(troupe_actors PRIVATE ${shared_sources} ${schema_sources})
target_include_directories(troupe_actors SYSTEM PUBLIC ${ASIO_INCLUDE_DIR} ${PFR_INCLUDE_DIR} ${CAPNPC_OUTPUT_DIR})
# GCC warns that ThreadSanitizer cannot see the fences in Asio, which can cause false reports but hides no race.
target_compile_options(troupe_actors PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)

# For tests and benchmarks; it is no part of the library.
file(GLOB simulated_sources CONFIGURE_DEPENDS runtime/simulated/*.cpp)
add_library(troupe_simulated OBJECT EXCLUDE_FROM_ALL ${simulated_sources})
target_link_libraries(troupe_simulated PUBLIC troupe_settings)
troupe_unite(troupe_simulated)
