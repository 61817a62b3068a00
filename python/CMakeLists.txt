find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# A domain of its own, since other modules' nanobind may use another libstdc++.
nanobind_add_module(troupe_python NB_DOMAIN troupe NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(troupe_python PRIVATE troupe troupe_settings)
target_compile_definitions(troupe_python PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")
troupe_unite(troupe_python)

# The build folder has the package too, for PYTHONPATH.
set(package ${PROJECT_BINARY_DIR}/python/troupe)
set_target_properties(troupe_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/troupe troupe/*.py troupe/*.pyi troupe/py.typed)
foreach(name IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/troupe/${name} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(WRITE ${package}/cuda-major "${TROUPE_CUDA_MAJOR}")

if(SKBUILD) # The wheel. pyproject.toml adds the Python files.
  install(TARGETS troupe_python LIBRARY DESTINATION troupe)
  install(FILES ${package}/cuda-major DESTINATION troupe)
  foreach(target IN ITEMS troupe_program troupe troupe_cuda troupe_parquet)
    if(TARGET ${target})
      install(TARGETS ${target} RUNTIME DESTINATION troupe/bin LIBRARY DESTINATION troupe/lib)
    endif()
  endforeach()
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND [[${Python_EXECUTABLE}]] -B [[${PROJECT_SOURCE_DIR}/scripts/wheel_libraries.py]] --build [[${PROJECT_BINARY_DIR}]]
      --environment [[$ENV{TROUPE_ENVIRONMENT}]] --package \${CMAKE_INSTALL_PREFIX}/troupe)")
endif()
