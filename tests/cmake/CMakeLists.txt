add_test(NAME InstalledPackage.BuildsAndRunsTheExample
         COMMAND ${CMAKE_COMMAND} -DBUILD_DIR=${PROJECT_BINARY_DIR}
                 -DEXAMPLE_DIR=${PROJECT_SOURCE_DIR}/examples/cpp -DCOMPILER=${CMAKE_CXX_COMPILER}
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/installed_package.cmake)

# These only configure, and find the library's dependencies where this build did.
set(configure ${CMAKE_COMMAND} --fresh -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DSOLKERN_CUDA=OFF
              -DSOLKERN_FETCH_DEPENDENCIES=OFF -DSOLKERN_DEPENDENCY_DIR=${SOLKERN_DEPENDENCY_DIR})
foreach(package hwy fmt)
  if(${package}_FROM_SOURCE)
    string(TOUPPER ${package} name)
    FetchContent_GetProperties(${package})
    list(APPEND configure -DFETCHCONTENT_SOURCE_DIR_${name}=${${package}_SOURCE_DIR})
  else()
    list(APPEND configure -D${package}_DIR=${${package}_DIR})
  endif()
endforeach()

add_test(NAME Subproject.HasOnlyTheLibrary
         COMMAND ${configure} -S ${CMAKE_CURRENT_SOURCE_DIR}/parent -B parent)

add_test(NAME WithoutFetching.NamesWhatIsMissing
         COMMAND ${configure} -S ${PROJECT_SOURCE_DIR} -B without_fetching
                 -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON)
set_tests_properties(WithoutFetching.NamesWhatIsMissing PROPERTIES
                     PASS_REGULAR_EXPRESSION "not installed.*CLI11")

if(SOLKERN_HAS_SIMULATOR)
  add_test(NAME SerialisedWgmma.IsRefused
           COMMAND ${PROJECT_SOURCE_DIR}/cmake/refuse_serialised_wgmma ${CMAKE_CUDA_COMPILER}
                   -gencode=arch=compute_90a,code=sm_90a -cubin
                   ${CMAKE_CURRENT_SOURCE_DIR}/serialised_wgmma.cu)
  set_tests_properties(SerialisedWgmma.IsRefused PROPERTIES
                       LABELS ptxsim PASS_REGULAR_EXPRESSION "error: ptxas serialised wgmma")
endif()
