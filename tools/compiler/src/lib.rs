//! The modelc compiler as a library.
