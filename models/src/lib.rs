//! Public test models, and builders of small ones.
