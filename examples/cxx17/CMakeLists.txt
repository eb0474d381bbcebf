# A C++17 project in which only friction_model.cpp is C++20.
cmake_minimum_required(VERSION 3.21)
project(robot LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(fusegrad 1.1 REQUIRED)

add_library(friction_model STATIC friction_model.cpp)
target_link_libraries(friction_model PRIVATE fusegrad::fusegrad)  # C++20 stays private too.
fusegrad_optimize(friction_model.cpp)

add_executable(robot main.cpp)
target_link_libraries(robot PRIVATE friction_model)
