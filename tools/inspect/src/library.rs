//! Reads what a library says of itself from its file. Nothing is loaded or run, so any system and prefix will do.
//!
//! The first libraries, which are all for Linux, have their ports only in `modelc_model` and not in their details.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::path::Path;

use coco::{Error, Result, Type};
use modelc_runtime::abi::{Entry, Model, Port};
use object::{Object, ObjectSegment};
use serde_json::{Value, json};

/// How the `details` of every library begin.
const DETAILS: &[u8] = b"{\"compiler\":\"modelc ";

pub fn describe_library(path: &Path) -> Result<Value> {
    let bytes = files::read(path)?;
    if let Some(mut details) = remote::details(&bytes).filter(|details| details["entries"][0]["inputs"].is_array()) {
        details["kind"] = "library".into();
        return Ok(details);
    }
    let description = Image::parse(&bytes).and_then(|image| {
        // The symbols' names depend on the prefix, so the model is found as the structure that points at the details.
        let points_at_details = |target: u64| image.bytes_from(target).is_some_and(|text| text.starts_with(DETAILS));
        let mut fields = image.pointers.iter().filter(|&(_, &target)| points_at_details(target));
        fields.find_map(|(field, _)| image.model(field.checked_sub(offset_of!(Model, details) as u64)?))
    });
    description.ok_or_else(|| Error::invalid(format!("{} is damaged, or is no library of modelc's", path.display())))
}

/// A library as it would lie in memory at its preferred address.
struct Image<'a> {
    segments: Vec<(u64, &'a [u8])>,
    /// The address of each pointer, and its value.
    pointers: BTreeMap<u64, u64>,
}

impl<'a> Image<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let file = object::File::parse(bytes).ok()?;
        let segments = file.segments().map(|segment| Some((segment.address(), segment.data().ok()?)));
        let pointers = file.dynamic_relocations()?.map(|(address, relocation)| (address, relocation.addend() as u64));
        Some(Image { segments: segments.collect::<Option<_>>()?, pointers: pointers.collect() })
    }

    /// The rest of the segment that holds the address.
    fn bytes_from(&self, address: u64) -> Option<&'a [u8]> {
        let mut rests =
            self.segments.iter().filter_map(|(start, data)| data.get(address.checked_sub(*start)? as usize..));
        rests.find(|rest| !rest.is_empty())
    }

    fn read<const N: usize>(&self, base: u64, offset: usize) -> Option<[u8; N]> {
        self.bytes_from(base.checked_add(offset as u64)?)?.first_chunk().copied()
    }

    fn int(&self, base: u64, offset: usize) -> Option<i32> {
        self.read(base, offset).map(i32::from_le_bytes)
    }

    fn pointer(&self, base: u64, offset: usize) -> Option<u64> {
        self.pointers.get(&base.checked_add(offset as u64)?).copied()
    }

    fn string(&self, base: u64, offset: usize) -> Option<String> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.bytes_from(self.pointer(base, offset)?)?).ok()?;
        Some(text.to_string_lossy().into())
    }

    /// The items of an array of `T`, given the offsets of its pointer and its count in the structure at `base`.
    fn items<T>(&self, base: u64, offsets: [usize; 2], item: fn(&Self, u64) -> Option<Value>) -> Option<Value> {
        let (first, count) = (self.pointer(base, offsets[0])?, u64::try_from(self.int(base, offsets[1])?).ok()?);
        (0..count).map(|n| item(self, first.checked_add(n * size_of::<T>() as u64)?)).collect()
    }

    fn model(&self, at: u64) -> Option<Value> {
        let details = self.string(at, offset_of!(Model, details))?;
        let mut description: serde_json::Map<_, _> = serde_json::from_str(&details).ok()?;
        let entries = [offset_of!(Model, entries), offset_of!(Model, entry_count)];
        description.insert("kind".into(), "library".into());
        description.insert("entries".into(), self.items::<Entry>(at, entries, Self::entry)?);
        Some(description.into())
    }

    fn entry(&self, at: u64) -> Option<Value> {
        let ports = |offsets| self.items::<Port>(at, offsets, Self::port);
        let inputs = ports([offset_of!(Entry, inputs), offset_of!(Entry, input_count)])?;
        let outputs = ports([offset_of!(Entry, outputs), offset_of!(Entry, output_count)])?;
        Some(json!({ "name": self.string(at, offset_of!(Entry, name))?, "inputs": inputs, "outputs": outputs }))
    }

    fn port(&self, at: u64) -> Option<Value> {
        let (extents, names) =
            (self.pointer(at, offset_of!(Port, dims))?, self.pointer(at, offset_of!(Port, dim_names))?);
        let extent = |axis: i32| match i64::from_le_bytes(self.read(extents, axis as usize * 8)?) {
            ..0 => Some(Value::from(self.string(names, axis as usize * 8).unwrap_or_else(|| "?".into()))),
            extent => Some(extent.into()),
        };
        let shape = (0..self.int(at, offset_of!(Port, rank))?).map(extent).collect::<Option<Value>>()?;
        let ty = Type::from_code(self.int(at, offset_of!(Port, dtype))?)?.name();
        let mut port = json!({ "name": self.string(at, offset_of!(Port, name))?, "type": ty, "shape": shape });
        let scale = f32::from_le_bytes(self.read(at, offset_of!(Port, scale))?);
        if scale != 0.0 {
            (port["scale"], port["zero_point"]) = (scale.into(), self.int(at, offset_of!(Port, zero_point))?.into());
        }
        Some(port)
    }
}
