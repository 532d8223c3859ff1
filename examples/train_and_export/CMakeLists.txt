cmake_minimum_required(VERSION 3.22)
project(train_and_export LANGUAGES CXX)

find_package(tulle REQUIRED)

add_executable(train_and_export train_and_export.cc)
target_link_libraries(train_and_export PRIVATE tulle::compiler tulle::topi)
