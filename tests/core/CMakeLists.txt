troupe_test(base
  SOURCES *_test.cpp ../data/*_test.cpp ../hub/*_test.cpp ../store/*_test.cpp ../train/job_test.cpp
          ../train/timeline_test.cpp ../data/parquet_files.cpp
  LINKS troupe_base troupe_data)
# For these files only, so that a checkout in another folder finds the others in the compiler cache.
set_source_files_properties(../data/tokenizer_test.cpp ../data/tokenizer_forms_test.cpp ../data/tokenizer_encoders_test.cpp
  ../data/chat_format_test.cpp ../data/jinja_test.cpp ../data/parquet_files.cpp PROPERTIES
  COMPILE_DEFINITIONS TROUPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(TARGET troupe_parquet)
  add_dependencies(base_test troupe_parquet)
endif()
