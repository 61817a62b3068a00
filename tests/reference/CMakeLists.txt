find_package(nlohmann_json REQUIRED)

# For ./dev round-trip.
add_executable(tokenize EXCLUDE_FROM_ALL tokenize.cpp)
target_link_libraries(tokenize PRIVATE troupe troupe_settings nlohmann_json::nlohmann_json)
