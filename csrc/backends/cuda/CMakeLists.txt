# NVIDIA's libraries are opened at run time, so this builds everywhere.
alnico_layer(alnico_cuda .)
alnico_layer(alnico_cuda_lower lower)
foreach(layer alnico_cuda alnico_cuda_lower)
  target_include_directories(${layer} PRIVATE ${PROJECT_SOURCE_DIR}/third_party/nvidia)
endforeach()
target_link_libraries(alnico PRIVATE ${CMAKE_DL_LIBS})
