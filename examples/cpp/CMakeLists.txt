cmake_minimum_required(VERSION 3.25)
project(solkern_example LANGUAGES CXX)

find_package(solkern 0.1 REQUIRED)

add_executable(delta_rule_decode delta_rule_decode.cc)
target_link_libraries(delta_rule_decode PRIVATE solkern::solkern)
