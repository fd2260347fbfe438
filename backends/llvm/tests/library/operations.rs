//! Every scalar operation on every type, as scalars and as vectors, against `Op::apply`.

use std::fs;

use coco::spec::{Key, Spec};
use coco::{ErrorKind, Op, Scalar, Type};
use harness::Host;
use mim::World;
use mim::program::Region::{Input, Output};
use mim::program::Size::Fixed;

use crate::builder::{Builder, entry, kernel, link, output, port, program, spec, step};

/// An operand: one of a row's values, or a constant.
#[derive(Clone, Copy, Debug)]
enum Operand {
    Column(usize),
    Const(Scalar),
}

/// Operations, and the columns of values that each is applied to.
struct Table {
    columns: Vec<Vec<Scalar>>,
    operations: Vec<(Op, Vec<Operand>)>,
    lanes: u32,
}

/// Values where operations change their behaviour. None is denormal in `f32`, since a run flushes those.
fn edges(ty: Type) -> Vec<Scalar> {
    let mut values: Vec<_> = if ty.is_float() {
        let sizes = [0.0, 1e-7, 0.3, 0.5, 1.0, 1.5, 2.5, 127.9, 255.5, 32768.0, 65519.0, 65520.0, 8388607.5, 1e30];
        let powers = [31, 32, 52, 63, 64].map(|exponent| 2_f64.powi(exponent));
        let sizes = sizes.into_iter().chain(powers).chain([2147483647.5, 1e300, f64::INFINITY, f64::NAN]);
        sizes.flat_map(|size| [size, -size]).map(|value| Scalar::from_f64(ty, value)).collect()
    } else {
        let ((least, most), bits) = (ty.limits(), i128::from(ty.bits()));
        let sizes = [0, 1, 2, 3, 7, 100, bits - 1, bits, 65520, (1 << 24) + 1, (1 << 60) + (1 << 36) + 1];
        let numbers = sizes.into_iter().flat_map(|size| [size, -size]).chain([least, least + 1, most, most / 2 + 1]);
        numbers.map(|number| Scalar::from_int(ty, number)).collect()
    };
    values.sort();
    values.dedup();
    values
}

/// Every operation that takes `ty`, on every pair of its edges.
fn table_of_edges(ty: Type, lanes: u32) -> Table {
    let values = edges(ty);
    let (count, rows) = (values.len(), values.len().pow(2).next_multiple_of(lanes as usize));
    let column = |pick: &dyn Fn(usize) -> usize| (0..rows).map(|row| values[pick(row) % count]).collect();
    let truths = (0..rows).map(|row| (row % 3 == 0).into()).collect();
    let columns = vec![column(&|row| row), column(&|row| row / count), column(&|row| row * 7 / 3), truths];

    let typed = Type::ALL.into_iter().flat_map(|to| [Op::Cast(to), Op::Bitcast(to)]);
    let ops = Op::PLAIN.into_iter().chain(typed).filter(|op| !op.is_transcendental());
    let mut operations = vec![(Op::Select, [3, 0, 1].map(Operand::Column).to_vec())];
    for op in ops.filter(|op| op.result(&vec![ty; op.arity()]).is_some()) {
        operations.push((op, (0..op.arity()).map(Operand::Column).collect()));
        // Constants take other paths.
        let constants: &[f64] = match op {
            Op::Min | Op::Max if ty.is_float() => &[0.0, 6.0, f64::NAN],
            Op::Div | Op::FloorDiv | Op::FloorMod => &[-7.0, -1.0, 0.0, 1.0, 4.0, 7.0],
            Op::Shl | Op::Shr => &[3.0, 64.0],
            _ => &[],
        };
        for constant in constants.iter().map(|&number| Operand::Const(Scalar::from_f64(ty, number))) {
            operations.push((op, vec![Operand::Column(0), constant]));
            operations.extend(matches!(op, Op::Min | Op::Max).then(|| (op, vec![constant, Operand::Column(0)])));
        }
    }
    Table { columns, operations, lanes }
}

/// Widens every `f16`, and narrows the points between neighbours and the floats on either side of each.
fn tables_of_halves() -> [Table; 2] {
    let halves: Vec<_> = (0..1 << 16).map(|bits| Scalar::from_bits(Type::F16, bits)).collect();
    let middles = halves.windows(2).map(|pair| ((pair[0].to_f64() + pair[1].to_f64()) / 2.0) as f32);
    let singles = middles.flat_map(|x| [x.next_down(), x, x.next_up(), -x]).map(Scalar::from).collect();
    let cast = |to| (Op::Cast(to), vec![Operand::Column(0)]);
    [
        Table { columns: vec![halves], operations: vec![cast(Type::F32)], lanes: 8 },
        Table { columns: vec![singles], operations: vec![cast(Type::F16), cast(Type::Bf16)], lanes: 4 },
    ]
}

impl Table {
    fn rows(&self) -> usize {
        self.columns[0].len()
    }

    fn operands(&self, operands: &[Operand], row: usize) -> Vec<Scalar> {
        let value = |operand: &Operand| match *operand {
            Operand::Column(column) => self.columns[column][row],
            Operand::Const(constant) => constant,
        };
        operands.iter().map(value).collect()
    }
}

/// A World whose one input holds all the columns, and whose one output a column for each operation. Every column
/// has 8 bytes of room for each row.
fn world_of(spec: Spec, tables: &[Table]) -> (World, Vec<u8>) {
    let mut world = World { spec, ..World::default() };
    let (mut input, mut output_bytes, mut steps) = (Vec::new(), 0, Vec::new());
    for table in tables {
        let (room, lanes) = (table.rows() * 8, table.lanes);
        let id = kernel(&mut world, 2, |b, task| {
            let offset = |b: &mut Builder, column: usize, ty: Type| {
                b.linear(task, lanes.into(), (column * room / ty.bytes()) as i64)
            };
            let mut loaded = Vec::new();
            for (index, column) in table.columns.iter().enumerate() {
                let at = offset(b, index, column[0].ty());
                loaded.push(b.load(0, at, column[0].ty(), lanes));
            }
            for (index, (op, operands)) in table.operations.iter().enumerate() {
                let node = |operand: &Operand| match *operand {
                    Operand::Column(column) => loaded[column],
                    Operand::Const(constant) => b.nodes.constant(constant, lanes),
                };
                let operands: Vec<_> = operands.iter().map(node).collect();
                let result = b.op(*op, &operands);
                let at = offset(b, index, b.nodes.ty(result).element);
                b.store(1, at, result);
            }
        });
        let tasks = Fixed(table.rows() as i64 / i64::from(lanes));
        steps.push(step(id, &[(Input(0), input.len() as i64), (Output(0), output_bytes)], tasks));
        for column in &table.columns {
            let start = input.len();
            input.resize(start + room, 0);
            column.iter().zip(input[start..].chunks_mut(column[0].ty().bytes())).for_each(|(x, to)| x.write(to));
        }
        output_bytes += (room * table.operations.len()) as i64;
    }
    let [inputs, outputs] = [input.len() as i64, output_bytes].map(|n| vec![port("", Type::U64, &[Fixed(n / 8)])]);
    world.program.entries.push(entry("main", inputs, outputs, steps));
    (world, input)
}

const RUN_ON_FILES: &str = r#"
    #include "model.h"
    #include <stdio.h>
    int main(void) {
      static uint64_t data[MODELC_INPUT0_ELEMENTS];
      modelc_tensor in = {data, sizeof data, (int64_t[])MODELC_INPUT0_DIMS, 1, MODELC_U64, MODELC_HOST}, out = {0};
      modelc_session *session;
      if (!fread(data, sizeof data, 1, fopen("input", "rb"))) return 1;
      if (modelc_create(0, &session) || modelc_run(session, 0, &in, &out)) return 2;
      return !fwrite(out.data, out.bytes, 1, fopen("output", "wb"));
    }"#;

/// The bits must agree, except where the definition leaves them open.
fn agrees(op: Op, operands: &[Scalar], got: Scalar) -> bool {
    let wanted = op.apply(operands);
    let (ty, x, y) = (wanted.ty(), wanted.to_f64(), got.to_f64());
    let is_denormal = x.abs() < if ty == Type::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
    match op {
        _ if got == wanted => true,
        Op::Select | Op::Bitcast(_) => false,
        _ if !ty.is_float() => false,
        _ if x.is_nan() && y.is_nan() || x != 0.0 && is_denormal && y == 0.0 => true,
        Op::Min | Op::Max => x == y,
        // Rounded once or twice. `Op::apply` rounds to `f64` on the way, and so can be neither.
        Op::Fma => {
            let [a, b, c] = [0, 1, 2].map(|index| operands[index].to_f64() as f32);
            got == a.mul_add(b, c).into() || agrees(Op::Add, &[Op::Mul.apply(&operands[..2]), operands[2]], got)
        }
        _ => false,
    }
}

fn tables(lane_counts: &[u32]) -> Vec<Table> {
    let of_edges = lane_counts.iter().flat_map(|&lanes| Type::ALL.map(|ty| table_of_edges(ty, lanes)));
    of_edges.chain(tables_of_halves()).collect()
}

fn check(spec: Spec, host: Host, lane_counts: &[u32]) {
    let (folder, mut tables) = (tempfile::tempdir().unwrap(), tables(lane_counts));
    let is_gpu = spec.device() == coco::spec::Device::Cuda;
    if is_gpu {
        // Its vectors have at most 16 bytes.
        tables.iter_mut().for_each(|table| table.lanes = table.lanes.min(2));
    }
    let (world, input) = world_of(spec, &tables);
    link(&world, "modelc", folder.path(), "model");
    fs::write(folder.path().join("input"), input).unwrap();
    let mut program = program(host, folder.path(), RUN_ON_FILES, &["./model.so"]);
    output(program.envs(is_gpu.then(|| ("LD_PRELOAD", gpu_emulator::shared_build()))));
    let output = fs::read(folder.path().join("output")).unwrap();
    let (mut rest, mut faults) = (&output[..], Vec::new());
    for table in &tables {
        for (op, operands) in &table.operations {
            let column = rest.split_off(..table.rows() * 8).unwrap();
            faults.extend((0..table.rows()).find_map(|row| {
                let operands = table.operands(operands, row);
                let wanted = op.apply(&operands);
                let (ty, lanes) = (wanted.ty(), table.lanes);
                let got = Scalar::read(ty, &column[row * ty.bytes()..]);
                let is_right = agrees(*op, &operands, got) && (ty != Type::Bool || column[row] < 2);
                (!is_right).then(|| format!("{op}{operands:?} in {lanes} lanes is {got}, not {wanted}"))
            }));
        }
    }
    assert!(rest.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn operations_agree_on_this_processor() {
    check(spec("native"), Host::This, &[1, 3, 16]);
}

/// With nothing past SSE2, rounding and 16-bit floats have no instructions.
#[test]
#[cfg(target_arch = "x86_64")]
fn operations_agree_on_the_first_x86_64_processor() {
    check(spec("k8"), Host::This, &[1, 4]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn operations_agree_on_an_emulated_gpu() {
    check(spec("cuda:sm_75"), Host::This, &[1]);
    check(spec("cuda:sm_80"), Host::This, &[2]);
}

#[test]
#[ignore = "needs qemu-user and a C library for AArch64"]
fn operations_agree_on_aarch64() {
    check(spec("cortex-a53"), Host::AARCH64, &[1, 3, 16]);
}

#[test]
#[ignore = "takes LLVM many seconds"]
fn operations_link_for_processors_that_are_not_here() {
    let (folder, tables) = (tempfile::tempdir().unwrap(), tables(&[1, 5, 16]));
    let alone = spec("x86-64-v4").with(Key::Features, "avx512f").unwrap();
    for spec in [spec("x86-64-v2"), spec("sapphirerapids"), spec("neoverse-v2"), alone] {
        assert!(link(&world_of(spec, &tables).0, "modelc", folder.path(), "model").exists());
    }
}

#[test]
fn a_function_that_no_phase_expanded_is_named() {
    let table = Table { operations: vec![(Op::Erf, vec![Operand::Column(0)])], ..table_of_edges(Type::F32, 1) };
    let error = modelc_llvm::llvm_text(&world_of(spec("native"), &[table]).0).unwrap_err();
    assert!(error.kind == ErrorKind::Usage && error.message.contains("erf of f32"), "{error}");
}
