//! The contents of the bags during one run, and which of their elements are written.

use bytes::{Bytes, BytesMut};
use rustc_hash::FxHashMap;

use crate::index::Var;
use crate::{BagId, Error, Function, Index, Result, Role};

pub(super) struct Memory<'a> {
    pub function: &'a Function,
    /// Empty while folding.
    pub dims: Vec<i64>,
    /// A map, since each constant fold has its own `Memory` and touches few bags.
    bags: FxHashMap<BagId, Contents>,
    /// Whether a loaded index had to be clamped.
    pub clamped: bool,
}

impl<'a> Memory<'a> {
    pub fn new(function: &'a Function, dims: Vec<i64>) -> Self {
        Memory { function, dims, bags: FxHashMap::default(), clamped: false }
    }

    /// The index with numbers for the open dimensions.
    pub fn bind(&self, index: &Index) -> Result<Index> {
        if index.any_var(&mut |var| matches!(var, Var::Dim(n) if n >= self.dims.len())) {
            return Err(Error::bug(format!("`{index}` depends on an open dimension")));
        }
        Ok(index.substitute(&|var| if let Var::Dim(n) = var { Some(self.dims[n].into()) } else { None }))
    }

    pub fn bind_all(&self, indices: &[Index]) -> Result<Vec<Index>> {
        indices.iter().map(|index| self.bind(index)).collect()
    }

    pub fn shape(&self, bag: BagId) -> Result<Vec<i64>> {
        let shape = self.bind_all(&self.function[bag].shape)?;
        let extents = shape.iter().map(|extent| extent.fixed().filter(|&extent| extent >= 0)).collect::<Option<_>>();
        extents.ok_or_else(|| Error::bug(format!("b{} has the shape {shape:?}", bag.0)))
    }

    pub fn give(&mut self, bag: BagId, data: Bytes) {
        self.put(self.whole(bag, data));
    }

    pub fn forget(&mut self, bag: BagId) {
        self.bags.remove(&bag);
    }

    /// Sets dimensions, and forgets the variables whose size that changes.
    pub fn define(&mut self, values: impl IntoIterator<Item = (usize, i64)>) {
        values.into_iter().for_each(|(dim, value)| self.dims[dim] = value);
        for bag in self.function.bag_ids().filter(|&bag| self.function[bag].role == Role::Variable) {
            let size = self.shape(bag).ok().map(|shape| shape.into_iter().fold(1, i64::saturating_mul));
            if self.bags.get(&bag).is_some_and(|contents| size != Some(contents.written.len() as i64)) {
                self.forget(bag);
            }
        }
    }

    pub fn get(&mut self, bag: BagId) -> Result<&mut Contents> {
        if !self.bags.contains_key(&bag) {
            self.put(self.initial(bag)?);
        }
        Ok(self.bags.get_mut(&bag).expect("it is filled above"))
    }

    fn whole(&self, bag: BagId, data: Bytes) -> Contents {
        let width = self.function[bag].ty.bytes();
        Contents { bag, width, data: Data::Shared(data), written: Vec::new(), missing: 0, mutable: true }
    }

    fn initial(&self, bag: BagId) -> Result<Contents> {
        if let Role::Constant(data) = &self.function[bag].role {
            return Ok(self.whole(bag, data.clone()));
        }
        let (size, width) = (self.shape(bag)?.iter().product::<i64>() as usize, self.function[bag].ty.bytes());
        let data = Data::Own(BytesMut::zeroed(size * width));
        Ok(Contents {
            bag,
            width,
            data,
            written: vec![false; size],
            missing: size,
            mutable: self.function[bag].role.is_mutable() || self.function[bag].role == Role::Local,
        })
    }

    pub fn take(&mut self, bag: BagId) -> Result<Contents> {
        self.bags.remove(&bag).map_or_else(|| self.initial(bag), Ok)
    }

    pub fn put(&mut self, contents: Contents) {
        self.bags.insert(contents.bag, contents);
    }

    pub fn check_lookups(&self) -> Result<()> {
        if self.clamped { Err(Error::invalid("a loaded index is out of range")) } else { Ok(()) }
    }
}

enum Data {
    Shared(Bytes),
    Own(BytesMut),
}

pub(super) struct Contents {
    bag: BagId,
    /// The bytes in an element.
    pub width: usize,
    data: Data,
    /// A flag for each element. Empty for a bag that starts fully initialised.
    written: Vec<bool>,
    /// How many elements are not yet written.
    missing: usize,
    /// Whether elements may be written again.
    mutable: bool,
}

impl Contents {
    pub fn bytes(&self) -> &[u8] {
        match &self.data {
            Data::Shared(data) => data,
            Data::Own(data) => data,
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self.data {
            Data::Shared(ref data) => {
                self.data = Data::Own(data[..].into());
                self.bytes_mut()
            }
            Data::Own(ref mut data) => data,
        }
    }

    pub fn into_bytes(self) -> Bytes {
        match self.data {
            Data::Shared(data) => data,
            Data::Own(data) => data.freeze(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.missing == 0
    }

    pub fn is_written(&self, element: usize) -> bool {
        self.missing == 0 || self.written[element]
    }

    pub fn check_written(&self, mut elements: impl Iterator<Item = usize>) -> Result<()> {
        match (self.missing > 0).then(|| elements.find(|&n| !self.written[n])).flatten() {
            Some(n) => Err(Error::bug(format!("element {n} of b{} is read before it is written", self.bag.0))),
            None => Ok(()),
        }
    }

    pub fn mark_written(&mut self, elements: impl Iterator<Item = usize>) -> Result<()> {
        if self.written.is_empty() {
            return Ok(());
        }
        for n in elements {
            if !std::mem::replace(&mut self.written[n], true) {
                self.missing -= 1;
            } else if !self.mutable {
                return Err(Error::bug(format!("element {n} of b{} is written twice", self.bag.0)));
            }
        }
        Ok(())
    }
}

/// Evaluates `$body` with the constant `$name` equal to an element's width, so that elements move as whole words.
macro_rules! with_width {
    ($width:expr, $name:ident, $body:expr) => {
        with_width!($width, $name, $body, 1 2 4 8)
    };
    ($width:expr, $name:ident, $body:expr, $($case:literal)+) => {
        match $width {
            $($case => {
                const $name: usize = $case;
                $body
            })+
            _ => unreachable!("no type has this width"),
        }
    };
}
pub(super) use with_width;
