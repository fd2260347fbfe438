//! What only a GPU's kernel has: its signature, loads that LLVM cannot move, and warp-level operations.
//!
//! These are inline PTX. LLVM would move an ordinary load down to its first use, where a thread then waits for it, and
//! would branch around a masked one.

use coco::spec::Spec;
use coco::{Error, Result, Type};
use mim::{Barrier, BufferId, Def, Kernel, Node, Stmt, ValueType, Warp};

use super::code::{Name, Ty, Value};
use super::{Emitter, stored};

/// NVPTX's numbers for its address spaces.
const GLOBAL: u32 = 1;
const SHARED: u32 = 3;

const WORD: ValueType = ValueType { element: Type::I32, lanes: 1 };

/// The kernel as a module, under this symbol. `support/program.h` describes its parameters.
pub fn module(symbol: &str, kernel: &Kernel, spec: &Spec) -> Result<String> {
    let launch =
        kernel.launch.ok_or_else(|| Error::usage("a CPU's kernel cannot run on a GPU: the pipeline needs `emit`"))?;
    let mut emitter = Emitter::new(kernel, spec);
    let pointer = emitter.pointer(BufferId(0));
    let buffers: String = (0..kernel.buffers.len()).map(|index| format!("{pointer} %buffer{index}, ")).collect();
    let code = &mut emitter.code;
    code.line(format_args!("@shared = external addrspace({SHARED}) global [0 x i8], align 16"));
    // With `minctasm` at 1, the driver's compiler may give a single block all of a multiprocessor's registers.
    code.line(format_args!(
        r#"attributes #0 = {{ convergent nounwind "nvvm.reqntid"="{}" "nvvm.minctasm"="1" }}"#,
        launch.threads
    ));
    code.line(format_args!("attributes #1 = {{ convergent nounwind }}"));
    code.line(format_args!(
        "define ptx_kernel void @{symbol}({buffers}{pointer} %sizes, {pointer} %fault, i32 %step) #0 {{"
    ));
    let cast = if spec.shared_memory_space() == SHARED { "bitcast" } else { "addrspacecast" };
    let space = spec.shared_memory_space();
    code.line(format_args!(
        "%buffer{} = {cast} ptr addrspace({SHARED}) @shared to ptr addrspace({space})",
        BufferId::SHARED.0
    ));
    for (name, register) in [("first", "ctaid"), ("thread", "tid")] {
        let number = code.name(format_args!("call i32 @llvm.nvvm.read.ptx.sreg.{register}.x()"));
        code.line(format_args!("%{name} = zext i32 {number} to i64"));
    }
    code.line(format_args!("%end = add i64 %first, 1"));
    for slot in kernel.slots() {
        let address = code.name(format_args!("getelementptr i64, {pointer} %sizes, i64 {slot}"));
        code.line(format_args!("%size{slot} = load i64, {pointer} {address}, !invariant.load !{{}}"));
    }
    emitter.registers();
    if launch.overlaps { emitter.overlapping(&kernel.body) } else { emitter.block(&kernel.body) }?;
    emitter.code.line(format_args!("ret void\n}}"));
    Ok(emitter.code.text)
}

fn word(name: Name) -> Value {
    Value { ty: WORD, name }
}

/// `$first, $first+1, ...` in braces.
fn group(first: usize, count: usize) -> String {
    format!("{{{}}}", (first..first + count).map(|n| format!("${n}")).collect::<Vec<_>>().join(", "))
}

impl Emitter<'_> {
    /// Runs PTX that has no results, and that no access to memory may pass.
    pub(super) fn ordered_ptx(&mut self, text: &str, operands: &[(&str, String)]) {
        let constraints: String = operands.iter().map(|operand| format!("{},", operand.0)).collect();
        let operands = operands.iter().map(|operand| &operand.1[..]).collect::<Vec<_>>().join(", ");
        self.code.line(format_args!(r#"call void asm sideeffect "{text}", "{constraints}~{{memory}}"({operands}) #1"#));
    }

    /// An operand for an address, and the bytes that the instruction adds to it.
    fn address_operand(
        &mut self,
        buffer: BufferId,
        offset: Node,
        element: Type,
    ) -> Result<((&'static str, String), i32)> {
        let (base, term) = self.split_address(buffer, offset, element)?;
        let (base, bytes) = match i32::try_from(term * element.bytes() as i128) {
            Ok(bytes) => (base, bytes),
            Err(_) => (self.address(buffer, offset, element)?, 0),
        };
        let is_short = buffer == BufferId::SHARED && self.spec.shared_memory_space() == SHARED;
        Ok(((if is_short { "r" } else { "l" }, format!("{} {base}", self.pointer(buffer))), bytes))
    }

    /// Runs PTX whose first operands are its results, all of one type. Gives those.
    fn inline_ptx(
        &mut self,
        text: &str,
        results: (Type, usize),
        operands: &[(&str, String)],
        clobbers_memory: bool,
    ) -> Vec<Value> {
        let ty = ValueType { element: results.0, lanes: 1 };
        let written = vec![if results.0 == Type::F32 { "=f" } else { "=r" }; results.1];
        let constraints = written
            .into_iter()
            .chain(operands.iter().map(|operand| operand.0))
            .chain(clobbers_memory.then_some("~{memory}"));
        let constraints = constraints.collect::<Vec<_>>().join(",");
        let operands = operands.iter().map(|operand| &operand.1[..]).collect::<Vec<_>>().join(", ");
        let fields = vec![Ty(ty).to_string(); results.1].join(", ");
        let whole = if results.1 == 1 { fields } else { format!("{{{fields}}}") };
        let name =
            self.code.name(format_args!(r#"call {whole} asm sideeffect "{text}", "{constraints}"({operands}) #1"#));
        let field = |n| {
            if results.1 == 1 {
                Value { ty, name }
            } else {
                self.code.value(ty, format_args!("extractvalue {whole} {name}, {n}"))
            }
        };
        (0..results.1).map(field).collect()
    }

    /// The value of this type that these words hold, from their low bits on.
    fn value_from_words(&mut self, words: &[Value], ty: ValueType) -> Value {
        let (bits, wide) =
            (if ty.element == Type::Bool { 1 } else { ty.element.bits() * ty.lanes }, self.code.build(words));
        if bits >= 32 {
            return self.code.value(ty, format_args!("bitcast {wide} to {}", Ty(ty)));
        }
        let low = self.code.name(format_args!("trunc {wide} to i{bits}"));
        self.code.value(ty, format_args!("bitcast i{bits} {low} to {}", Ty(ty)))
    }

    /// The value's bytes, moved into registers of their own size. LLVM would store the low bits of a wider register, and
    /// where that holds a float, NVIDIA's assembler (12.9 and 13.0 at least) converts its value to an integer instead.
    pub(super) fn in_own_registers(&mut self, value: Value) -> Value {
        let (bits, code) = (value.ty.element.bits() * value.ty.lanes, &mut self.code);
        let (parts, constraint) = match bits {
            8 => (code.convert("zext", value, Type::I16), "h"),
            16 => (code.reinterpret(value, Type::I16), "h"),
            _ => (code.reinterpret(value, Type::I32), "r"),
        };
        let (size, parts) = (parts.ty.element.bits(), code.lanes(parts));
        let moved = |part: Value| {
            let text = format!(r#"asm "mov.b{size} $0, $1;", "={constraint},{constraint}""#);
            code.value(part.ty, format_args!("call i{size} {text}({part})"))
        };
        let parts: Vec<Value> = parts.into_iter().map(moved).collect();
        if bits == 8 { code.convert("trunc", parts[0], Type::I8) } else { code.build(&parts) }
    }

    pub(super) fn load_global(
        &mut self,
        wanted: ValueType,
        buffer: BufferId,
        offset: Node,
        mask: Option<Node>,
    ) -> Result<Value> {
        let (nodes, ty) = (&self.kernel.nodes, ValueType { element: stored(wanted.element), ..wanted });
        let (kind, count) = match ty.element.bytes() * ty.lanes as usize {
            1 => ("u8", 1),
            2 => ("u16", 1),
            4 => ("b32", 1),
            8 => ("v2.b32", 2),
            16 => ("v4.b32", 4),
            _ => return Err(Error::bug(format!("a GPU cannot load {ty}"))),
        };
        let (address, bytes) = self.address_operand(buffer, offset, ty.element)?;
        let overlaps = self.kernel.launch.is_some_and(|launch| launch.overlaps);
        // Only what nothing writes while the kernel runs may come through the cache for constants.
        let is_written =
            self.written.contains(&buffer) || overlaps && !self.kernel.buffers[buffer.0 as usize].is_constant;
        let space = match self.spec.global_memory_space() {
            GLOBAL if is_written => ".global",
            GLOBAL => ".global.nc",
            _ => "",
        };
        let target = if count == 1 { "$0".into() } else { group(0, count) };
        let mut text = format!("ld{space}.{kind} {target}, [${count}+{bytes}];");
        let mut operands = vec![address];
        if let Some(mask) = mask {
            let mask = match nodes[mask] {
                Def::Splat(each) => each,
                _ if ty.lanes == 1 => mask,
                _ => return Err(Error::bug("a GPU's mask must be the same in every lane")),
            };
            let mask = self.value(mask)?;
            operands.push(("r", self.code.convert("zext", mask, Type::I32).to_string()));
            let zeros: String = (0..count).map(|n| format!("mov.b32 ${n}, 0; ")).collect();
            text = format!("{{ .reg .pred p; setp.ne.b32 p, ${}, 0; {zeros}@p {text} }}", count + 1);
        }
        let words = self.inline_ptx(&text, (Type::I32, count), &operands, is_written);
        let loaded = self.value_from_words(&words, ty);
        Ok(self.code.cast(self.spec, loaded, wanted.element))
    }

    pub(super) fn gpu_statement(&mut self, statement: &Stmt) -> Result<()> {
        match *statement {
            Stmt::Barrier(Barrier::Block) => {
                self.code.line(format_args!("call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"));
            }
            Stmt::Barrier(Barrier::Warp) => self.code.line(format_args!("call void @llvm.nvvm.bar.warp.sync(i32 -1)")),
            Stmt::Barrier(Barrier::Copies(pending)) => {
                self.ordered_ptx(&format!("cp.async.wait_group {pending};"), &[])
            }
            Stmt::Commit => self.ordered_ptx("cp.async.commit_group;", &[]),
            Stmt::Copy { into, ty, buffer, offset, mask, is_reused } => {
                let (target, target_bytes) = self.address_operand(BufferId::SHARED, into, ty.element)?;
                let (source, source_bytes) = self.address_operand(buffer, offset, ty.element)?;
                let (bytes, mut operands) = (ty.element.bytes() * ty.lanes as usize, vec![target, source]);
                // Only whole vectors may bypass the level 1 cache.
                let cache = if is_reused || bytes < 16 { "ca" } else { "cg" };
                let copy = format!("cp.async.{cache}.shared.global [$0+{target_bytes}], [$1+{source_bytes}], {bytes}");
                let Some(mask) = mask else {
                    self.ordered_ptx(&format!("{copy};"), &operands);
                    return Ok(());
                };
                // LLVM would make a chain of selections of the mask's terms.
                let mask = self.value(mask)?;
                operands.push(("r", self.code.convert("zext", mask, Type::I32).to_string()));
                let read = format!(".reg .pred p; .reg .b32 n; setp.ne.b32 p, $2, 0; selp.b32 n, {bytes}, 0, p;");
                self.ordered_ptx(&format!("{{ {read} {copy}, n; }}"), &operands);
            }
            Stmt::Warp { result, operation, ref operands } => {
                let value = match operation {
                    Warp::Exchange(bits) => self.exchange(operands[0], bits)?,
                    Warp::PowerOfTwo => {
                        let exponent = ("f", self.value(operands[0])?.to_string());
                        self.inline_ptx("ex2.approx.f32 $0, $1;", (Type::F32, 1), &[exponent], false)[0]
                    }
                    Warp::Fragments => self.fragments(operands[0], self.kernel.nodes.ty(result).lanes as usize)?,
                    Warp::Multiply(types) => self.multiply(types, operands)?,
                };
                self.bind(result, value);
            }
            _ => unreachable!("every device has the other statements"),
        }
        Ok(())
    }

    fn exchange(&mut self, operand: Node, bits: u32) -> Result<Value> {
        let own = self.value(operand)?;
        let words = match own.ty.element {
            ty if ty.bits() < 32 => self.code.convert("zext", own, Type::I32),
            _ => self.code.reinterpret(own, Type::I32),
        };
        let words = self.code.lanes(words);
        let exchange = |own: Value| {
            word(
                self.code
                    .name(format_args!("call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, {own}, i32 {bits}, i32 31)")),
            )
        };
        let words: Vec<Value> = words.into_iter().map(exchange).collect();
        Ok(self.value_from_words(&words, own.ty))
    }

    fn fragments(&mut self, offset: Node, count: usize) -> Result<Value> {
        let (operand, bytes) = self.address_operand(BufferId::SHARED, offset, Type::I32)?;
        let space = if self.spec.shared_memory_space() == SHARED { ".shared" } else { "" };
        let text = format!("ldmatrix.sync.aligned.m8n8.x{count}{space}.b16 {}, [${count}+{bytes}];", group(0, count));
        let words = self.inline_ptx(&text, (Type::I32, count), &[operand], true);
        Ok(self.code.build(&words))
    }

    fn multiply(&mut self, types: [Type; 2], operands: &[Node]) -> Result<Value> {
        let mut lanes = |n: usize| self.value(operands[n]).map(|vector| self.code.lanes(vector));
        let (a, b, mut sums) = (lanes(0)?, lanes(1)?, lanes(2)?);
        let [first, second] = types.map(|ty| match ty {
            Type::F32 => "tf32",
            Type::F16 => "f16",
            Type::I8 => "s8",
            _ => "u8",
        });
        // Before sm_80 an instruction takes half the depth, and for bytes half the rows.
        let is_whole = self.spec.capability() >= Some(80);
        let (rows, words) = (if is_whole || types[0].is_float() { 2 } else { 1 }, if is_whole { 2 } else { 1 });
        let (sum, constraint) = if types[0].is_float() { ("f32", "f") } else { ("s32", "r") };
        let shape = format!("m{}n8k{}", 8 * rows, 16 * words / types[0].bytes());
        let counts = [2 * rows, rows * words, words, 2 * rows];
        let groups: Vec<String> = (0..4).map(|n| group(counts[..n].iter().sum(), counts[n])).collect();
        let text = format!("mma.sync.aligned.{shape}.row.col.{sum}.{first}.{second}.{sum} {};", groups.join(", "));
        for (depth, row) in (0..2).step_by(words).flat_map(|depth| (0..2).step_by(rows).map(move |row| (depth, row))) {
            let own = 2 * row..2 * row + counts[0];
            let factors = a[2 * depth + row..][..counts[1]]
                .iter()
                .chain(&b[depth..][..words])
                .map(|word| ("r", word.to_string()));
            let operands: Vec<_> =
                factors.chain(sums[own.clone()].iter().map(|sum| (constraint, sum.to_string()))).collect();
            let new = self.inline_ptx(&text, (sums[0].ty.element, counts[0]), &operands, false);
            sums.splice(own, new);
        }
        Ok(self.code.build(&sums))
    }
}
