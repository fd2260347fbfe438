//! NumPy's `.npy` files, in either byte order and either axis order.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use coco::{Error, Result, Type};
use ndarray::{ArrayViewD, Axis, ShapeBuilder};
use ndarray_npy::npy::header::{Header, Layout};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::array::Array;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's code for a type, such as `f4`.
fn code(ty: Type) -> Option<String> {
    let kind = match ty {
        Type::Bf16 => return None,
        Type::Bool => 'b',
        _ if ty.is_float() => 'f',
        _ if ty.is_signed() => 'i',
        _ => 'u',
    };
    Some(format!("{kind}{}", ty.bytes()))
}

pub fn decode(mut file: &[u8]) -> Result<Array> {
    let Header { type_descriptor, layout, shape } =
        Header::from_reader(&mut file).map_err(|error| Error::invalid(format!("a broken .npy header: {error}")))?;
    let descriptor = type_descriptor.as_string().map_or("", String::as_str);
    let wanted = descriptor.trim_start_matches(['<', '>', '|', '=']);
    let Some(ty) = Type::ALL.into_iter().find(|&ty| code(ty).is_some_and(|code| code == wanted)) else {
        return Err(Error::invalid(format!("its elements, {type_descriptor}, are not plain numbers")));
    };
    // An element's bytes are one more axis: the first in Fortran's order, and the last in C's.
    let bytes = [ty.bytes()];
    let view = match layout {
        Layout::Standard => ArrayViewD::from_shape([&shape[..], &bytes].concat(), file),
        Layout::Fortran => ArrayViewD::from_shape([&bytes, &shape[..]].concat().f(), file)
            .map(|view| view.permuted_axes((1..=shape.len()).chain([0]).collect::<Vec<_>>())),
    };
    let mut view = view.map_err(|_| Error::invalid(format!("it is cut short: its header promises shape {shape:?}")))?;
    if descriptor.starts_with('>') {
        view.invert_axis(Axis(shape.len()));
    }
    Ok(Array::new(ty, shape, view.iter().copied().collect()))
}

/// A `bf16` array, which NumPy lacks, is widened to `f32`.
pub fn encode(array: &Array) -> Result<Vec<u8>> {
    let ty = if array.ty == Type::Bf16 { Type::F32 } else { array.ty };
    let descriptor = format!("'{}{}'", if ty.bytes() == 1 { '|' } else { '<' }, code(ty).unwrap_or_default());
    let type_descriptor = descriptor.parse().map_err(|_| Error::bug(format!("{descriptor} is no NumPy type")))?;
    let header = Header { type_descriptor, layout: Layout::Standard, shape: array.shape.clone() };
    let mut file = header.to_bytes().map_err(|error| Error::bug(error.to_string()))?;
    if ty == array.ty {
        file.extend(&array.bytes);
    } else {
        file.extend(array.elements().flat_map(|element| (element.to_f64() as f32).to_le_bytes()));
    }
    Ok(file)
}

/// An `.npz` file of these `.npy` files. Ports that share a name hold the same.
pub fn bundle(files: BTreeMap<&str, Vec<u8>>) -> Result<Vec<u8>> {
    let (mut archive, failed) = (ZipWriter::new(Cursor::new(Vec::new())), |error| Error::bug(format!("{error}")));
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored).large_file(true);
    for (name, file) in files {
        archive
            .start_file(format!("{name}.npy"), options)
            .and_then(|()| Ok(archive.write_all(&file)?))
            .map_err(failed)?;
    }
    Ok(archive.finish().map_err(failed)?.into_inner())
}
