find_package(ftxui CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)

# Each page goes into the library as one string.
foreach(part IN ITEMS head.html page.html page.css charts.js mistakes.js page.js compare.html compare.js)
  file(READ page/${part} ${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${part})
endforeach()
string(CONFIGURE "${head.html}" head.html @ONLY)
foreach(name IN ITEMS page compare)
  string(CONFIGURE "${${name}.html}" text @ONLY)
  file(CONFIGURE OUTPUT generated/monitoring/${name}.inc CONTENT [[R"page(@text@)page"]] @ONLY)
endforeach()

troupe_part(monitoring SOURCES *.cpp LINKS ftxui::dom nlohmann_json::nlohmann_json prometheus-cpp::core)
target_include_directories(troupe_monitoring PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
