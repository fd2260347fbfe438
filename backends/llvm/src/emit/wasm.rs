//! What only a WebAssembly kernel has: offsets inside its loads and stores, and a call that does nothing.

use coco::Result;
use mim::Stmt;

use super::Emitter;
use super::code::Name;
use crate::web::module::WEIGHTS_ADDRESS;

impl Emitter<'_> {
    /// An instruction adds its own offset without wrapping, so LLVM folds one only into a sum that is marked so. No
    /// memory is used below [`WEIGHTS_ADDRESS`], so that holds for any smaller offset. The base is hidden behind
    /// `llvm.expect`, since strength reduction would drop the mark.
    pub(super) fn with_offset(&mut self, base: Name, bytes: i128) -> Name {
        let (code, offset) = (&mut self.code, bytes.rem_euclid(WEIGHTS_ADDRESS as i128));
        let base = code.name(format_args!("getelementptr i8, ptr {base}, i32 {}", (bytes - offset) as i32));
        let number = code.name(format_args!("ptrtoint ptr {base} to i32"));
        let hidden = code.name(format_args!("call i32 @llvm.expect.i32(i32 {number}, i32 0)"));
        let base = code.name(format_args!("inttoptr i32 {hidden} to ptr"));
        code.name(format_args!("getelementptr nuw i8, ptr {base}, i32 {offset}"))
    }

    /// With no tasks the kernel returns at once. `support/system/web.c` calls it so, to have the engine optimise it.
    pub(super) fn unless_idle(&mut self, body: &[Stmt]) -> Result<()> {
        self.code.line(format_args!("%idle = icmp sge i64 %first, %end\nbr i1 %idle, label %done, label %work\nwork:"));
        self.block(body)?;
        self.code.line(format_args!("br label %done\ndone:"));
        Ok(())
    }
}
