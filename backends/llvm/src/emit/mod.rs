//! Writes a kernel as the text of an LLVM module.
//!
//! The kernel's symbol only unpacks its buffers and calls the body, whose parameters can then be `noalias`.

mod amx;
mod arithmetic;
mod cast;
mod code;
mod dot;
pub mod gpu;
mod masked;
mod overlap;
mod remainder;
mod wasm;

use coco::spec::{Architecture, Device, Spec};
use coco::{Op, Result, Type};
use mim::{BufferId, Def, Kernel, Node, Stmt, ValueType};

use self::code::{Code, Name, Ty, Value};
use self::masked::ZEROS;
use crate::machine;

/// A CPU's kernel, under this symbol.
pub fn module(symbol: &str, kernel: &Kernel, spec: &Spec) -> Result<String> {
    let mut emitter = Emitter::new(kernel, spec);
    let buffers: String = (0..kernel.buffers.len()).map(|index| format!("ptr noalias %buffer{index}, ")).collect();
    let parameters = format!("{buffers}ptr noalias readonly %sizes, i64 %first, i64 %end, i64 %run");
    let body = format!("@\"{}.body.{symbol}\"({parameters})", kernel.name.replace(['"', '\\'], "_"));

    let code = &mut emitter.code;
    code.line(format_args!("@{ZEROS} = external hidden constant i8"));
    code.line(format_args!("@{} = external hidden constant <32 x i8>", cast::HIGH_HALVES));
    code.line(format_args!("attributes #0 = {{ {} }}", machine::attributes(spec)));
    code.line(format_args!(
        "define hidden i32 @{symbol}(ptr %buffers, ptr %sizes, i64 %first, i64 %end, i64 %run) #0 {{"
    ));
    for index in 0..kernel.buffers.len() {
        let place = code.name(format_args!("getelementptr ptr, ptr %buffers, i64 {index}"));
        code.line(format_args!("%buffer{index} = load ptr, ptr {place}"));
    }
    code.line(format_args!("%status = tail call i32 {body}\nret i32 %status\n}}"));

    code.line(format_args!("define internal i32 {body} noinline #0 {{\n%fault = alloca i32"));
    let (bytes, alignment) = (mim::stack_bytes(spec), spec.vector_bits() / 8);
    code.line(format_args!("%buffer{} = alloca [{bytes} x i8], align {alignment}", BufferId::STACK.0));
    code.line(format_args!("store i32 0, ptr %fault"));
    emitter.registers();
    match () {
        _ if emitter.is_wasm => emitter.unless_idle(&kernel.body),
        _ if kernel.uses_matrix_unit() => emitter.with_tiles(&kernel.body),
        _ => emitter.block(&kernel.body),
    }?;
    emitter.code.line(format_args!("%status = load i32, ptr %fault\nret i32 %status\n}}"));
    emitter.tile_configurations();
    Ok(emitter.code.text)
}

struct Emitter<'a> {
    kernel: &'a Kernel,
    spec: &'a Spec,
    code: Code,
    /// For each node, its value if an enclosing block has computed it.
    values: Vec<Option<Value>>,
    /// The nodes that have a value, the latest last.
    in_scope: Vec<Node>,
    on_gpu: bool,
    is_wasm: bool,
    may_call: bool,
    /// The buffers that a GPU's kernel stores to.
    written: Vec<BufferId>,
    /// The rows and words that AMX's tiles have been given so far.
    tile_shapes: Vec<[u32; 2]>,
}

impl<'a> Emitter<'a> {
    fn new(kernel: &'a Kernel, spec: &'a Spec) -> Self {
        let (values, on_gpu) = (vec![None; kernel.nodes.iter().len()], spec.device() == Device::Cuda);
        let stores = |id: &BufferId| {
            on_gpu && kernel.any_stmt(|stmt| matches!(stmt, Stmt::Store { buffer, .. } if buffer == id))
        };
        let written = (0..kernel.buffers.len() as u32).map(BufferId).filter(stores).collect();
        let is_wasm = spec.architecture() == Some(Architecture::Wasm32);
        let may_call = may_call(kernel, spec);
        Emitter {
            kernel,
            spec,
            may_call,
            code: Code::new(spec),
            values,
            in_scope: Vec::new(),
            on_gpu,
            is_wasm,
            written,
            tile_shapes: Vec::new(),
        }
    }

    fn registers(&mut self) {
        for (index, &ty) in self.kernel.registers.iter().enumerate() {
            self.code.line(format_args!("%register{index} = alloca {}", Ty(ty)));
        }
    }

    /// The type of a buffer's address.
    fn pointer(&self, buffer: BufferId) -> String {
        let space =
            if buffer == BufferId::SHARED { self.spec.shared_memory_space() } else { self.spec.global_memory_space() };
        format!("ptr addrspace({space})")
    }

    fn alignment(&self, ty: ValueType) -> u64 {
        self.spec.required_alignment(ty.element) * if self.on_gpu { ty.lanes.into() } else { 1 }
    }

    fn block(&mut self, statements: &[Stmt]) -> Result<()> {
        self.scoped(|emitter| statements.iter().try_for_each(|statement| emitter.statement(statement)))
    }

    /// Forgets afterwards the values that `write` computes.
    fn scoped(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outer = self.in_scope.len();
        write(self)?;
        for node in self.in_scope.drain(outer..) {
            self.values[node.0 as usize] = None;
        }
        Ok(())
    }

    fn bind(&mut self, node: Node, value: Value) {
        self.values[node.0 as usize] = Some(value);
        self.in_scope.push(node);
    }

    fn statement(&mut self, statement: &Stmt) -> Result<()> {
        match *statement {
            Stmt::Load { result, buffer, offset, mask } => {
                let value = self.load(self.kernel.nodes.ty(result), buffer, offset, mask)?;
                self.bind(result, value);
            }
            Stmt::Store { buffer, offset, value } => self.store(buffer, offset, value)?,
            Stmt::Prefetch { .. } if self.is_wasm => {}
            Stmt::Prefetch { buffer, bytes, level } => {
                let (address, locality) = (self.address(buffer, bytes, Type::U8)?, 4 - level.clamp(1, 3));
                self.code.line(format_args!("call void @llvm.prefetch(ptr {address}, i32 0, i32 {locality}, i32 1)"));
            }
            Stmt::Get { result, register } => {
                let ty = self.kernel.nodes.ty(result);
                let value = self.code.value(ty, format_args!("load {}, ptr %register{}", Ty(ty), register.0));
                self.bind(result, value);
            }
            Stmt::Set { register, value } => {
                let value = self.value(value)?;
                self.code.line(format_args!("store {value}, ptr %register{}", register.0));
            }
            Stmt::Let(node) => {
                let value = self.value(node)?;
                let hidden = self.opaque(value);
                self.bind(node, hidden);
            }
            Stmt::For { counter, start, end, ref body, .. } => self.for_loop(counter, start, end, body)?,
            Stmt::If { condition, ref then, ref otherwise } => {
                self.branch(condition, [then, otherwise], Self::block)?
            }
            Stmt::Fault if self.on_gpu => {
                let pointer = self.pointer(BufferId(0));
                self.code.line(format_args!("store i32 %step, {pointer} %fault"));
            }
            Stmt::Fault => self.code.line(format_args!("store i32 1, ptr %fault")),
            Stmt::Matrix { shape, operation, ref operands } => self.matrix(shape, operation, operands)?,
            Stmt::Copy { .. } | Stmt::Commit | Stmt::Barrier(_) | Stmt::Warp { .. } => self.gpu_statement(statement)?,
        }
        Ok(())
    }

    /// Hides an index from a CPU's strength reduction behind `llvm.expect`, which becomes no instruction. Given what
    /// surrounds an innermost loop, it searches the ways to rebuild each address from outer counters and open extents,
    /// which can take longer than all the rest of code generation.
    fn opaque(&mut self, value: Value) -> Value {
        let hides = !self.on_gpu && !self.spec.is_microcontroller() && value.ty == ValueType::INDEX;
        if hides { self.code.call("expect.i64", Type::I64, &[value, value.int(0)]) } else { value }
    }

    fn branch(
        &mut self,
        condition: Node,
        [then, otherwise]: [&[Stmt]; 2],
        write: fn(&mut Self, &[Stmt]) -> Result<()>,
    ) -> Result<()> {
        let (condition, n) = (self.value(condition)?, self.code.fresh());
        self.code.line(format_args!("br {condition}, label %then{n}, label %else{n}\nthen{n}:"));
        write(self, then)?;
        self.code.line(format_args!("br label %join{n}\nelse{n}:"));
        write(self, otherwise)?;
        self.code.line(format_args!("br label %join{n}\njoin{n}:"));
        Ok(())
    }

    /// The test is at the bottom, where LLVM's loop passes want it.
    fn for_loop(&mut self, counter: Node, start: Node, end: Node, body: &[Stmt]) -> Result<()> {
        let is_narrow = self.spec.is_microcontroller() && [start, end].iter().all(|&bound| self.fits_a_word(bound));
        let (bounds, n) = ([self.value(start)?, self.value(end)?], self.code.fresh());
        let [start, end] = bounds.map(|it| if is_narrow { self.code.cast(self.spec, it, Type::I32) } else { it });
        let enters = self.code.compare("slt", start, end);
        self.code.line(format_args!("br {enters}, label %enter{n}, label %exit{n}"));
        self.code.line(format_args!("enter{n}:\nbr label %loop{n}\nloop{n}:"));
        let (ty, first) = (Ty(start.ty), start.name);
        let count = self.code.value(start.ty, format_args!("phi {ty} [{first}, %enter{n}], [%next{n}, %latch{n}]"));
        let wide = self.code.cast(self.spec, count, self.kernel.nodes.ty(counter).element);
        self.values[counter.0 as usize] = Some(if has_loop(body) { self.opaque(wide) } else { wide });
        self.block(body)?;
        self.values[counter.0 as usize] = None;
        if self.may_call {
            // This rules a hardware loop out. Where LLVM 22 gives one up for a call that it did not foresee, the call
            // overwrites the loop's test.
            self.code.line(format_args!(r#"call void asm sideeffect "", ""()"#));
        }
        self.code.line(format_args!("br label %latch{n}\nlatch{n}:\n%next{n} = add nsw {count}, 1"));
        let again = self.code.name(format_args!("icmp ne {ty} %next{n}, {}", end.name));
        self.code.line(format_args!("br i1 {again}, label %loop{n}, label %exit{n}\nexit{n}:"));
        Ok(())
    }

    /// Whether a loop's bound is plainly of 32 bits.
    fn fits_a_word(&self, bound: Node) -> bool {
        match &self.kernel.nodes[bound] {
            Def::Const(value) => value.to_int().abs() < 1 << 30,
            Def::Apply(Op::Cast(_), narrow) => self.kernel.nodes.ty(narrow[0]).element == Type::I32,
            Def::Apply(Op::Add, terms) => {
                self.kernel.nodes.as_const(terms[1]).is_some() && terms.iter().all(|&it| self.fits_a_word(it))
            }
            _ => false,
        }
    }

    /// The address without the offset's constant term, and that term.
    fn split_address(&mut self, buffer: BufferId, offset: Node, element: Type) -> Result<(Name, i128)> {
        let nodes = &self.kernel.nodes;
        let (base, term) = match &nodes[offset] {
            Def::Apply(Op::Add, terms) => {
                nodes.as_const(terms[1]).map_or((offset, 0), |term| (terms[0], term.to_int()))
            }
            _ => (offset, 0),
        };
        let (base, ty, pointer) = (self.value(base)?, Ty(ValueType { element, lanes: 1 }), self.pointer(buffer));
        Ok((self.code.name(format_args!("getelementptr {ty}, {pointer} %buffer{}, {base}", buffer.0)), term))
    }

    /// A constant term is added last, so that accesses which differ only in it share one register.
    fn address(&mut self, buffer: BufferId, offset: Node, element: Type) -> Result<Name> {
        let (address, term) = self.split_address(buffer, offset, element)?;
        if self.is_wasm {
            return Ok(self.with_offset(address, term * element.bytes() as i128));
        }
        let (ty, pointer) = (Ty(ValueType { element, lanes: 1 }), self.pointer(buffer));
        Ok(if term == 0 {
            address
        } else {
            self.code.name(format_args!("getelementptr {ty}, {pointer} {address}, i64 {term}"))
        })
    }

    fn load(&mut self, wanted: ValueType, buffer: BufferId, offset: Node, mask: Option<Node>) -> Result<Value> {
        if self.on_gpu && buffer != BufferId::SHARED {
            return self.load_global(wanted, buffer, offset, mask);
        }
        let (ty, pointer) = (ValueType { element: stored(wanted.element), ..wanted }, self.pointer(buffer));
        let (address, alignment) = (self.address(buffer, offset, ty.element)?, self.alignment(ty));
        let loaded = match mask {
            None => self.code.value(ty, format_args!("load {}, {pointer} {address}, align {alignment}", Ty(ty))),
            Some(mask) => self.load_masked(ty, buffer, address, mask)?,
        };
        Ok(self.code.cast(self.spec, loaded, wanted.element))
    }

    fn store(&mut self, buffer: BufferId, offset: Node, value: Node) -> Result<()> {
        let value = self.value(value)?;
        let element = stored(value.ty.element);
        let (value, address) = (self.code.cast(self.spec, value, element), self.address(buffer, offset, element)?);
        let (alignment, pointer) = (self.alignment(value.ty), self.pointer(buffer));
        let value = if self.on_gpu { self.in_own_registers(value) } else { value };
        // On AArch64, LLVM 22 stores the wrong bytes of three that were narrowed from 64 bits.
        if (value.ty.lanes, element.bytes()) == (3, 1) {
            for lane in 0..3 {
                let byte = self.code.name(format_args!("extractelement {value}, i32 {lane}"));
                let address = self.code.name(format_args!("getelementptr i8, ptr {address}, i64 {lane}"));
                self.code.line(format_args!("store i8 {byte}, ptr {address}"));
            }
        } else {
            self.code.line(format_args!("store {value}, {pointer} {address}, align {alignment}"));
        }
        Ok(())
    }

    /// Computes the node unless a block that is still open has. An unrolled sum is too deep for recursion.
    fn value(&mut self, root: Node) -> Result<Value> {
        let mut pending = Vec::new();
        loop {
            if let Some(value) = self.values[root.0 as usize] {
                return Ok(value);
            }
            let node = pending.pop().unwrap_or(root);
            let operands: Vec<Node> = self.kernel.nodes[node].operands().collect();
            match operands.iter().map(|&operand| self.values[operand.0 as usize].ok_or(operand)).collect() {
                Err(missing) => pending.extend([node, missing]),
                Ok::<Vec<_>, _>(operands) => {
                    let value = self.compute(node, &operands)?;
                    self.bind(node, value);
                }
            }
        }
    }

    fn compute(&mut self, node: Node, operands: &[Value]) -> Result<Value> {
        let (code, ty) = (&mut self.code, self.kernel.nodes.ty(node));
        Ok(match &self.kernel.nodes[node] {
            Def::Const(constant) => Value::constant(*constant, ty.lanes),
            Def::Bound(_) => return Err(coco::Error::bug(format!("{node:?} is used outside the block that binds it"))),
            Def::Size(slot) if self.on_gpu => code.value(ty, format_args!("bitcast i64 %size{slot} to i64")),
            Def::Size(slot) => {
                let address = code.name(format_args!("getelementptr i64, ptr %sizes, i64 {slot}"));
                code.value(ty, format_args!("load i64, ptr {address}"))
            }
            Def::FirstTask => Value { ty, name: Name::Parameter("first") },
            Def::EndTask => Value { ty, name: Name::Parameter("end") },
            Def::RunStart => Value { ty, name: Name::Parameter("run") },
            Def::Thread => Value { ty, name: Name::Parameter("thread") },
            Def::Apply(op, _) => code.apply(self.spec, *op, operands)?,
            Def::Words(_) => code.reinterpret(operands[0], Type::I32),
            Def::Products(side, _) => code.products(self.spec, *side, [operands[0], operands[1]], operands[2]),
            Def::Splat(_) | Def::Build(_) if ty.lanes == 1 => operands[0],
            Def::Splat(_) => {
                let first = code.value(ty, format_args!("insertelement {} poison, {}, i32 0", Ty(ty), operands[0]));
                code.value(ty, format_args!("shufflevector {first}, {first}, <{} x i32> zeroinitializer", ty.lanes))
            }
            Def::Build(_) => code.build(operands),
            // For Helium, LLVM 22 crashes on a register that is partly undefined.
            Def::Permute(_, _, picks) if self.spec.is_microcontroller() => {
                permute(code, ty, operands, &Vec::from_iter(picks.iter().map(|pick| pick.or(Some(0)))))
            }
            Def::Permute(_, _, picks) => permute(code, ty, operands, picks),
        })
    }
}

/// Whether a microcontroller may need a function of the compiler's runtime for something in the kernel.
fn may_call(Kernel { nodes, .. }: &Kernel, spec: &Spec) -> bool {
    let needs = |node: Node| {
        let Def::Apply(op, operands) = &nodes[node] else { return false };
        let types = [node, operands[0]].map(|node| nodes.ty(node).element);
        let (is_wide, is_float) = (types.iter().any(|ty| ty.bits() == 64), types.iter().any(|ty| ty.is_float()));
        let divides = matches!(op, Op::Div | Op::Rem | Op::FloorDiv | Op::FloorMod);
        if is_float { is_wide || *op == Op::Rem || !spec.has_floats() } else { is_wide && divides }
    };
    spec.is_microcontroller() && nodes.iter().any(needs)
}

fn has_loop(block: &[Stmt]) -> bool {
    block.iter().any(|stmt| matches!(stmt, Stmt::For { .. }) || stmt.blocks().any(|inner| has_loop(inner)))
}

fn permute(code: &mut Code, ty: ValueType, sources: &[Value], picks: &[Option<u32>]) -> Value {
    if let [pick] = picks {
        let (pick, lanes) = (pick.unwrap_or(0), sources[0].ty.lanes);
        let source = sources[(pick / lanes) as usize];
        return code.value(ty, format_args!("extractelement {source}, i32 {}", pick % lanes));
    }
    let mask: Vec<_> =
        picks.iter().map(|pick| pick.map_or("i32 poison".into(), |pick| format!("i32 {pick}"))).collect();
    let (a, b, mask) = (sources[0], sources[1], mask.join(", "));
    let mixed = code.value(ty, format_args!("shufflevector {a}, {b}, <{} x i32> <{mask}>", ty.lanes));
    // A lane that may hold anything must still hold something: dividing by poison is undefined.
    if picks.contains(&None) { code.value(ty, format_args!("freeze {mixed}")) } else { mixed }
}

/// The type that an element has in memory.
fn stored(element: Type) -> Type {
    if element == Type::Bool { Type::U8 } else { element }
}
