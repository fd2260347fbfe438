//! Constants and the globals that hold them, as LLVM's text.

use std::fmt::Write;

/// A constant, as LLVM writes its type and its value.
pub struct Constant {
    pub ty: String,
    pub value: String,
}

/// A constant of type `ptr`.
pub struct Pointer(String);

impl Pointer {
    pub fn null() -> Pointer {
        Pointer("null".into())
    }

    pub fn to(symbol: &str) -> Pointer {
        Pointer(format!("@{symbol}"))
    }

    pub fn at(address: usize) -> Pointer {
        Pointer(format!("inttoptr (i64 {address} to ptr)"))
    }

    pub fn plus(self, bytes: usize) -> Pointer {
        Pointer(format!("getelementptr (i8, ptr {}, i64 {bytes})", self.0))
    }
}

macro_rules! scalars {
    ($($rust:ty, $llvm:literal, $value:expr;)+) => {$(
        impl From<$rust> for Constant {
            fn from(scalar: $rust) -> Constant {
                Constant { ty: $llvm.into(), value: $value(scalar).to_string() }
            }
        }
    )+};
}

scalars! {
    i64, "i64", i64::from;
    i32, "i32", i32::from;
    u32, "i32", u32::from;
    f32, "float", |number: f32| format!("bitcast (i32 {} to float)", number.to_bits());
    Pointer, "ptr", |pointer: Pointer| pointer.0;
}

/// Defines the Rust side of a C structure, from its fields in C's order.
macro_rules! structure {
    ($name:ident { $($field:ident: $ty:ty),+ }) => {
        pub struct $name {
            $(pub $field: $ty),+
        }

        impl From<$name> for Constant {
            fn from(structure: $name) -> Constant {
                Constant::structure(&[$(structure.$field.into()),+])
            }
        }
    };
}

/// The structures and enumerators of `support/program.h` and `modelc.h`, as `build/bindings.rs` translates them.
#[allow(non_camel_case_types)]
pub mod c {
    use super::{Constant, Pointer};

    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

impl Constant {
    /// A C string's own bytes.
    pub fn characters(text: &str) -> Constant {
        let escape = |byte: u8| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
            _ => format!("\\{byte:02X}"),
        };
        let escaped: String = text.bytes().map(escape).collect();
        Constant { ty: format!("[{} x i8]", text.len() + 1), value: format!("c\"{escaped}\\00\"") }
    }

    fn structure(fields: &[Constant]) -> Constant {
        let types: Vec<_> = fields.iter().map(|field| field.ty.as_str()).collect();
        Constant { ty: format!("{{{}}}", types.join(", ")), value: format!("{{{}}}", list(fields)) }
    }

    /// The line that defines a global which other objects of the library refer to.
    pub fn define(self, symbol: &str) -> String {
        format!("@{symbol} = hidden constant {} {}\n", self.ty, self.value)
    }
}

fn list(items: &[Constant]) -> String {
    items.iter().map(|item| format!("{} {}", item.ty, item.value)).collect::<Vec<_>>().join(", ")
}

/// The text of a module's private globals.
#[derive(Default)]
pub struct Tables {
    pub text: String,
    count: usize,
}

impl Tables {
    pub fn global(&mut self, constant: impl Into<Constant>) -> Pointer {
        let Constant { ty, value } = constant.into();
        self.count += 1;
        _ = writeln!(self.text, "@table.{} = private unnamed_addr constant {ty} {value}", self.count);
        Pointer::to(&format!("table.{}", self.count))
    }

    /// An array with what `item` makes of each source. An empty one has an address too, since callers may take null for
    /// a failure.
    pub fn array<S, T: Into<Constant>>(
        &mut self,
        sources: impl IntoIterator<Item = S>,
        mut item: impl FnMut(&mut Self, S) -> T,
    ) -> Pointer {
        let items: Vec<Constant> = sources.into_iter().map(|source| item(self, source).into()).collect();
        let Some(first) = items.first() else { return self.global(0_i64) };
        self.global(Constant { ty: format!("[{} x {}]", items.len(), first.ty), value: format!("[{}]", list(&items)) })
    }

    pub fn string(&mut self, text: &str) -> Pointer {
        self.global(Constant::characters(text))
    }
}
