cmake_minimum_required(VERSION 3.22)
project(classifier LANGUAGES CXX)

find_package(tulle REQUIRED)

add_executable(classifier classifier.cc)
target_link_libraries(classifier PRIVATE tulle::runtime)
