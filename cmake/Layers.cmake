find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

set(TREADLE_COMMON_HEADERS <algorithm> <array> <functional> <map> <memory> <numeric> <optional> <ranges> <span>
    <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)

# The layers that use std::stable_sort, in which libstdc++ 12 calls a deprecated function of its own.
set(TREADLE_STABLY_SORTING_LAYERS rewrite plan lower codegen)

# Fails if a source includes a header from a folder that the layer does not use, directly or through another.
function(treadle_check_includes layer sources allowed)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} includes REGEX "^#include \"[a-z]+/")
    foreach(line IN LISTS includes)
      string(REGEX REPLACE "^#include \"([a-z]+)/.*" "\\1" folder "${line}")
      if(IS_DIRECTORY ${PROJECT_SOURCE_DIR}/src/${folder} AND NOT folder IN_LIST allowed)
        message(FATAL_ERROR "${source} includes a header of ${folder}/, which ${layer}/ may not use")
      endif()
    endforeach()
  endforeach()
endfunction()

# Keeps the headers, and the sources with locks or atomics. ThreadSanitizer sees a lock taken in any code, but only in
# instrumented code does it see that the lock's construction came first.
function(treadle_keep_synchronizing list)
  set(kept "")
  foreach(source IN LISTS ${list})
    file(STRINGS ${source} uses REGEX "[Mm]utex|std::atomic|std::once_flag")
    if(uses OR source MATCHES "\\.h$")
      list(APPEND kept ${source})
    endif()
  endforeach()
  set(${list} ${kept} PARENT_SCOPE)
endfunction()

# treadle_layer(NAME [USES layers...] [LINKS libraries...] [PRECOMPILE headers...] [EXCLUDE files...])
# makes the static library treadle_NAME from every source under the current folder.
function(treadle_layer name)
  cmake_parse_arguments(LAYER "" "" "USES;LINKS;PRECOMPILE;EXCLUDE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc *.h)
  list(TRANSFORM LAYER_EXCLUDE PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  list(REMOVE_ITEM sources "" ${LAYER_EXCLUDE})
  set(target treadle_${name})
  if(TREADLE_PLAIN_BUILD AND NOT name IN_LIST TREADLE_SANITIZED_LAYERS)
    set(is_lent TRUE)
    # The other tree's archive comes after the few objects that are built here, and supplies the rest.
    treadle_keep_synchronizing(sources)

    list(PREPEND LAYER_LINKS ${TREADLE_PLAIN_BUILD}/src/${name}/lib${target}.a)
  endif()
  add_library(${target} STATIC ${sources})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/src)

  set(allowed ${name})
  foreach(used IN LISTS LAYER_USES)
    target_link_libraries(${target} PUBLIC treadle_${used})
    get_target_property(reached treadle_${used} TREADLE_LAYERS)
    list(APPEND allowed ${reached})
  endforeach()
  set_target_properties(${target} PROPERTIES TREADLE_LAYERS "${allowed}")
  treadle_check_includes(${name} "${sources}" "${allowed}")

  target_link_libraries(${target} PRIVATE ${LAYER_LINKS})
  if(NOT is_lent)
    target_precompile_headers(${target} PRIVATE ${TREADLE_COMMON_HEADERS} ${LAYER_PRECOMPILE})
    target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  endif()

  if(name IN_LIST TREADLE_STABLY_SORTING_LAYERS)
    target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
  endif()
  if(TREADLE_SANITIZER STREQUAL "address" AND name IN_LIST TREADLE_FUZZED_LAYERS)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()
