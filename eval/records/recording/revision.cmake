# Writes OUTPUT, which defines built_revision() for the sources under ROOT.
set(parts CMakeLists.txt cmake eval include src)
file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/cmake/* ${ROOT}/eval/* ${ROOT}/include/* ${ROOT}/src/*)
list(FILTER files EXCLUDE REGEX "/\\.")  # Editors leave hidden files.
set(listing "")
foreach(name CMakeLists.txt ${files})
  file(SHA256 ${ROOT}/${name} hash)
  string(APPEND listing "${hash}  ${name}\n")
endforeach()
string(SHA256 tree "${listing}")

set(commit "")
if(EXISTS ${ROOT}/.git)
  set(git git --no-optional-locks -C ${ROOT})
  execute_process(COMMAND ${git} status --porcelain -- ${parts} OUTPUT_VARIABLE changes ERROR_QUIET)
  execute_process(COMMAND ${git} rev-parse HEAD OUTPUT_VARIABLE head ERROR_QUIET
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(LENGTH "${head}" length)
  if("${changes}" STREQUAL "" AND length EQUAL 40)
    set(commit ${head})
  endif()
endif()

file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include "records/recording/revision.h"

solkern::records::Revision solkern::records::built_revision() {
  return {"@commit@", "sha256:@tree@", "@COMPILER@"};
}
]])
