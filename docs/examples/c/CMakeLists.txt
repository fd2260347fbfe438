cmake_minimum_required(VERSION 3.20)
project(portrait C)

find_program(MODELC modelc REQUIRED)

# Makes `name` a static library of the model in `file`, whose header is `name.h` and whose functions start with `name_`.
function(add_model name file)
  if(NOT EXISTS "${file}")
    message(FATAL_ERROR "the ${name} model is missing: \"${file}\"")
  endif()
  string(REPLACE "x86_64" "x86-64" target "${CMAKE_SYSTEM_PROCESSOR}")
  set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.o")
  add_custom_command(
    OUTPUT "${object}" "${CMAKE_CURRENT_BINARY_DIR}/${name}.h"
    COMMAND "${MODELC}" "${file}" --target "${target}" --prefix "${name}" -o "${object}"
    DEPENDS "${file}"
    VERBATIM)
  add_library(${name} STATIC "${object}")
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(${name} INTERFACE "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()

set(FACES_MODEL "" CACHE FILEPATH "MediaPipe's face_detection_short_range.tflite")
set(SELFIE_MODEL "" CACHE FILEPATH "MediaPipe's selfie_segmentation.tflite")
add_model(faces "${FACES_MODEL}")
add_model(selfie "${SELFIE_MODEL}")

add_executable(portrait portrait.c)
target_link_libraries(portrait PRIVATE faces selfie)
