cmake_minimum_required(VERSION 3.18)
project(gputime LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(WARNING "No C++ compiler: this gputime will read profiles but not record them.")
  return()
endif()
enable_language(CXX)

set(GPUTIME_FLAGS "" CACHE STRING "Extra flags to compile and link with, such as a sanitizer")

find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import nvidia.cu13 as c; print(*c.__path__, sep=';', end='')"
  OUTPUT_VARIABLE wheel_folders ERROR_QUIET)
find_path(CUDA_HEADERS cupti.h HINTS ${wheel_folders} PATH_SUFFIXES include REQUIRED)

string(TOLOWER "collector/os/${CMAKE_SYSTEM_NAME}" system)
set(system "${CMAKE_CURRENT_SOURCE_DIR}/${system}")
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a OUTPUT_VARIABLE archive)

function(add_module name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
  target_include_directories(${name} SYSTEM PRIVATE ${CUDA_HEADERS})
  target_include_directories(${name} PRIVATE collector)
  target_compile_options(${name} PRIVATE -Wall -Wextra ${GPUTIME_FLAGS})
  target_link_options(${name} PRIVATE ${GPUTIME_FLAGS})
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  if(WIN32)
    target_compile_options(${name} PRIVATE -include ${system}/cupti_packing.hpp)
    target_link_libraries(${name} PRIVATE ntdll -static)
  elseif(IS_ABSOLUTE "${archive}" AND NOT GPUTIME_FLAGS MATCHES "sanitize")
    # The profiled program may bring an older libstdc++ than ours, as conda programs do.
    target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL)
    # conda's compilers write their own folder into what they link.
    install(CODE "file(RPATH_REMOVE FILE \"$<TARGET_FILE:${name}>\")")
  endif()
  install(TARGETS ${name} DESTINATION gputime/native)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS collector/*/*.cpp ${system}/*.cpp ${system}/*.def)
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "/(openacc_injection|attach).cpp$")  # these are only for Linux
endif()
add_module(gputime_collector ${sources})
if(NOT WIN32)
  # Never unloaded: its threads and exit handlers outlive any dlclose.
  target_link_options(gputime_collector PRIVATE
    -Wl,-z,nodelete -Wl,--version-script=${system}/exports.map)
  # The file says why. Compilers for Arm lack this value, and use descriptors by default.
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mtls-dialect=gnu2 has_tls_descriptors)
  if(has_tls_descriptors)
    set_source_files_properties(${system}/thread_storage.cpp
      PROPERTIES COMPILE_OPTIONS -mtls-dialect=gnu2)
  endif()
endif()

if(NOT WIN32)
  file(GLOB sampler CONFIGURE_DEPENDS sampler/*.cpp ${system}/*.cpp)
  add_module(gputime_sampler ${sampler} collector/log/chunk.cpp collector/log/log_header.cpp)
endif()

add_module(gputime_demo_ranges src/gputime/demo/ranges.cpp)
add_module(gputime_api_check src/gputime/doctor/api_check.cpp
  ${system}/os.cpp collector/counters/profiler_api.cpp collector/counters/range_session.cpp
  collector/counters/pc_session.cpp)
