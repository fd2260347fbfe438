//! Makes coco's modules and functions units.

use coco::spec::Spec;
use coco::{Function, Module, Result};

use crate::{Leaf, Unit};

impl Unit for Module {
    const KIND: &'static str = "module";
    type Inner = Function;

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn verify(&self) -> Result<()> {
        Module::verify(self)
    }

    fn inner(&mut self) -> &mut [Function] {
        &mut self.functions
    }
}

impl Unit for Function {
    const KIND: &'static str = "func";
    type Inner = Leaf;

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn verify(&self) -> Result<()> {
        Function::verify(self)
    }
}
