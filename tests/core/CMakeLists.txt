troupe_test(base
  SOURCES *_test.cpp ../data/*_test.cpp ../hub/*_test.cpp ../store/*_test.cpp ../train/job_test.cpp
          ../train/timeline_test.cpp
  LINKS troupe_base troupe_data)
