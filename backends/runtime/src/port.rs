//! A library's entries and ports, copied out of its description.

use std::fmt;

use crate::{DataType, Error, ErrorKind, Result, abi};

/// One callable graph.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// The graph's or the signature's name.
    pub name: String,
    /// In the order that a run takes them.
    pub inputs: Vec<Port>,
    /// In the order that a run gives them.
    pub outputs: Vec<Port>,
}

/// An input or output, with the source model's type and axis order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// The name in the source model.
    pub name: String,
    /// The type of the elements.
    pub dtype: DataType,
    /// From the outermost axis to the innermost.
    pub dims: Vec<Dim>,
    /// Present if the elements are quantised.
    pub quantisation: Option<Quantisation>,
}

/// The extent of one axis. It displays as its number, its name or `?`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dim {
    /// The same in every run.
    Fixed(usize),
    /// Known only at run time. It may have a name.
    Open(Option<String>),
}

/// The real value of a quantised element is `scale * (stored - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quantisation {
    /// The real size of one step.
    pub scale: f32,
    /// The stored value that means zero.
    pub zero_point: i32,
}

impl Entry {
    #[doc(hidden)]
    pub fn new(name: String, [inputs, outputs]: [Vec<Port>; 2]) -> Self {
        Self { name, inputs, outputs }
    }

    /// # Safety
    /// `raw` is part of a loaded library's description.
    pub(crate) unsafe fn read(raw: &abi::Entry) -> Result<Self> {
        // SAFETY: in a description, every array has the stated length and every string an end.
        unsafe {
            let ports = |first, count: u32| -> Result<_> {
                abi::array(first, count as usize).iter().map(|port| Port::read(port)).collect()
            };
            Ok(Self {
                name: abi::string(raw.name).unwrap_or_default(),
                inputs: ports(raw.inputs, raw.input_count)?,
                outputs: ports(raw.outputs, raw.output_count)?,
            })
        }
    }
}

impl Port {
    /// A scale of 0 means that it is not quantised.
    #[doc(hidden)]
    pub fn new(name: String, dtype: DataType, dims: Vec<Dim>, scale: f32, zero_point: i32) -> Self {
        Self { name, dtype, dims, quantisation: (scale != 0.0).then_some(Quantisation { scale, zero_point }) }
    }

    /// The shape, unless a dimension is open.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.dims.iter().map(|dim| if let Dim::Fixed(extent) = dim { Some(*extent) } else { None }).collect()
    }

    /// # Safety
    /// `raw` is part of a loaded library's description.
    unsafe fn read(raw: &abi::Port) -> Result<Self> {
        let rank = raw.rank as usize;
        // SAFETY: in a description, `dims` and `dim_names` have `rank` items and every string has an end.
        let (name, dims) = unsafe {
            let dims =
                abi::array(raw.dims, rank).iter().zip(abi::array(raw.dim_names, rank)).map(|(&extent, &name)| {
                    usize::try_from(extent).map_or_else(|_| Dim::Open(abi::string(name)), Dim::Fixed)
                });
            (abi::string(raw.name).unwrap_or_default(), dims.collect())
        };
        let dtype = DataType::from_code(raw.dtype).ok_or_else(|| {
            let message = format!("port {name:?} has element type {}, which needs a newer modelc-runtime", raw.dtype);
            Error::new(ErrorKind::Load, message)
        })?;
        Ok(Self::new(name, dtype, dims, raw.scale, raw.zero_point))
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Dim::Fixed(extent) => extent.fmt(f),
            Dim::Open(name) => name.as_deref().unwrap_or("?").fmt(f),
        }
    }
}
