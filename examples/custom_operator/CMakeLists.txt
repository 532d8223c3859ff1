cmake_minimum_required(VERSION 3.22)
project(custom_operator LANGUAGES CXX)

find_package(tulle REQUIRED)

add_executable(custom_operator custom_operator.cc)
target_link_libraries(custom_operator PRIVATE tulle::compiler tulle::topi)
