//! The programs that serve a library which this machine cannot load.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use coco::Result;
use serde_json::Value;

use crate::details::{damaged, details};
use crate::emulator::{self, Emulator};
use crate::node::{self, Node};

pub enum Server {
    Node(Node),
    Emulator(Emulator),
}

fn starts_with(path: &Path, magic: &[u8]) -> bool {
    let mut start = vec![0; magic.len()];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == magic
}

/// Whether the library runs in another process.
pub fn is_remote(path: &Path) -> bool {
    starts_with(path, b"\0asm") || is_emulated(path)
}

/// Whether it is a microcontroller's library: no other archive or object of modelc's has 32-bit ELF.
pub fn is_emulated(path: &Path) -> bool {
    const ELF: &[u8] = b"\x7fELF\x01";
    let has_object =
        |bytes: &[u8]| bytes.windows(ELF.len()).take(4096).any(|part| part == ELF) && details(bytes).is_some();
    (starts_with(path, b"!<arch>") || starts_with(path, ELF)) && files::read(path).is_ok_and(|bytes| has_object(&bytes))
}

impl Server {
    /// Also gives the library's details.
    pub fn prepare(path: &Path, prefix: &str) -> Result<(Server, Value)> {
        let bytes = files::read(path)?;
        let own = details(&bytes).ok_or_else(|| damaged(path))?;
        let server = match is_emulated(path) {
            true => Server::Emulator(Emulator::prepare(path, &bytes, &own, prefix)?),
            false => Server::Node(Node::prepare(path, &bytes, &own)?),
        };
        Ok((server, own))
    }

    /// With what to do if it cannot start.
    pub fn command(&self) -> (Command, &'static str) {
        match self {
            Server::Node(node) => (node.command(), node::REMEDY),
            Server::Emulator(emulator) => (emulator.command(), emulator::REMEDY),
        }
    }
}
