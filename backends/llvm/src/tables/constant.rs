//! Constants and the globals that hold them, as LLVM's text.

use std::fmt::Write;

/// A constant, as LLVM writes its type and its value.
pub struct Constant {
    pub ty: String,
    pub value: String,
}

pub fn datum(ty: &str, value: impl ToString) -> Constant {
    Constant { ty: ty.into(), value: value.to_string() }
}

pub fn int(value: i32) -> Constant {
    datum("i32", value)
}

pub fn long(value: i64) -> Constant {
    datum("i64", value)
}

pub fn address(symbol: &str) -> Constant {
    datum("ptr", format!("@{symbol}"))
}

pub fn null() -> Constant {
    datum("ptr", "null")
}

/// A C string's own bytes.
pub fn characters(text: &str) -> Constant {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    let escaped: String = text.bytes().map(escape).collect();
    Constant { ty: format!("[{} x i8]", text.len() + 1), value: format!("c\"{escaped}\\00\"") }
}

fn list(items: &[Constant]) -> String {
    items.iter().map(|item| format!("{} {}", item.ty, item.value)).collect::<Vec<_>>().join(", ")
}

pub fn record<const N: usize>(fields: [Constant; N]) -> Constant {
    let types: Vec<_> = fields.iter().map(|field| field.ty.as_str()).collect();
    Constant { ty: format!("{{{}}}", types.join(", ")), value: format!("{{{}}}", list(&fields)) }
}

#[derive(Default)]
pub struct Tables {
    pub text: String,
    count: usize,
}

impl Tables {
    /// Defines a global, and gives its address.
    fn define(&mut self, ty: String, value: String) -> Constant {
        self.count += 1;
        _ = writeln!(self.text, "@table.{} = private unnamed_addr constant {ty} {value}", self.count);
        address(&format!("table.{}", self.count))
    }

    /// An empty array has an address too, since callers may take null for a failure.
    pub fn array(&mut self, items: Vec<Constant>) -> Constant {
        match items.first() {
            Some(first) => self.define(format!("[{} x {}]", items.len(), first.ty), format!("[{}]", list(&items))),
            None => self.define("i64".into(), "0".into()),
        }
    }

    pub fn string(&mut self, text: &str) -> Constant {
        let Constant { ty, value } = characters(text);
        self.define(ty, value)
    }
}
