//! Translates `support/program.h` into Rust, so that the header alone decides the layout of the tables.
//!
//! The compiler fills each structure by its fields' names, so a field that one side lacks stops the build. No offset is
//! worked out here: LLVM lays the fields out for the target, as clang does in the support code.

use std::process::Command;

use crate::run;

/// Every enumerator as a constant, and a `structure!` for `Program` and for each structure that it reaches.
pub fn generate() -> String {
    // Clang prints the declarations with no comments or macros, and with each field or enumerator on a line.
    let flags = ["-w", "-ffreestanding", "-nostdlibinc", "-fsyntax-only", "-Xclang", "-ast-print", "support/program.h"];
    let header = run(Command::new("clang-22").args(flags));
    let structures: Vec<_> = header.split("typedef struct {\n").skip(1).collect();
    let (mut text, mut reached) = (String::new(), vec!["Program"]);
    // C declares a structure before those that use it.
    for (body, rest) in structures.iter().rev().map(|rest| rest.split_once("\n} ").unwrap()) {
        let name = &rest[..rest.find(';').unwrap()];
        if reached.contains(&name) {
            reached.extend(body.split_whitespace());
            text += &format!("structure!({name} {{ {} }});\n", body.lines().map(field).collect::<Vec<_>>().join(", "));
        }
    }
    for rest in header.split("enum {\n").skip(1) {
        let mut next = 0;
        for enumerator in rest[..rest.find('}').unwrap()].split(',').map(str::trim) {
            let (name, value) =
                enumerator.split_once(" = ").map_or((enumerator, next), |(a, b)| (a, b.parse().unwrap()));
            text += &format!("#[allow(dead_code)]\npub const {name}: i64 = {value};\n");
            next = value + 1;
        }
    }
    text
}

/// A type that is not listed here passes for a structure, and so fails to compile unless it is one.
fn field(declaration: &str) -> String {
    let (ty, name) = declaration.trim().trim_end_matches(';').rsplit_once([' ', '*']).unwrap();
    let ty = match ty {
        _ if declaration.contains('*') => "Pointer",
        "int64_t" => "i64",
        "int32_t" => "i32",
        "uint32_t" => "u32",
        "float" => "f32",
        structure => structure,
    };
    format!("{name}: {ty}")
}
