//! Reads a file that is nothing but a port's elements, row-major and little-endian.

use coco::{Error, Result};
use modelc_runtime::Port;

use crate::array::{Array, element_type};
use crate::extents::Extents;

/// The size of the file decides an open dimension that the flags leave free.
pub fn decode(file: Vec<u8>, port: &Port, extents: &Extents) -> Result<Array> {
    let ty = element_type(port)?;
    let shape = |preferred: &dyn Fn(usize) -> usize| extents.clone().choose(port, preferred);
    let bytes = |shape: &[usize]| shape.iter().fold(ty.bytes(), |bytes, &extent| bytes.saturating_mul(extent));
    let (least, most) = (shape(&|_| 1), shape(&|_| usize::MAX));
    let free: Vec<usize> = (0..least.len()).filter(|&axis| least[axis] != most[axis]).collect();
    let size = file.len();
    let shape = match free[..] {
        [] => least,
        [axis] => shape(&|_| size / (bytes(&least) / least[axis]).max(1)),
        _ => return Err(Error::usage("raw bytes cannot tell several open dimensions; give them with --shape")),
    };
    if bytes(&shape) != size {
        let needed = if free.is_empty() { format!("are not the {}", bytes(&shape)) } else { "fill no shape".into() };
        return Err(Error::usage(format!("its {size} bytes {needed} of {}", crate::inputs::describe(port))));
    }
    Ok(Array { quantisation: port.quantisation, ..Array::new(ty, shape, file) })
}
