# find_package(modelc) gives this function:
#
#   modelc_add_model(NAME FILE [OPTIONS flag...])
#
# It makes NAME a static library of the model in FILE, for the system and the architecture that CMake builds for. The
# header is NAME.h, and the functions start with NAME_. OPTIONS go to the compiler, and a --target there replaces the
# architecture's family. The model is compiled again whenever its file changes.

find_program(MODELC modelc HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" NO_CMAKE_FIND_ROOT_PATH REQUIRED)

function(modelc_add_model name file)
  cmake_parse_arguments(PARSE_ARGV 2 model "" "" OPTIONS)
  cmake_path(ABSOLUTE_PATH file)
  if(NOT EXISTS "${file}" OR IS_DIRECTORY "${file}")
    message(FATAL_ERROR "the ${name} model is missing: \"${file}\"")
  endif()

  string(TOLOWER "${CMAKE_SYSTEM_NAME}" os)
  string(REPLACE "darwin" "macos" os "${os}")
  if(os STREQUAL "ios" AND CMAKE_OSX_SYSROOT MATCHES "[Ss]imulator")
    set(os ios-simulator)
  endif()
  # The first that is set says most. Microsoft's compiler may be for another processor than CMake names.
  set(architectures ${CMAKE_OSX_ARCHITECTURES})
  if(NOT architectures AND MSVC)
    set(architectures ${CMAKE_C_COMPILER_ARCHITECTURE_ID} ${CMAKE_CXX_COMPILER_ARCHITECTURE_ID})
  endif()
  if(NOT architectures)
    set(architectures ${CMAKE_SYSTEM_PROCESSOR})
  endif()
  if(NOT architectures)
    message(FATAL_ERROR "modelc needs CMAKE_SYSTEM_PROCESSOR to be set")
  endif()
  if(NOT model_OPTIONS MATCHES "(^|;)--target")
    list(TRANSFORM architectures PREPEND "--target=")
    list(APPEND model_OPTIONS ${architectures})
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}-model")
  set(library "${folder}/${name}${CMAKE_STATIC_LIBRARY_SUFFIX}")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${library}" "${folder}/${name}.h"
    COMMAND "${MODELC}" --os "${os}" --prefix "${name}" --emit static ${model_OPTIONS} -o "${library}" -- "${file}"
    DEPENDS "${file}" "${MODELC}"
    VERBATIM)
  add_custom_target(${name}-model DEPENDS "${library}")
  add_library(${name} STATIC IMPORTED GLOBAL)
  add_dependencies(${name} ${name}-model)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${library}" INTERFACE_INCLUDE_DIRECTORIES "${folder}")
  if(os STREQUAL "linux")
    target_link_libraries(${name} INTERFACE pthread dl)
  endif()
endfunction()
