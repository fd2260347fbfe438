//! Reads a library's `modelc_model` from its file. Nothing is loaded or run, so any architecture and prefix will do.

use std::collections::BTreeMap;
use std::path::Path;

use coco::{Error, Result, Type};
use object::{Object, ObjectSegment};
use serde_json::{Value, json};

/// How the `details` of every library begin.
const DETAILS: &[u8] = b"{\"compiler\":\"modelc ";
/// The sizes of the structures of `modelc.h`, and the place of `details` in the first.
const DETAILS_AT: u64 = 16;
const ENTRY_BYTES: u64 = 32;
const PORT_BYTES: u64 = 40;

pub fn describe_library(path: &Path) -> Result<Value> {
    let bytes = files::read(path)?;
    let description = Image::parse(&bytes).and_then(|image| {
        let points_at_details = |target: u64| image.from(target).is_some_and(|text| text.starts_with(DETAILS));
        let fields = image.pointers.iter().filter(|&(_, &target)| points_at_details(target));
        fields.filter_map(|(field, _)| field.checked_sub(DETAILS_AT)).find_map(|model| image.model(model))
    });
    description.ok_or_else(|| Error::invalid(format!("{} is damaged, or is no library of modelc's", path.display())))
}

/// A library as it would lie in memory at address zero.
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
    fn from(&self, address: u64) -> Option<&'a [u8]> {
        let mut rests =
            self.segments.iter().filter_map(|(start, data)| data.get(address.checked_sub(*start)? as usize..));
        rests.find(|rest| !rest.is_empty())
    }

    fn read<const N: usize>(&self, base: u64, offset: u64) -> Option<[u8; N]> {
        self.from(base.checked_add(offset)?)?.first_chunk().copied()
    }

    fn int(&self, base: u64, offset: u64) -> Option<i32> {
        self.read(base, offset).map(i32::from_le_bytes)
    }

    fn pointer(&self, base: u64, offset: u64) -> Option<u64> {
        self.pointers.get(&base.checked_add(offset)?).copied()
    }

    fn string(&self, base: u64, offset: u64) -> Option<String> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.from(self.pointer(base, offset)?)?).ok()?;
        Some(text.to_string_lossy().into())
    }

    /// The items of an array, given the offsets of its pointer and its count in the structure at `base`.
    fn items(&self, base: u64, offsets: [u64; 2], size: u64, item: fn(&Self, u64) -> Option<Value>) -> Option<Value> {
        let (first, count) = (self.pointer(base, offsets[0])?, u64::try_from(self.int(base, offsets[1])?).ok()?);
        (0..count).map(|n| item(self, first.checked_add(n * size)?)).collect()
    }

    fn model(&self, at: u64) -> Option<Value> {
        let mut description: serde_json::Map<_, _> = serde_json::from_str(&self.string(at, DETAILS_AT)?).ok()?;
        description.insert("kind".into(), "library".into());
        description.insert("entries".into(), self.items(at, [8, 4], ENTRY_BYTES, Self::entry)?);
        Some(description.into())
    }

    fn entry(&self, at: u64) -> Option<Value> {
        let ports = |offsets| self.items(at, offsets, PORT_BYTES, Self::port);
        Some(json!({ "name": self.string(at, 0)?, "inputs": ports([8, 24])?, "outputs": ports([16, 28])? }))
    }

    fn port(&self, at: u64) -> Option<Value> {
        let (extents, names) = (self.pointer(at, 8)?, self.pointer(at, 16)?);
        let extent = |axis: i32| match i64::from_le_bytes(self.read(extents, axis as u64 * 8)?) {
            ..0 => Some(Value::from(self.string(names, axis as u64 * 8).unwrap_or_else(|| "?".into()))),
            extent => Some(extent.into()),
        };
        let shape = (0..self.int(at, 24)?).map(extent).collect::<Option<Value>>()?;
        let ty = Type::from_code(self.int(at, 28)?)?.name();
        let mut port = json!({ "name": self.string(at, 0)?, "type": ty, "shape": shape });
        let scale = f32::from_le_bytes(self.read(at, 32)?);
        if scale != 0.0 {
            (port["scale"], port["zero_point"]) = (scale.into(), self.int(at, 36)?.into());
        }
        Some(port)
    }
}
