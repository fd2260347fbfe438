//! Turns a kernel's syntax into a program. Whatever is not understood in full is refused: an opcode, a modifier, an
//! operand, or an instruction too new for the module's target or version.

mod access;
mod bits;
mod compact;
mod compare;
mod control;
mod convert;
mod decoder;
mod float;
mod integer;
mod moves;
mod names;

use decoder::Decoder;
use names::Names;

use crate::fault::Fault;
use crate::program::{Action, Operation, Program};
use crate::ptx::{Entry, Source};
use crate::registers::Operands;

/// The error is the reason for refusing an instruction.
type Decoded<T> = Result<T, String>;

const MOST_PARAMETER_BYTES: usize = 4 << 10;
const MOST_LOCAL_BYTES: usize = 512 << 10;

pub fn kernel<'a>(source: &'a Source<'a>, entry: &'a Entry<'a>) -> Result<Program, Fault> {
    let mut names = Names::new(source, entry);
    let mut operations = Vec::with_capacity(entry.instructions.len() + 1);
    for instruction in &entry.instructions {
        let mut decoder = Decoder::new(&mut names, instruction, source.level);
        let operation = action(&mut decoder).and_then(|action| decoder.finish(action));
        let refuse = |why| Fault::ptx(instruction.line, format!("`{}` in {}: {why}", instruction.opcode, entry.name));
        operations.push(operation.map_err(refuse)?);
    }
    operations.push(Operation { action: Action::Exit, guard: None, line: entry.line, operands: Operands::NONE });
    let mut program = names.into_program(operations);
    for (what, bytes, most) in [
        ("parameters", program.parameters.last().map_or(0, |last| last.end), MOST_PARAMETER_BYTES),
        ("local memory", program.local_bytes, MOST_LOCAL_BYTES),
    ] {
        if bytes > most {
            return Err(Fault::ptx(entry.line, format!("{} has {bytes} bytes of {what}, past {most}", entry.name)));
        }
    }
    compact::reuse_rows(&mut program);
    Ok(program)
}

fn action(d: &mut Decoder) -> Decoded<Action> {
    let compute = match d.name {
        "ld" | "st" => return access::load_or_store(d),
        "cp" => return access::copy(d),
        "griddepcontrol" => return access::grid_dependency(d),
        "bra" | "brx" | "ret" | "exit" | "trap" => return control::jump(d),
        "bar" => return control::barrier(d),
        "shfl" => return control::shuffle(d),
        "ldmatrix" => return control::load_matrices(d),
        "mma" => return control::multiply(d),
        "mov" => moves::copy(d),
        "selp" => moves::select(d),
        "cvta" => moves::address(d),
        "cvt" => convert::decode(d),
        "setp" => compare::set_predicate(d),
        "and" | "or" | "xor" | "not" => bits::logic(d),
        "shl" | "shr" | "shf" => bits::shift(d),
        "clz" | "popc" | "brev" => bits::scan(d),
        "bfe" | "bfi" | "szext" | "prmt" => bits::field(d),
        "dp4a" => integer::dot(d),
        "add" | "sub" | "mul" | "mad" | "div" | "min" | "max" | "abs" | "neg" | "addc" | "subc" | "madc" | "rem"
        | "fma" | "sqrt" | "rcp" | "ex2" | "copysign" => {
            let element = d.element()?;
            match element.format() {
                Some(format) => float::decode(d, element, format),
                None => integer::decode(d, element),
            }
        }
        _ => unknown(),
    };
    compute.map(Action::Compute)
}

fn unknown<T>() -> Decoded<T> {
    Err("unknown instruction".into())
}
