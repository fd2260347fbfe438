//! Loads and runs libraries that modelc compiled.
