cmake_minimum_required(VERSION 3.20)
project(einforge_example LANGUAGES CXX)

find_package(einforge 0.1 CONFIG REQUIRED)

add_executable(example main.cpp)
target_link_libraries(example PRIVATE einforge::einforge)
