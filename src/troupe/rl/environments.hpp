#pragma once

// The environments that a job can name. The first four follow Gymnasium's of the same names.

#include "troupe/rl/environment.hpp"

namespace troupe::rl {

std::unique_ptr<Environment> cart_pole();
std::unique_ptr<Environment> pendulum();
std::unique_ptr<Environment> acrobot();
std::unique_ptr<Environment> mountain_car();

/// A paddle catches falling balls, and sees them as a picture.
std::unique_ptr<Environment> catch_game();

}  // namespace troupe::rl
