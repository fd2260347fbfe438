//! Passes over coco.
