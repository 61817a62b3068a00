# Compiler settings, and the functions with which each folder declares its targets.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_RELOCATABLE ${PROJECT_IS_TOP_LEVEL}) # So that no binary names the checkout.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

add_library(troupe_settings INTERFACE)
target_include_directories(troupe_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(troupe_settings INTERFACE fmt::fmt Threads::Threads)
# Options structs are filled in part by design, which -Wmissing-field-initializers would forbid.
target_compile_options(troupe_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;$<$<BOOL:${TROUPE_WERROR}>:-Werror>>")
if(TROUPE_SANITIZE)
  # Instrumented code gives GCC false alarms of uninitialised values, as its manual warns.
  target_compile_options(troupe_settings INTERFACE
    -fsanitize=${TROUPE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -Og -g1 -Wno-maybe-uninitialized)
  target_link_options(troupe_settings INTERFACE -fsanitize=${TROUPE_SANITIZE})
endif()

# In a unity build, GCC takes an included source for a header.
target_compile_options(troupe_settings INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

# troupe_unite(TARGET): compiles the target's sources a folder at a time, which reads their headers once. A folder is the
# same batch whatever is added elsewhere, so the compiler's cache keeps its hits. CMAKE_UNITY_BUILD overrides this. CMake
# unites CUDA sources from 3.31 on.
function(troupe_unite target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${source} generated)
    if(NOT generated AND source MATCHES "(cpp|cu)$")
      file(STRINGS ${source} includes_itself REGEX HWY_TARGET_INCLUDE LIMIT_COUNT 1)
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
      cmake_path(GET folder PARENT_PATH folder)
      string(MAKE_C_IDENTIFIER ${folder} group)
      if(NOT includes_itself)
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
      endif()
    endif()
  endforeach()
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  endif()
endfunction()

# troupe_part(NAME SOURCES glob... [LINKS target...]): an object library, troupe_NAME, that goes into libtroupe.
function(troupe_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "SOURCES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${part_SOURCES})
  add_library(troupe_${name} OBJECT ${sources})
  target_link_libraries(troupe_${name} PUBLIC troupe_settings ${part_LINKS})
  target_link_libraries(troupe PRIVATE troupe_${name})
  cmake_language(EVAL CODE "cmake_language(DEFER CALL troupe_unite troupe_${name})") # Once it has all its sources.
endfunction()

# troupe_test(NAME SOURCES glob... LINKS target...): a GoogleTest program, NAME_test, whose tests CTest labels NAME.
function(troupe_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${test_SOURCES})
  if(TROUPE_SANITIZE STREQUAL "thread")
    list(APPEND sources ${PROJECT_SOURCE_DIR}/tests/thread_sanitizer.cpp)
  endif()
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE troupe_settings ${test_LINKS} GTest::gmock_main)
  if(NOT DEFINED CMAKE_UNITY_BUILD) # Unoptimised, tests spend most of their time on headers.
    set_target_properties(${name}_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  if(NOT TROUPE_SANITIZE)
    target_compile_options(${name}_test PRIVATE -O0) # Halves the time to compile tests.
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS ${name} TIMEOUT 600)
endfunction()
