#include "troupe/jobs/builtin.hpp"
#include "troupe/train/main.hpp"

int main(int argc, char** argv) { return troupe::main(argc, argv, troupe::jobs::builtin_task); }
