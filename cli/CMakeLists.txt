find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE commands CONFIGURE_DEPENDS *.cpp)
list(FILTER commands EXCLUDE REGEX "/troupe.cpp$")
troupe_part(cli SOURCES ${commands} LINKS CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(troupe_cli PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0) # CLI11 takes long to optimise, for nothing.

add_executable(troupe_program troupe.cpp)
set_target_properties(troupe_program PROPERTIES OUTPUT_NAME troupe)
target_link_libraries(troupe_program PRIVATE troupe troupe_settings)
