#pragma once

#include "troupe/core/config.hpp"
#include "troupe/train/task.hpp"

namespace troupe::detail {

/// The data of a job whose model is a text classifier.
data::Splits read_texts(const Config& config);

/// Takes the vocabulary, the context and the classes from the data's preparation, and all else from the job.
Task text_classifier_task(const Config& config, const data::Splits& data);

}  // namespace troupe::detail
