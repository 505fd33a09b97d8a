"""Each paper's own automatic pipeline: grey classes over the whole lung, simple features and a classifier."""
