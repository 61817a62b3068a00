#pragma once

// The built-in models that give a text or an image its class, labels or number, and may start from published weights.

#include "troupe/jobs/detail/starting_point.hpp"
#include "troupe/train/task.hpp"

namespace troupe::detail {

Task resnet_task(const Config& config, const StartingPoint& start);
Task text_classifier_task(const Config& config, const StartingPoint& start);

/// For the kinds bert, distilbert, roberta and xlm-roberta.
Task bert_task(const Config& config, const StartingPoint& start);

/// For the kinds vit and dinov2.
Task vit_task(const Config& config, const StartingPoint& start);

}  // namespace troupe::detail
