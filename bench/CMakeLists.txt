# Troupe's side of `./dev bench collectives`.
add_executable(all_reduce_bench all_reduce.cpp)
target_link_libraries(all_reduce_bench PRIVATE troupe_base troupe_collective)

# Troupe's side of `./dev bench images`.
add_executable(image_loader_bench image_loader.cpp)
target_link_libraries(image_loader_bench PRIVATE troupe_base troupe_data)

# Troupe's side of the benchmark of generation.
add_executable(generate_bench generate.cpp)
target_link_libraries(generate_bench PRIVATE troupe::troupe troupe_settings)

# Troupe's side of `./dev bench vision`.
add_executable(vision_bench vision.cpp)
target_link_libraries(vision_bench PRIVATE troupe::troupe troupe_settings)
