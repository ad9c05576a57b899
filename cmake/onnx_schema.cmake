# Generates the code of the protocol buffers in formats/, and adds it to swingle_core.

find_program(PROTOC_C protoc-c REQUIRED)
set(generated_folder ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_folder})
foreach(schema ${PROJECT_SOURCE_DIR}/formats/onnx/schema.proto ${PROJECT_SOURCE_DIR}/formats/tensorboard.proto)
  cmake_path(GET schema PARENT_PATH schema_folder)
  cmake_path(GET schema STEM schema_name)
  set(generated ${generated_folder}/${schema_name}.pb-c.c ${generated_folder}/${schema_name}.pb-c.h)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND ${PROTOC_C} --proto_path=${schema_folder} --c_out=${generated_folder} ${schema_name}.proto
    DEPENDS ${schema}
    VERBATIM)
  target_sources(swingle_core PRIVATE ${generated})
endforeach()
target_include_directories(swingle_core SYSTEM PRIVATE ${generated_folder})
