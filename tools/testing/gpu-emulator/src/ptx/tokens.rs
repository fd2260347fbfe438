//! Splits PTX into words, strings and single marks, without its comments. A word includes its dots.

use super::Literal;
use crate::fault::Fault;

pub struct Tokens<'a> {
    rest: &'a str,
    /// The next token, empty at the end of the text.
    pub next: &'a str,
    /// The line of the next token.
    pub line: u32,
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.')
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { rest: text, next: "", line: 1 };
        tokens.take();
        tokens
    }

    pub fn take(&mut self) -> &'a str {
        loop {
            let through = |end: &str, from: usize| {
                self.rest[from..].find(end).map_or(self.rest.len(), |at| from + at + end.len())
            };
            let (length, is_token) = match self.rest.as_bytes() {
                [] => (0, true),
                [b'/', b'/', ..] => (through("\n", 2), false),
                [b'/', b'*', ..] => (through("*/", 2), false),
                [b'"', ..] => (through("\"", 1), true),
                [byte, ..] if byte.is_ascii_whitespace() => (1, false),
                bytes @ [byte, ..] if in_word(*byte) => (bytes.iter().take_while(|&&byte| in_word(byte)).count(), true),
                _ => (self.rest.ceil_char_boundary(1), true),
            };
            let (piece, rest) = self.rest.split_at(length);
            self.rest = rest;
            if is_token {
                return std::mem::replace(&mut self.next, piece);
            }
            self.line += piece.bytes().filter(|&byte| byte == b'\n').count() as u32;
        }
    }

    pub fn accept(&mut self, token: &str) -> bool {
        let found = self.next == token;
        if found {
            self.take();
        }
        found
    }

    pub fn unexpected<T>(&self, wanted: &str) -> Result<T, Fault> {
        Err(Fault::ptx(self.line, format!("expected {wanted}, found `{}`", self.next)))
    }

    pub fn expect(&mut self, token: &str) -> Result<(), Fault> {
        if self.accept(token) { Ok(()) } else { self.unexpected(&format!("`{token}`")) }
    }

    /// Takes the next token if `understand` makes something of it.
    pub fn read<T>(&mut self, wanted: &str, understand: impl FnOnce(&'a str) -> Option<T>) -> Result<T, Fault> {
        let Some(value) = understand(self.next) else { return self.unexpected(wanted) };
        self.take();
        Ok(value)
    }

    pub fn at_name(&self) -> bool {
        self.next.bytes().next().is_some_and(|byte| in_word(byte) && !byte.is_ascii_digit() && byte != b'.')
    }

    pub fn name(&mut self) -> Result<&'a str, Fault> {
        if self.at_name() { Ok(self.take()) } else { self.unexpected("a name") }
    }

    pub fn count(&mut self) -> Result<u32, Fault> {
        self.read("a count", |word| word.parse().ok())
    }

    /// One or more items with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
        let mut items = vec![item(self)?];
        while self.accept(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn literal(&mut self) -> Result<Literal, Fault> {
        let negative = self.accept("-");
        Ok(match self.read("a number", number)? {
            Literal::Integer(value) if negative => Literal::Integer(value.wrapping_neg()),
            Literal::Single(value) if negative => Literal::Single(-value),
            Literal::Double(value) if negative => Literal::Double(-value),
            literal => literal,
        })
    }

    pub fn integer(&mut self) -> Result<u64, Fault> {
        match self.literal()? {
            Literal::Integer(value) => Ok(value),
            _ => Err(Fault::ptx(self.line, "expected an integer")),
        }
    }

    /// Skips the rest of a `.pragma`, which never changes what a kernel computes.
    pub fn pragma(&mut self) -> Result<(), Fault> {
        self.list(|tokens| tokens.read("a string", |word| word.strip_prefix('"')))?;
        self.expect(";")
    }
}

fn number(word: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| u64::from_str_radix(digits.trim_end_matches('U'), radix).ok();
    Some(match word.split_at_checked(2) {
        Some(("0f" | "0F", digits)) => Literal::Single(f32::from_bits(u32::from_str_radix(digits, 16).ok()?)),
        Some(("0d" | "0D", digits)) => Literal::Double(f64::from_bits(integer(digits, 16)?)),
        Some(("0x" | "0X", digits)) => Literal::Integer(integer(digits, 16)?),
        _ => Literal::Integer(integer(word, 10)?),
    })
}
