//! The lexer: reads words, punctuation, numbers and strings, and reports errors by line.

use std::str::FromStr;

use crate::spec::Spec;
use crate::{Error, Result, Scalar, Type};

/// White space, semicolons and `//` comments separate tokens and mean nothing else.
pub(super) struct Cursor<'a> {
    text: &'a str,
    rest: &'a str,
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut cursor = Cursor { text, rest: text };
        cursor.advance(0);
        cursor
    }

    fn advance(&mut self, length: usize) {
        self.rest = self.rest[length..].trim_start_matches(|c: char| c.is_whitespace() || c == ';');
        while self.rest.starts_with("//") {
            let line = self.rest.find('\n').unwrap_or(self.rest.len());
            self.rest = self.rest[line..].trim_start_matches(|c: char| c.is_whitespace() || c == ';');
        }
    }

    pub fn at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        let line = self.text[..self.text.len() - self.rest.len()].matches('\n').count() + 1;
        let next: String = self.rest.chars().take_while(|&c| c != '\n').take(24).collect();
        let place = if next.is_empty() { "at the end".into() } else { format!("before `{next}`") };
        Error::invalid(format!("line {line}: {message} {place}"))
    }

    /// The next word, or nothing, without reading it.
    pub fn peek_word(&self) -> &'a str {
        &self.rest[..self.rest.find(|c| !in_word(c)).unwrap_or(self.rest.len())]
    }

    pub fn sees(&self, token: &str) -> bool {
        if token.starts_with(in_word) { self.peek_word() == token } else { self.rest.starts_with(token) }
    }

    pub fn accept(&mut self, token: &str) -> bool {
        self.sees(token).then(|| self.advance(token.len())).is_some()
    }

    pub fn require(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(self.error(format!("expected `{token}`"))) }
    }

    /// Reads a word as whatever `read` makes of it.
    pub fn word<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        let word = self.peek_word();
        let value = Some(word).filter(|word| !word.is_empty()).and_then(read);
        let value = value.ok_or_else(|| self.error(format!("expected {what}")))?;
        self.advance(word.len());
        Ok(value)
    }

    pub fn name(&mut self) -> Result<&'a str> {
        self.word("a name", Some)
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.word("a type", Type::from_name)
    }

    pub fn integer<T: FromStr>(&mut self) -> Result<T> {
        let sign = if self.accept("-") { "-" } else { "" };
        self.word("an integer", |word| format!("{sign}{word}").parse().ok())
    }

    /// Reads the text of a number, if one is next.
    pub fn number(&mut self) -> Option<&'a str> {
        let digits = self.rest.strip_prefix('-').unwrap_or(self.rest);
        let mut last = ' ';
        let length = digits.find(|c| {
            let exponent = std::mem::replace(&mut last, c) == 'e' && c == '-';
            !(in_word(c) || c == '.' || exponent)
        });
        let word = &digits[..length.unwrap_or(digits.len())];
        (word.starts_with(|c: char| c.is_ascii_digit()) || word == "inf" || word == "NaN").then_some(())?;
        let text = &self.rest[..self.rest.len() - digits.len() + word.len()];
        self.advance(text.len());
        Some(text)
    }

    /// The value of what [`Cursor::number`] gave.
    pub fn value(&self, text: &str, ty: Type) -> Result<Scalar> {
        let value = match ty {
            Type::F64 => text.parse().ok().map(|value| Scalar::from_f64(ty, value)),
            _ if ty.is_float() => text.parse::<f32>().ok().map(|value| Scalar::from_f64(ty, value.into())),
            _ => {
                let fits = |value: &i128| (ty.limits().0..=ty.limits().1).contains(value);
                text.parse().ok().filter(fits).map(|value| Scalar::from_int(ty, value))
            }
        };
        value.ok_or_else(|| self.error(format!("{text} is no {ty}")))
    }

    pub fn scalar(&mut self, ty: Type) -> Result<Scalar> {
        let text = self.number().ok_or_else(|| self.error("expected a number"))?;
        self.value(text, ty)
    }

    /// Reads a string with Rust's escapes, if one is next.
    pub fn string(&mut self) -> Result<Option<String>> {
        let Some(inside) = self.rest.strip_prefix('"') else { return Ok(None) };
        let (string, after) = unescape(inside).ok_or_else(|| self.error("a broken string"))?;
        self.advance(self.rest.len() - after.len());
        Ok(Some(string))
    }

    /// Reads a spec, or gives the empty one.
    pub fn spec(&mut self) -> Result<Spec> {
        if !self.sees("dl_spec") {
            return Ok(Spec::default());
        }
        let (spec, after) = Spec::parse_prefix(self.rest)?;
        self.advance(self.rest.len() - after.len());
        Ok(spec)
    }

    /// Reads `[item, …]`.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.require("[")?;
        let mut items = Vec::new();
        while !self.accept("]") {
            if !items.is_empty() {
                self.require(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Reads what follows the keyword, if that is next.
    pub fn after<T>(&mut self, keyword: &str, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.accept(keyword).then(|| read(self)).transpose()
    }
}

/// The string up to the closing quote, and what follows that.
fn unescape(text: &str) -> Option<(String, &str)> {
    let (mut chars, mut string) = (text.chars(), String::new());
    loop {
        string.push(match chars.next()? {
            '"' => return Some((string, chars.as_str())),
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                '0' => '\0',
                'u' => {
                    let (digits, after) = chars.as_str().strip_prefix('{')?.split_once('}')?;
                    chars = after.chars();
                    char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
                }
                other => other,
            },
            other => other,
        });
    }
}
