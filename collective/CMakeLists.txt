troupe_part(collective SOURCES parts.cpp sum_tree.cpp)
