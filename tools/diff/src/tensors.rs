//! Finds the model's tensors in a function's bags, and moves their elements in and out.

use std::collections::BTreeMap;

use coco::evaluate::Tensor;
use coco::{Function, Object, ObjectId, Role, Scalar, Source, Type};
use compare::Scale;

/// Tensors under the model's names for them.
pub(crate) type Named = BTreeMap<String, Tensor>;

/// The sorted names of the model's computed tensors, but for names that several have.
pub(crate) fn names(imported: &Function) -> Vec<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for object in imported.objects.iter().filter(|object| imported[object.bag].role == Role::Temporary) {
        object.source.iter().for_each(|source| *counts.entry(&source.name).or_default() += 1);
    }
    counts.into_iter().filter(|&(name, count)| count == 1 && !name.is_empty()).map(|(name, _)| name.into()).collect()
}

pub(crate) fn output_name(position: usize) -> String {
    format!("#output {position}")
}

/// The same functions with a tensor for each output, so that no kernel comes after the last one that has a name.
pub(crate) fn with_named_outputs(functions: &[Function]) -> Vec<Function> {
    let mut functions = functions.to_vec();
    for function in &mut functions {
        for (position, port) in function.outputs.clone().into_iter().enumerate() {
            let object = function.add_whole(port.bag);
            function[object].source = Some(Source { name: output_name(position), quantisation: port.quantisation });
        }
    }
    functions
}

/// The objects of each bag that stand for tensors of the model.
pub(crate) fn by_bag(function: &Function) -> Vec<Vec<(&str, ObjectId)>> {
    let mut named = vec![Vec::new(); function.bags.len()];
    for id in function.object_ids().filter(|&id| !function.bag_of(id).role.is_mutable()) {
        named[function[id].bag.0].extend(function[id].source.as_ref().map(|source| (source.name.as_str(), id)));
    }
    named
}

/// The first zero point of a quantised tensor.
pub(crate) fn zero_point(object: &Object) -> Option<i128> {
    object.source.as_ref()?.quantisation.as_ref()?.zero_points.first().map(|&zero| zero.into())
}

/// Counts a quantised tensor's elements in steps from its zero point, and leaves any other's as they are.
pub(crate) fn in_steps(object: &Object) -> Scale {
    Scale { zero_point: zero_point(object).unwrap_or(0) as f64, ..Scale::NONE }
}

/// Whether a reference's tensor can stand for one of this type and shape.
pub(crate) fn is_alike(tensor: &Tensor, ty: Type, shape: &[i64]) -> bool {
    tensor.shape == shape && (tensor.ty == ty || tensor.ty.is_float() && ty.is_float())
}

pub(crate) fn collect(ty: Type, shape: Vec<i64>, elements: impl Iterator<Item = Scalar>) -> Tensor {
    let bytes = |element: Scalar| element.bits().to_le_bytes().into_iter().take(ty.bytes());
    Tensor { ty, shape, data: elements.flat_map(bytes).collect() }
}

pub(crate) fn cast(tensor: &Tensor, ty: Type) -> Tensor {
    with_shifted_zero(tensor, ty, 0)
}

/// The same values in another type, whose zero point is greater by `shift`.
pub(crate) fn with_shifted_zero(tensor: &Tensor, ty: Type, shift: i128) -> Tensor {
    let convert = |each: Scalar| if shift == 0 { each.cast(ty) } else { Scalar::from_int(ty, each.to_int() + shift) };
    collect(ty, tensor.shape.clone(), tensor.elements().map(convert))
}

/// Writes each element at its number in a bag.
pub(crate) fn scatter(tensor: &Tensor, numbers: &[usize], bag: &mut [u8]) {
    let width = tensor.ty.bytes();
    tensor.elements().zip(numbers).for_each(|(element, number)| element.write(&mut bag[number * width..][..width]));
}
