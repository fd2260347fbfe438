//! Parses a kernel's body into a flat list of instructions and a tree of scopes.

use super::declarations::{element, variable};
use super::tokens::Tokens;
use super::{Entry, Instruction, Operand, Scope, Space};
use crate::fault::Fault;

/// Parses from after the opening brace through the closing one.
pub fn parse<'a>(tokens: &mut Tokens<'a>, entry: &mut Entry<'a>) -> Result<(), Fault> {
    entry.scopes.push(Scope::default());
    let mut open = Some(0);
    while let Some(scope) = open {
        if tokens.accept("{") {
            open = Some(entry.scopes.len());
            entry.scopes.push(Scope { parent: Some(scope), ..Scope::default() });
        } else if tokens.accept("}") {
            open = entry.scopes[scope].parent;
        } else if tokens.accept(".pragma") {
            tokens.pragma()?;
        } else if tokens.accept(".reg") {
            registers(tokens, &mut entry.scopes[scope])?;
        } else if tokens.accept(".local") {
            entry.variables.push(variable(tokens, Space::Local)?);
            tokens.expect(";")?;
        } else {
            statement(tokens, entry, scope)?;
        }
    }
    Ok(())
}

fn registers<'a>(tokens: &mut Tokens<'a>, scope: &mut Scope<'a>) -> Result<(), Fault> {
    let element = element(tokens)?;
    tokens.list(|tokens| {
        let name = tokens.name()?;
        if tokens.accept("<") {
            scope.families.insert(name, (element, tokens.count()? as usize));
            return tokens.expect(">");
        }
        scope.registers.insert(name, element);
        Ok(())
    })?;
    tokens.expect(";")
}

/// Parses a label, a branch table or an instruction.
fn statement<'a>(tokens: &mut Tokens<'a>, entry: &mut Entry<'a>, scope: usize) -> Result<(), Fault> {
    let line = tokens.line;
    let mut guard = None;
    if tokens.accept("@") {
        let negated = tokens.accept("!");
        guard = Some((tokens.name()?, negated));
    }
    let word = tokens.name()?;
    if guard.is_none() && tokens.accept(":") {
        if tokens.accept(".branchtargets") {
            entry.scopes[scope].tables.insert(word, tokens.list(Tokens::name)?);
            return tokens.expect(";");
        }
        return match entry.scopes[scope].labels.insert(word, entry.instructions.len()) {
            Some(_) => Err(Fault::ptx(line, format!("the label `{word}` is defined twice"))),
            None => Ok(()),
        };
    }
    let operands = if tokens.next == ";" { Vec::new() } else { tokens.list(operand)? };
    entry.instructions.push(Instruction { line, scope, guard, opcode: word, operands });
    tokens.expect(";")
}

fn operand<'a>(tokens: &mut Tokens<'a>) -> Result<Operand<'a>, Fault> {
    if tokens.accept("{") {
        let items = tokens.list(simple)?;
        tokens.expect("}")?;
        return Ok(Operand::List(items));
    }
    if tokens.accept("[") {
        let base = tokens.at_name().then(|| tokens.take());
        let displaced = tokens.accept("+") || tokens.next != "]";
        let offset = if displaced { tokens.integer()? } else { 0 };
        tokens.expect("]")?;
        return Ok(Operand::Address(base, offset));
    }
    let first = simple(tokens)?;
    Ok(if tokens.accept("|") { Operand::List(vec![first, simple(tokens)?]) } else { first })
}

fn simple<'a>(tokens: &mut Tokens<'a>) -> Result<Operand<'a>, Fault> {
    if !tokens.at_name() {
        return Ok(Operand::Literal(tokens.literal()?));
    }
    let name = tokens.take();
    Ok(if tokens.accept("+") { Operand::Displaced(name, tokens.integer()?) } else { Operand::Name(name) })
}
