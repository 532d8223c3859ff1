cmake_minimum_required(VERSION 3.22)
project(pruned_mlp LANGUAGES CXX)

find_package(tulle REQUIRED)

add_executable(pruned_mlp pruned_mlp.cc)
target_link_libraries(pruned_mlp PRIVATE tulle::runtime)
