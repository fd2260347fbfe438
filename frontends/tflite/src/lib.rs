//! The TFLite importer.
