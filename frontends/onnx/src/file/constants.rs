//! Turns stored tensors into constants.

use coco::{Error, Index, Result, Scalar, Type};
use ops::qdq::packed;
use ops::{Graph, Tensor, ensure, extents};

use super::decode::required;
use super::external::External;
use super::proto;

pub fn element_type(code: i64) -> Result<Type> {
    let kind = match code {
        ..=0 => return Err(Error::invalid(format!("there is no element type {code}"))),
        8 => " (strings)",
        14 | 15 => " (complex numbers)",
        21 | 22 => " (4-bit integers, other than constants and quantised values within the graph)",
        _ => "",
    };
    let ty = code.try_into().ok().and_then(Type::from_code);
    ty.ok_or_else(|| Error::unsupported(format!("element type {code}{kind} is not supported")))
}

/// The first opsets give a type by its name.
pub fn named_type(name: &str) -> Result<Type> {
    const NAMES: &str = "FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL FLOAT16 DOUBLE UINT32 UINT64";
    let code = NAMES.split(' ').zip(1..).find(|(known, _)| known.eq_ignore_ascii_case(name));
    element_type(code.ok_or_else(|| Error::invalid(format!("there is no element type `{name}`")))?.1)
}

/// The type that stands for a type of 4-bit integers.
pub fn nibble_type(code: i64) -> Option<Type> {
    [(21, Type::U8), (22, Type::I8)].into_iter().find(|(own, _)| *own == code).map(|(_, ty)| ty)
}

pub fn constant(graph: &mut Graph, stored: &proto::Tensor, external: &External) -> Result<Tensor> {
    let (shape, nibbles) = (&stored.dims[..], nibble_type(stored.data_type.into()));
    let ty = nibbles.map_or_else(|| element_type(stored.data_type.into()), Ok)?;
    let size = (Index::product(&extents(shape)) * ty.bytes() as i64).constant().max(0) as usize;
    let raw = match stored.data_location {
        1 => Some(external.data(&stored.external_data, if nibbles.is_some() { size.div_ceil(2) } else { size })?),
        _ => Some(stored.raw_data.clone()).filter(|raw| !raw.is_empty()),
    };
    if nibbles.is_some() {
        let bytes = raw.unwrap_or_else(|| stored.int32_data.iter().map(|&pair| pair as u8).collect());
        return packed::nibbles(graph, ty, shape, &bytes);
    }
    if let Some(raw) = raw {
        return graph.constant(ty, shape, raw);
    }
    let outside = |value: &&i32| ty.is_integer() && !(ty.limits().0..=ty.limits().1).contains(&i128::from(**value));
    if let Some(value) = stored.int32_data.iter().find(outside) {
        return Err(Error::invalid(format!("it holds {value}, which is out of the range of {ty}")));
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

/// The constant that a sparse tensor stands for.
pub fn dense(graph: &mut Graph, sparse: &proto::Sparse, external: &External) -> Result<Tensor> {
    let values = constant(graph, required(sparse.values.as_ref(), "values")?, external)?;
    let indices = constant(graph, required(sparse.indices.as_ref(), "indices")?, external)?;
    let (width, mut data) = (values.ty.bytes(), graph.filled_bytes(values.ty, &sparse.dims, 0)?);
    let shape = if indices.rank() == 1 { &[(data.len() / width) as i64][..] } else { &sparse.dims };
    ensure!(indices.ty.is_integer(), "its indices have {} elements", indices.ty);
    let numbers = graph.numbers(&values, "`values`")?;
    let indices: Vec<i64> = graph.numbers(&indices, "`indices`")?.iter().map(|index| index.to_int() as i64).collect();
    ensure!(!shape.is_empty() && indices.len() == numbers.len() * shape.len(), "its indices do not suit its values");
    for (at, number) in indices.chunks(shape.len()).zip(numbers) {
        ensure!(at.iter().zip(shape).all(|(at, &extent)| (0..extent).contains(at)), "{at:?} lies outside it");
        let place = at.iter().zip(shape).fold(0, |place, (at, extent)| place * extent + at) as usize;
        data[place * width..][..width].copy_from_slice(&number.bits().to_le_bytes()[..width]);
    }
    graph.constant(values.ty, &sparse.dims, data.into())
}
