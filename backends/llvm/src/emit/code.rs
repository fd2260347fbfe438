//! A builder of LLVM's textual IR, and the typed values that its instructions give.

use std::fmt::{self, Display, Write};

use coco::spec::Spec;
use coco::{Scalar, Type};
use mim::ValueType;

/// An operand. It displays with its type, as most instructions want it.
#[derive(Clone, Copy)]
pub struct Value {
    pub ty: ValueType,
    pub name: Name,
}

/// An operand without its type.
#[derive(Clone, Copy)]
pub enum Name {
    Local(u32),
    Parameter(&'static str),
    Const(Scalar, u32),
}

/// A type as LLVM writes it. A `Bool` is one bit, and a 16-bit float is its bits.
pub struct Ty(pub ValueType);

impl Value {
    pub fn constant(value: Scalar, lanes: u32) -> Value {
        Value { ty: ValueType { element: value.ty(), lanes }, name: Name::Const(value, lanes) }
    }

    pub fn as_const(self) -> Option<Scalar> {
        if let Name::Const(value, _) = self.name { Some(value) } else { None }
    }

    /// A constant of this value's type.
    pub fn int(self, number: i128) -> Value {
        Value::constant(Scalar::from_int(self.ty.element, number), self.ty.lanes)
    }

    /// A constant of this value's type.
    pub fn float(self, number: f64) -> Value {
        Value::constant(Scalar::from_f64(self.ty.element, number), self.ty.lanes)
    }

    /// The type that has as many lanes of another element.
    pub fn with(self, element: Type) -> ValueType {
        ValueType { element, ..self.ty }
    }
}

fn element_name(element: Type) -> &'static str {
    match (element, element.bytes()) {
        (Type::Bool, _) => "i1",
        (Type::F32, _) => "float",
        (Type::F64, _) => "double",
        (_, 1) => "i8",
        (_, 2) => "i16",
        (_, 4) => "i32",
        _ => "i64",
    }
}

/// A vector type, even for one lane.
pub fn vector_of(ty: ValueType) -> String {
    format!("<{} x {}>", ty.lanes, element_name(ty.element))
}

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (lanes, element) = (self.0.lanes, element_name(self.0.element));
        if lanes == 1 { f.write_str(element) } else { write!(f, "<{lanes} x {element}>") }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Name::Local(number) => write!(f, "%v{number}"),
            Name::Parameter(name) => write!(f, "%{name}"),
            // The bits keep a NaN's payload, which a bit cast can see.
            Name::Const(value, 1) => match value.ty() {
                Type::F32 => write!(f, "bitcast (i32 {} to float)", value.bits()),
                Type::F64 => write!(f, "0x{:016X}", value.bits()),
                _ => write!(f, "{}", value.bits()),
            },
            Name::Const(value, _) => write!(f, "splat ({})", Value::constant(value, 1)),
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Ty(self.ty), self.name)
    }
}

pub struct Code {
    pub text: String,
    numbers: u32,
    /// Whether vectors of floats are Helium's.
    is_helium: bool,
}

impl Code {
    pub fn new(spec: &Spec) -> Code {
        Code { text: String::new(), numbers: 0, is_helium: spec.has_feature("mve.fp") }
    }

    /// A number that no other value or label has.
    pub fn fresh(&mut self) -> u32 {
        self.numbers += 1;
        self.numbers
    }

    pub fn line(&mut self, line: fmt::Arguments<'_>) {
        _ = writeln!(self.text, "{line}");
    }

    /// Names the result of an instruction.
    pub fn name(&mut self, instruction: fmt::Arguments<'_>) -> Name {
        let name = Name::Local(self.fresh());
        self.line(format_args!("{name} = {instruction}"));
        name
    }

    pub fn value(&mut self, ty: ValueType, instruction: fmt::Arguments<'_>) -> Value {
        Value { ty, name: self.name(instruction) }
    }

    pub fn binary(&mut self, opcode: &str, a: Value, b: Value) -> Value {
        self.value(a.ty, format_args!("{opcode} {a}, {}", b.name))
    }

    /// A binary operation with an integer constant.
    pub fn by(&mut self, opcode: &str, a: Value, number: i128) -> Value {
        self.binary(opcode, a, a.int(number))
    }

    pub fn compare(&mut self, predicate: &str, a: Value, b: Value) -> Value {
        if self.is_helium && a.ty.element == Type::F32 && a.ty.lanes > 1 {
            return self.compare_on_helium(predicate, a, b);
        }
        let opcode = if matches!(a.ty.element, Type::F32 | Type::F64) { "fcmp" } else { "icmp" };
        self.value(a.with(Type::Bool), format_args!("{opcode} {predicate} {a}, {}", b.name))
    }

    /// LLVM 22 swaps the sides of Helium's comparisons as if no NaN could come, unless it cannot see into them.
    fn compare_on_helium(&mut self, predicate: &str, a: Value, b: Value) -> Value {
        let (name, sides) = match predicate {
            _ if a.ty.lanes != 4 => {
                let pairs = self.lanes(a).into_iter().zip(self.lanes(b));
                let truths = Vec::from_iter(pairs.map(|(a, b)| self.compare(predicate, a, b)));
                return self.build(&truths);
            }
            "olt" => ("gt", [b, a]),
            "ole" => ("ge", [b, a]),
            "uno" => ("ne", [a, a]),
            _ => (&predicate[1..], [a, b]),
        };
        self.call(&format!("arm.mve.cmp.{name}"), Type::Bool, &sides)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.value(then.ty, format_args!("select {condition}, {then}, {otherwise}"))
    }

    pub fn convert(&mut self, opcode: &str, a: Value, element: Type) -> Value {
        self.value(a.with(element), format_args!("{opcode} {a} to {}", Ty(a.with(element))))
    }

    /// The same bytes as elements of another size.
    pub fn reinterpret(&mut self, a: Value, element: Type) -> Value {
        let ty = ValueType { element, lanes: a.ty.lanes * a.ty.element.bits() / element.bits() };
        self.value(ty, format_args!("bitcast {a} to {}", Ty(ty)))
    }

    pub fn lanes(&mut self, a: Value) -> Vec<Value> {
        let ty = ValueType { lanes: 1, ..a.ty };
        let lane = |lane| if a.ty == ty { a } else { self.value(ty, format_args!("extractelement {a}, i32 {lane}")) };
        (0..a.ty.lanes).map(lane).collect()
    }

    /// A vector of these scalars, or the only one.
    pub fn build(&mut self, scalars: &[Value]) -> Value {
        let ty = ValueType { lanes: scalars.len() as u32, ..scalars[0].ty };
        let insert =
            |vector, (lane, scalar)| self.value(ty, format_args!("insertelement {vector}, {scalar}, i32 {lane}"));
        let zero = Value::constant(Scalar::zero(ty.element), ty.lanes);
        if let [only] = scalars { *only } else { scalars.iter().enumerate().fold(zero, insert) }
    }

    /// Calls an intrinsic. The parser declares it, and works out its full name.
    pub fn call(&mut self, intrinsic: &str, element: Type, operands: &[Value]) -> Value {
        let ty = operands[0].with(element);
        let operands: Vec<_> = operands.iter().map(Value::to_string).collect();
        self.value(ty, format_args!("call {} @llvm.{intrinsic}({})", Ty(ty), operands.join(", ")))
    }
}
