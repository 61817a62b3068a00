# The program and the job file of docs/api.md, from its blocks of code.

# write_blocks(PAGE LANGUAGE FILE): joins the page's blocks in that language.
function(write_blocks page language file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} rest)
  set(code "")
  while(rest MATCHES "```${language}\n([^`]*)```(.*)")
    string(APPEND code "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
  endwhile()
  file(CONFIGURE OUTPUT ${file} CONTENT "@code@" @ONLY)
endfunction()

write_blocks(${PROJECT_SOURCE_DIR}/docs/api.md cpp ${CMAKE_CURRENT_BINARY_DIR}/spirals.cpp)
write_blocks(${PROJECT_SOURCE_DIR}/docs/api.md toml ${PROJECT_BINARY_DIR}/spirals.toml)
add_executable(spirals ${CMAKE_CURRENT_BINARY_DIR}/spirals.cpp)
target_link_libraries(spirals PRIVATE troupe::troupe troupe_settings)
