# The programs and the job files of the manual, from its blocks of code.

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

# add_tutorial(NAME PAGE): the program NAME, and NAME.toml in the build folder.
function(add_tutorial name page)
  write_blocks(${PROJECT_SOURCE_DIR}/docs/${page} cpp ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  write_blocks(${PROJECT_SOURCE_DIR}/docs/${page} toml ${PROJECT_BINARY_DIR}/${name}.toml)
  add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE troupe::troupe troupe_settings)
endfunction()

add_tutorial(spirals api.md)
add_tutorial(own-reward grpo.md)
add_tutorial(lander reinforcement-learning.md)
