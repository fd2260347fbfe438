//! Operators as compositions of coco's primitives.
