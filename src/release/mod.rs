//! One `helm template`: its inputs, its cache key, its run.
