//! Adds constants to a function, each once, so that layers which shared weights still do.

use bytes::Bytes;
use coco::{Bag, Expr, Function, Index, ObjectId, Role, Scalar, Type};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Constants(FxHashMap<(Type, Vec<i64>, Bytes), ObjectId>);

/// The values' bytes in a type.
pub fn encode(ty: Type, values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    let bytes = |value: f32| Scalar::from(value).cast(ty).bits().to_le_bytes().into_iter().take(ty.bytes());
    values.into_iter().flat_map(bytes).collect()
}

impl Constants {
    pub fn add(&mut self, function: &mut Function, ty: Type, shape: &[i64], data: Vec<u8>) -> ObjectId {
        *self.0.entry((ty, shape.to_vec(), data.into())).or_insert_with_key(|(.., data)| {
            let shape = shape.iter().copied().map(Index::from).collect();
            let bag = function.add_bag(Bag::new(ty, shape, Role::Constant(data.clone())));
            function.add_whole(bag)
        })
    }

    /// An element of a table of `f32`.
    pub fn floats(&mut self, function: &mut Function, values: &[f32], shape: &[i64], at: Vec<Index>) -> Expr {
        if let [only] = values {
            return Expr::constant(*only);
        }
        let object = self.add(function, Type::F32, shape, encode(Type::F32, values.iter().copied()));
        function.load(object, at)
    }
}
