# The three kinds of process, in any environment.
troupe_part(cluster SOURCES coordinator.cpp job_changes.cpp memory.cpp open_run.cpp plan.cpp worker.cpp)

# The same on a real machine, which takes the back ends.
troupe_part(launch SOURCES launch/*.cpp)
