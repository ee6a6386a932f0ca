# NVIDIA's libraries are opened at run time, so this builds everywhere.
alnico_layer(alnico_cuda .)
alnico_layer(alnico_cuda_lower lower)
alnico_layer(alnico_cuda_loops loops)
foreach(layer alnico_cuda alnico_cuda_lower alnico_cuda_loops)
  target_include_directories(${layer} PRIVATE ${PROJECT_SOURCE_DIR}/third_party/nvidia)
endforeach()

# NVRTC compiles the kernels when they are needed, from text that the library carries.
file(GLOB kernel_headers CONFIGURE_DEPENDS kernels/*.cuh)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_headers.cpp)
add_custom_command(OUTPUT ${embedded} DEPENDS ${kernel_headers} embed_headers.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels
                           -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_headers.cmake)
target_sources(alnico_cuda PRIVATE ${embedded})
set_source_files_properties(${embedded} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(alnico PRIVATE ${CMAKE_DL_LIBS})
