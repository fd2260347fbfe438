//! One step of a sum of integer products, by the instruction that the leaf names.

use coco::{Op, Scalar, Type};
use mim::{Node, ValueType};

use super::{Spot, Values};
use crate::plan::Leaf;

impl<'a> Values<'a, '_> {
    /// The sum with the products of this many steps from the spot on. `None` where a plain multiply serves best.
    pub fn products(&mut self, leaf: &Leaf<'a>, steps: i64, spot: &Spot, sum: Node) -> Option<Node> {
        if steps > 1 {
            return Some(self.products_of_words(leaf, steps, spot, sum).expect("the leaf takes words"));
        }
        (leaf.halves && spot.lanes >= 4).then_some(())?;
        let [data, weights] = [leaf.data, leaf.weights].map(|factor| self.vector(factor, spot, &[]));
        let low_half = self.builder.kernel.nodes.constant(Scalar::from_int(Type::I32, 0xffff), 1);
        let weights = self.builder.apply(Op::And, &[weights, low_half]);
        Some(self.builder.apply(Op::DotI16, &[data, weights, sum]))
    }

    fn products_of_words(&mut self, leaf: &Leaf<'a>, steps: i64, spot: &Spot, sum: Node) -> Option<Node> {
        let (op, packed) = (leaf.words?, leaf.weights.as_widening()?);
        let along = Spot::new(spot.coordinates.clone(), spot.coordinates.len() - 1, steps);
        let data = self.vector(leaf.data.as_widening()?, &along, &[]);
        let address = &self.facts.addresses[&packed.as_load()?.access];
        let ty = ValueType { element: packed.ty(), lanes: spot.lanes * steps as u32 };
        let weights = self.read(address.buffer, self.at(&address.offset, &spot.coordinates), ty, None);
        let weights = self.builder.apply(Op::Cast(op.factors()?[1]), &[weights]);
        let [data, weights] = [data, weights].map(|factor| self.builder.kernel.nodes.words(factor));
        Some(self.builder.apply(op, &[data, weights, sum]))
    }
}
