if(APPLE AND NOT CMAKE_HOST_APPLE)
  include(${PROJECT_SOURCE_DIR}/third_party/python_headers.cmake)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 3 CONFIG REQUIRED HINTS "${pybind11_folder}")
include(${PROJECT_SOURCE_DIR}/third_party/dlpack.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE alnico dlpack)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
target_compile_definitions(_core PRIVATE ALNICO_VERSION="${PROJECT_VERSION}")
# Most of the time of each file goes into pybind11's headers, so they are compiled as one.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/lib")

# The prefix is the package's folder.
install(TARGETS _core LIBRARY DESTINATION . COMPONENT python)
include(${PROJECT_SOURCE_DIR}/third_party/licenses.cmake)
