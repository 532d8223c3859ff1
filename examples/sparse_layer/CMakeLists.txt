cmake_minimum_required(VERSION 3.22)
project(sparse_layer LANGUAGES CXX)

find_package(tulle REQUIRED)

add_executable(sparse_layer sparse_layer.cc)
target_link_libraries(sparse_layer PRIVATE tulle::runtime)
