//! Turns stored tensors into constants.

use coco::{Error, Index, Result, Scalar, Type};
use ops::{Graph, Tensor, extents};

use crate::external::External;
use crate::proto;

pub fn element_type(code: i64) -> Result<Type> {
    let kind = match code {
        ..=0 => return Err(Error::invalid(format!("there is no element type {code}"))),
        8 => " (strings)",
        14 | 15 => " (complex numbers)",
        _ => "",
    };
    let ty = code.try_into().ok().and_then(Type::from_code);
    ty.ok_or_else(|| Error::unsupported(format!("element type {code}{kind} is not supported")))
}

pub fn constant(graph: &mut Graph, stored: &proto::Tensor, external: &External) -> Result<Tensor> {
    let (ty, shape) = (element_type(stored.data_type.into())?, &stored.dims[..]);
    if stored.data_location == 1 {
        let size = Index::product(&extents(shape)) * ty.bytes() as i64;
        return graph.constant(ty, shape, external.data(&stored.external_data, size.constant().max(0) as usize)?);
    }
    if !stored.raw_data.is_empty() {
        return graph.constant(ty, shape, stored.raw_data.clone());
    }
    let scalar = |bits: u64| Scalar::from_bits(ty, bits);
    match ty {
        Type::F32 => graph.list(ty, shape, stored.float_data.iter().map(|&value| value.into())),
        Type::F64 => graph.list(ty, shape, stored.double_data.iter().map(|value| scalar(value.to_bits()))),
        Type::I64 => graph.list(ty, shape, stored.int64_data.iter().map(|&value| value.into())),
        Type::U32 | Type::U64 => graph.list(ty, shape, stored.uint64_data.iter().copied().map(scalar)),
        _ => graph.list(ty, shape, stored.int32_data.iter().map(|&value| scalar(value as u64))),
    }
}
