//! Specs as text in, and answers or messages out.

use super::*;
use crate::ErrorKind;

const AVX2: &str = concat!(
    r#"dl_spec<"dlti.endianness" = "little", "dlti.stack_alignment" = 128, "modelc.device" = "cpu", "#,
    r#""modelc.triple" = "x86_64-unknown-linux-gnu", "modelc.processor" = "znver3", "#,
    r#""modelc.features" = "+avx,+avx2,+fma", "modelc.vector_bits" = 256, "modelc.vector_registers" = 16, "#,
    r#""modelc.l2_cache_bytes" = 524288, f32 = [32, 512]>"#
);

fn spec(entries: &str) -> Spec {
    format!("dl_spec<{entries}>").parse().unwrap()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Usage);
    assert!(error.message.contains(words), "{error}");
}

#[test]
fn prints_what_it_parsed_and_answers_from_it() {
    let spec: Spec = AVX2.parse().unwrap();
    assert_eq!(spec.to_string(), AVX2);
    assert_eq!(spec.verify(), Ok(()));
    assert_eq!((spec.device(), spec.architecture()), (Device::Cpu, Some(Architecture::X86_64)));
    assert_eq!((spec.processor(), spec.features()), ("znver3", vec!["avx", "avx2", "fma"]));
    assert!(spec.has_feature("avx2") && !spec.has_feature("avx512f") && !spec.has_feature("av"));
    assert_eq!((spec.vector_bits(), spec.vector_registers(), spec.cache_bytes(2)), (256, 16, 524288));
    assert_eq!((spec.required_alignment(Type::F32), spec.preferred_alignment(Type::F32)), (4, 64));
    assert_eq!((spec.preferred_alignment(Type::I16), spec.stack_alignment()), (2, 16));
}

#[test]
fn order_and_spacing_do_not_matter() {
    assert_eq!(spec("i8=[8],\n\"modelc.device\"=\"cuda\" "), spec(r#""modelc.device" = "cuda", i8 = [8, 8]"#));
    assert_eq!(spec(" "), Spec::default());
    assert_eq!(Spec::default().to_string(), "dl_spec<>");
}

#[test]
fn parses_from_the_front_of_a_longer_text() {
    assert_eq!(Spec::parse_prefix(" dl_spec<i8 = [8]> { }"), Ok((spec("i8 = [8]"), " { }")));
    assert_eq!(Spec::parse_list("dl_spec<>\ndl_spec<i8 = [8]>\n"), Ok(vec![spec(""), spec("i8 = [8]")]));
    refused(Spec::parse_list(""), "`dl_spec` at its end");
    refused("dl_spec<> more".parse::<Spec>(), "`more`");
}

#[test]
fn refuses_malformed_entries() {
    for (entries, words) in [
        ("f32 = [32], f32 = [32]", "duplicate key f32"),
        (r#""modelc.device" = "cpu", "modelc.device" = "cpu""#, r#"duplicate key "modelc.device""#),
        (r#""modelc.vector" = 256"#, r#"no key "modelc.vector""#),
        (r#""modelc.vector_bits" = 200"#, "a power of two from 32 to 512"),
        (r#""modelc.vector_bits" = 99999999999999999999"#, "needs a value"),
        (r#""dlti.endianness" = 1"#, r#""little" or "big""#),
        (r#""modelc.features" = "-avx""#, "the features to use"),
        ("f32 = [64, 32]", "f32 takes"),
        ("f32 = [0]", "f32 takes"),
        ("f31 = [32]", "element type at `f31"),
        ("f32 = [32] i8 = [8]", "`,` or `>`"),
    ] {
        refused(format!("dl_spec<{entries}>").parse::<Spec>(), words);
    }
    for end in 0..AVX2.len() {
        assert_eq!(AVX2[..end].parse::<Spec>().unwrap_err().kind, ErrorKind::Usage);
    }
}

#[test]
fn inner_entries_replace_compatible_outer_ones() {
    let outer = spec(r#""modelc.device" = "cuda", "modelc.triple" = "a", "dlti.global_memory_space" = 1, i64 = [64]"#);
    let host = r#""modelc.device" = "cpu", "modelc.triple" = "b", "dlti.global_memory_space" = 0"#;
    assert_eq!(outer.combine_with(&spec(host)), Ok(spec(&format!("{host}, i64 = [64]"))));
    assert_eq!(outer.combine_with(&spec("i64 = [32, 128]")).unwrap().required_alignment(Type::I64), 4);
    assert_eq!(outer.combine_with(&Spec::default()).as_ref(), Ok(&outer));
    assert_eq!(Spec::default().combine_with(&outer).as_ref(), Ok(&outer));
}

#[test]
fn a_conflict_names_its_key() {
    let outer: Spec = AVX2.parse().unwrap();
    refused(outer.combine_with(&spec(r#""dlti.endianness" = "big""#)), "dlti.endianness");
    refused(outer.combine_with(&spec("f32 = [64]")), "f32 is [32, 512]");
    refused(outer.combine_with(&spec(r#""modelc.triple" = "aarch64-unknown-linux-gnu""#)), "modelc.triple");
}

#[test]
fn refuses_what_cannot_hold_on_the_triple() {
    refused(spec(r#""modelc.device" = "cpu""#).verify(), r#"lacks "modelc.triple", "modelc.processor""#);
    for (key, value) in [
        (Key::Endianness, "big".into()),
        (Key::PointerBits, 32.into()),
        (Key::StackAlignment, 256.into()),
        (Key::GlobalMemorySpace, 1.into()),
        (Key::Device, "cuda".into()),
        (Key::Triple, "mips-unknown-linux-gnu".into()),
        (Key::Type(Type::F32), Value::Alignment { required: 64, preferred: 64 }),
        (Key::Type(Type::F32), Value::Alignment { required: 32, preferred: 4096 }),
    ] {
        refused(AVX2.parse::<Spec>().unwrap().with(key, value).unwrap().verify(), &key.to_string());
    }
    let gpu = r#""modelc.device" = "cuda", "modelc.triple" = "nvptx64-nvidia-cuda", "modelc.processor" = "sm_90""#;
    assert_eq!(spec(&format!(r#"{gpu}, "modelc.shared_memory_space" = 3"#)).verify(), Ok(()));
    refused(spec(&format!("{gpu}, f32 = [8]")).verify(), "misaligned");
}
