//! What reading samples needs beside their files: the flags, and compiled code that prepares pictures.

use std::cell::RefCell;

use coco::{Function, Result};
use modelc_runtime::Session;

use crate::array::Array;
use crate::search;

/// What the flags say of how files become a model's values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub pictures: ops::picture::Style,
    /// The samples a second that the model takes.
    pub sample_rate: Option<u32>,
}

pub struct Reader {
    pub flags: Reading,
    compile: fn(&Function) -> Result<Session>,
    compiled: RefCell<Vec<(Function, Session)>>,
}

impl Reader {
    /// The most preparations that are kept. A model of open size needs one for each size.
    const KEPT: usize = 8;

    pub fn new(flags: Reading, compile: fn(&Function) -> Result<Session>) -> Self {
        Self { flags, compile, compiled: RefCell::default() }
    }

    /// Runs a picture's preparation, which is compiled on first use.
    pub fn prepare(&self, function: Function, frame: &Array) -> Result<Array> {
        let mut compiled = self.compiled.borrow_mut();
        let session = match compiled.iter().position(|known| known.0 == function) {
            Some(place) => compiled.remove(place).1,
            None => (self.compile)(&function)?,
        };
        compiled.truncate(Self::KEPT - 1);
        compiled.insert(0, (function, session));
        Ok(search::run_exactly(&mut compiled[0].1, 0, std::slice::from_ref(frame))?.remove(0))
    }
}
