#include "troupe/data/dataset.hpp"
