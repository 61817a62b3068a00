# Troupe's side of `./dev bench collectives`.
add_executable(all_reduce_bench all_reduce.cpp)
target_link_libraries(all_reduce_bench PRIVATE troupe_base troupe_collective)
