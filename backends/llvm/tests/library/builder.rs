//! Builds kernels and Worlds in few words, and loads their libraries.

use std::path::{Path, PathBuf};
use std::process::Command;

use coco::spec::{Device, Key, Spec};
use coco::{Op, Type};
use harness::Host;
use mim::program::{Entry, KernelId, Place, Port, Region, Size, Step};
use mim::{Buffer, BufferId, Def, Kernel, Launch, Node, Nodes, Stmt, ValueType, World};
use modelc_llvm::{Options, System};
use modelc_runtime::Library;

pub fn spec(target: &str) -> Spec {
    modelc_llvm::target_specs(target).unwrap().remove(0)
}

pub fn spec_on(os: &str, target: &str) -> Spec {
    let triple = System::named(os).unwrap().triple_for(&spec(target)).unwrap();
    spec(target).with(Key::Triple, triple.as_str()).unwrap()
}

#[derive(Default)]
pub struct Builder {
    pub nodes: Nodes,
    pub registers: Vec<ValueType>,
    pub body: Vec<Stmt>,
}

impl Builder {
    pub fn int(&mut self, value: i64) -> Node {
        self.nodes.int(value)
    }

    pub fn index(&mut self, def: Def) -> Node {
        self.nodes.intern(def, ValueType::INDEX)
    }

    /// Without normalising, so that LLVM meets the operation as it is written.
    pub fn op(&mut self, op: Op, operands: &[Node]) -> Node {
        let types: Vec<_> = operands.iter().map(|&operand| self.nodes.ty(operand).element).collect();
        let ty = ValueType { element: op.result(&types).unwrap(), ..self.nodes.ty(operands[0]) };
        self.nodes.intern(Def::Apply(op, operands.to_vec()), ty)
    }

    /// `node * factor + term`.
    pub fn linear(&mut self, node: Node, factor: i64, term: i64) -> Node {
        let (factor, term) = (self.int(factor), self.int(term));
        let product = self.op(Op::Mul, &[node, factor]);
        self.op(Op::Add, &[product, term])
    }

    pub fn load(&mut self, buffer: u32, offset: Node, element: Type, lanes: u32) -> Node {
        let result = self.nodes.bound(ValueType { element, lanes });
        self.body.push(Stmt::Load { result, buffer: BufferId(buffer), offset, mask: None });
        result
    }

    pub fn store(&mut self, buffer: u32, offset: Node, value: Node) {
        self.body.push(Stmt::Store { buffer: BufferId(buffer), offset, value });
    }

    pub fn repeat(&mut self, start: Node, end: Node, fill: impl FnOnce(&mut Self, Node)) {
        let (counter, outer) = (self.nodes.bound(ValueType::INDEX), std::mem::take(&mut self.body));
        fill(self, counter);
        let body = std::mem::replace(&mut self.body, outer);
        self.body.push(Stmt::For { counter, start, end, unroll: 1, body });
    }
}

/// Adds a kernel that runs `fill` for each of its tasks.
pub fn kernel(world: &mut World, buffers: usize, fill: impl FnOnce(&mut Builder, Node)) -> KernelId {
    let mut builder = Builder::default();
    let (first, end) = (builder.index(Def::FirstTask), builder.index(Def::EndTask));
    builder.repeat(first, end, fill);
    let buffers =
        vec![Buffer { bytes: builder.int(i64::MAX), slack: 0, is_constant: false, is_looked_up: true }; buffers];
    let Builder { nodes, registers, body } = builder;
    let launch =
        (world.spec.device() == Device::Cuda).then_some(Launch { threads: 1, shared_bytes: 0, overlaps: false });
    world.kernels.push(Kernel { name: "test".into(), launch, buffers, registers, nodes, body, ..Kernel::default() });
    KernelId(world.kernels.len() as u32 - 1)
}

pub fn port(name: &str, ty: Type, shape: &[Size]) -> Port {
    Port { name: name.into(), ty, shape: shape.to_vec(), quantisation: None, most_bytes: None }
}

/// A step that is long enough to be shared.
pub fn step(kernel: KernelId, buffers: &[(Region, i64)], tasks: Size) -> Step {
    let buffers = buffers.iter().map(|&(region, offset)| Place { region, offset: Size::Fixed(offset) }).collect();
    Step {
        kernel,
        buffers,
        tasks,
        is_optional: false,
        cycles: 1 << 20,
        label: "Gather".into(),
        cost: Default::default(),
    }
}

pub fn entry(name: &str, inputs: Vec<Port>, outputs: Vec<Port>, steps: Vec<Step>) -> Entry {
    let (name, none) = (name.into(), Size::Fixed(0));
    let (dims, checks) = (Vec::new(), Vec::new());
    Entry {
        name,
        inputs,
        outputs,
        carries: Vec::new(),
        in_place: Vec::new(),
        dims,
        slots: 0,
        shape_kernels: Vec::new(),
        checks,
        arena_bytes: none,
        scratch_bytes: none,
        steps,
        script: Vec::new(),
    }
}

/// Writes `STEM.so` and `STEM.h`, and gives the library's path.
pub fn link(world: &World, prefix: &str, folder: &Path, stem: &str) -> PathBuf {
    link_as(world, &Options { prefix, ..Options::default() }, folder.join(stem).with_extension("so"))
}

/// Writes the header beside it.
pub fn link_as(world: &World, options: &Options, path: PathBuf) -> PathBuf {
    modelc_llvm::link(std::slice::from_ref(world), options, &path, &|_, _| ()).unwrap();
    std::fs::write(path.with_extension("h"), modelc_llvm::header(&world.program, None, options.prefix, &[])).unwrap();
    path
}

pub fn load(path: &Path) -> Library {
    // SAFETY: the tests load only what they have just linked.
    unsafe { Library::load(path) }.unwrap()
}

/// What a command prints. It must succeed, and print no error.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [text, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).replace('\r', ""));
    assert!(output.status.success() && errors.is_empty(), "{command:?}: {}\n{text}{errors}", output.status);
    text
}

/// A C compiler that works in `folder`, and finds `modelc.h` and the tests' own headers.
pub fn compiler(host: Host, folder: &Path) -> Command {
    let mut command = host.compiler(folder);
    let parts = ["support", "tests/library", &format!("tests/library/{}", host.os())];
    command
        .args(["-std=c11", "-D_GNU_SOURCE", "-O1"])
        .args(parts.map(|part| format!("-iquote{}/{part}", env!("CARGO_MANIFEST_DIR"))));
    command
}

/// Builds a program in `folder` from C source and libraries there, and gives the command that runs it.
pub fn program(host: Host, folder: &Path, source: &str, libraries: &[&str]) -> Command {
    std::fs::write(folder.join("main.c"), source).unwrap();
    output(compiler(host, folder).args(["main.c", "-o", "main"]).args(libraries));
    let mut command = host.program(&folder.join("main"));
    command.current_dir(folder);
    command
}

/// What such a program prints.
#[track_caller]
pub fn printed(host: Host, folder: &Path, source: &str, libraries: &[&str]) -> String {
    output(&mut program(host, folder, source, libraries))
}
