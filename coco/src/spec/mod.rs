//! Data-layout specs: all that passes and backends know about the target.
