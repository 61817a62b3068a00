# Optimised, unlike the tests themselves, since a thousand simulated jobs run through it.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(actors_test_support OBJECT ${support_sources})
target_link_libraries(actors_test_support PUBLIC troupe_actors)
troupe_unite(actors_test_support)

# No graph and no back end, so that it builds quickly under each sanitizer.
set(parts troupe_base troupe_collective troupe_run troupe_monitoring troupe_actors troupe_simulated troupe_cluster actors_test_support)
set(tests *_test.cpp ../run/*_test.cpp)
if(TROUPE_SANITIZE STREQUAL "thread") # The simulator has one thread, so a test that runs in it has no race to show.
  set(tests threads_test.cpp runtime/*_test.cpp)
endif()
troupe_test(actors SOURCES ${tests} LINKS ${parts})

add_library(mock_nvml SHARED mock_nvml.cpp)
set_target_properties(mock_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mock)
add_dependencies(actors_test mock_nvml)

add_executable(scale_bench EXCLUDE_FROM_ALL scale_bench.cpp)
target_link_libraries(scale_bench PRIVATE ${parts})
