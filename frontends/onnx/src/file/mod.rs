//! Reads a file. Nothing here knows what an operator does.

pub mod constants;
pub mod declarations;
pub mod decode;
pub mod external;
pub mod extra_ports;
pub mod functions;
pub mod metadata;
pub mod order;
pub mod outline;
pub mod proto;
