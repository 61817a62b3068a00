#include "troupe/models/builtin.hpp"
#include "troupe/train/main.hpp"

int main(int argc, char** argv) { return troupe::main(argc, argv, troupe::models::builtin_task); }
