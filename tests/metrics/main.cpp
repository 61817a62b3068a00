#include "tests/metrics/given_outputs.hpp"

int main(int argc, char** argv) { return troupe::main(argc, argv, troupe::testing::given_outputs); }
