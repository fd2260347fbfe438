//! Loads that read only some of their lanes. The address of a lane that is off may be unmapped.

use coco::{Result, Scalar};
use mim::{BufferId, Def, Node, ValueType};

use super::Emitter;
use super::code::{Name, Ty, Value, vector_of};

/// The array of zeros in `support/math.c`, and its size.
pub const ZEROS: &str = "support.zeros";
const ZEROS_BYTES: usize = 256;

impl Emitter<'_> {
    /// Without AVX-512, choosing between two addresses beats masking. AVX's own masked load is never used: whether it
    /// faults on the lanes that are off is not the same everywhere, and qemu's does.
    pub(super) fn load_masked(&mut self, ty: ValueType, buffer: BufferId, address: Name, mask: Node) -> Result<Value> {
        let chooses = !self.on_gpu && self.spec.global_memory_space() == 0 && !self.spec.has_feature("avx512f");
        if let Def::Splat(condition) = self.kernel.nodes[mask]
            && chooses
            && ty.lanes as usize * ty.element.bytes() <= ZEROS_BYTES
        {
            let condition = self.value(condition)?;
            return Ok(self.load_or_zeros(ty, address, condition));
        }
        let mask = self.value(mask)?;
        // Helium masks only whole vectors.
        let is_helium = self.spec.has_feature("mve") && [4, 8, 16].contains(&ty.lanes);
        if self.spec.is_microcontroller() && !is_helium {
            return Ok(if ty.lanes == 1 {
                self.load_or_zeros(ty, address, mask)
            } else {
                self.load_lanes(ty, address, mask)
            });
        } else if chooses && self.spec.has_feature("avx") && ty.lanes > 1 && ty.element.bytes() >= 4 {
            return Ok(self.load_lanes(ty, address, mask));
        }
        // The intrinsic takes only vectors. The casts make one of a scalar, and do nothing otherwise.
        let (lanes, vector) = (vector_of(mask.ty), vector_of(ty));
        let (pointer, alignment) = (self.pointer(buffer), self.alignment(ty));
        let mask = self.code.name(format_args!("bitcast {mask} to {lanes}"));
        let operands = format!("{pointer} align {alignment} {address}, {lanes} {mask}, {vector} zeroinitializer");
        let loaded = self.code.name(format_args!("call {vector} @llvm.masked.load({operands})"));
        Ok(self.code.value(ty, format_args!("bitcast {vector} {loaded} to {}", Ty(ty))))
    }

    fn load_lanes(&mut self, ty: ValueType, address: Name, mask: Value) -> Value {
        let (element, truth) = (ValueType { lanes: 1, ..ty }, ValueType { lanes: 1, ..mask.ty });
        (0..ty.lanes).fold(Value::constant(Scalar::zero(ty.element), ty.lanes), |loaded, lane| {
            let condition = self.code.value(truth, format_args!("extractelement {mask}, i32 {lane}"));
            let address = self.code.name(format_args!("getelementptr {}, ptr {address}, i64 {lane}", Ty(element)));
            let value = self.load_or_zeros(element, address, condition);
            self.code.value(ty, format_args!("insertelement {loaded}, {value}, i32 {lane}"))
        })
    }

    fn load_or_zeros(&mut self, ty: ValueType, address: Name, condition: Value) -> Value {
        let address = self.code.name(format_args!("select {condition}, ptr {address}, ptr @{ZEROS}"));
        let alignment = self.alignment(ty);
        self.code.value(ty, format_args!("load {}, ptr {address}, align {alignment}", Ty(ty)))
    }
}
