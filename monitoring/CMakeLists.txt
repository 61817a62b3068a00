find_package(ftxui CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)

# The page goes into the library as one string.
foreach(part IN ITEMS page.html page.css charts.js page.js)
  file(READ page/${part} ${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${part})
endforeach()
string(CONFIGURE "${page.html}" page @ONLY)
file(CONFIGURE OUTPUT generated/monitoring/page.inc CONTENT [[R"page(@page@)page"]] @ONLY)

troupe_part(monitoring SOURCES *.cpp LINKS ftxui::dom nlohmann_json::nlohmann_json prometheus-cpp::core)
target_include_directories(troupe_monitoring PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
