//! Machine code and libraries from mim.
