cmake_minimum_required(VERSION 3.20)
project(portrait C)

find_package(modelc REQUIRED)

set(FACES_MODEL "" CACHE FILEPATH "MediaPipe's face_detection_short_range.tflite")
set(SELFIE_MODEL "" CACHE FILEPATH "MediaPipe's selfie_segmentation.tflite")
modelc_add_model(faces "${FACES_MODEL}" OPTIONS --picture rgb --range=-1,1)
modelc_add_model(selfie "${SELFIE_MODEL}" OPTIONS --picture rgb)

add_executable(portrait portrait.c)
target_link_libraries(portrait PRIVATE faces selfie)
