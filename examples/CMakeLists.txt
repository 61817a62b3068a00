add_executable(own-model own-model/main.cpp)
target_link_libraries(own-model PRIVATE troupe::troupe troupe_settings)
add_subdirectory(own-op)
add_subdirectory(speech)
