# A project that has solkern as a subdirectory.
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)

add_subdirectory(../../.. solkern)
add_executable(program ../../../examples/cpp/delta_rule_decode.cc)
target_link_libraries(program PRIVATE solkern::solkern)

get_property(folders DIRECTORY ../../.. PROPERTY SUBDIRECTORIES)
list(FILTER folders INCLUDE REGEX "/(eval|python|tests|ptxsim)$")
if(folders)
  message(FATAL_ERROR "solkern added more than its library: ${folders}")
endif()

get_property(found GLOBAL PROPERTY PACKAGES_FOUND)
get_property(not_found GLOBAL PROPERTY PACKAGES_NOT_FOUND)
set(packages ${found} ${not_found})
list(REMOVE_ITEM packages hwy fmt OpenMP Threads)
if(packages)
  message(FATAL_ERROR "solkern looked for packages that its library does not need: ${packages}")
endif()
