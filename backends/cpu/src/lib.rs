//! Schedules that turn coco instructions into CPU kernels.
