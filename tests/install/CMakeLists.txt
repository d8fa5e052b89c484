cmake_minimum_required(VERSION 3.16)
project(app CXX)

find_package(sennet 999 QUIET)
if(sennet_FOUND)
  message(FATAL_ERROR "The package claims a version that it is not")
endif()
find_package(sennet 0.1 REQUIRED)
find_package(sennet REQUIRED) # as a second folder of a project would

add_executable(with_shared app.cpp)
target_link_libraries(with_shared sennet::sennet)
add_executable(with_static app.cpp)
target_link_libraries(with_static sennet::static)
